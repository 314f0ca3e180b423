"""A caller with a connection of its own, for the command line."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import asyncpg

from nl2sql_catalog.errors import revive
from nl2sql_catalog.postgres.connect import CONNECTION_ERRORS, connect, connection_failure
from nl2sql_catalog.postgres.source import as_text
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_engine.caller import Rows
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.postgres.limits import impose_limits


@dataclass
class DirectCaller:
    url: PostgresUrl
    limits: LimitOptions
    _connection: asyncpg.Connection[asyncpg.Record]
    connection = "direct"
    vouched_role = None

    @property
    def database(self) -> str:
        return self.url.database

    @property
    def login(self) -> str:
        return self.url.user

    async def run(self, *queries: str) -> Sequence[Rows]:
        async with self.read_only() as connection:
            return [as_text(await connection.fetch(query)) for query in queries]

    def report(self, activity: str) -> None:
        """Progress bars and the log already tell the person at the terminal."""

    async def columns(self, sql: str) -> list[str]:
        async with self.read_only() as connection:
            return [column.name for column in (await connection.prepare(sql)).get_attributes()]

    async def stream(self, sql: str) -> AsyncGenerator[Sequence[str | None]]:
        async with self.read_only() as connection:
            async for row in connection.cursor(sql, prefetch=1000):
                yield list(row)

    @asynccontextmanager
    async def read_only(self) -> AsyncIterator[asyncpg.Connection[asyncpg.Record]]:
        try:
            await self._connection.execute(f"BEGIN READ ONLY; {impose_limits(self.limits)}")
            try:
                yield self._connection
            finally:
                await self._connection.execute("ROLLBACK")
        except CONNECTION_ERRORS as error:
            if isinstance(error, asyncpg.PostgresError) and not self._connection.is_closed():
                raise revive(error.sqlstate or "XX000", str(error.args[0])) from None
            raise connection_failure(self.url, error) from error


@asynccontextmanager
async def direct_caller(url: PostgresUrl, limits: LimitOptions) -> AsyncIterator[DirectCaller]:
    connection = await connect(url)
    try:
        yield DirectCaller(url, limits, connection)
    finally:
        connection.terminate()
