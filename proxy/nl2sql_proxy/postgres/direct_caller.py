"""A caller with a connection of its own."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import asyncpg

from nl2sql_catalog.batches import in_batches
from nl2sql_catalog.errors import revive
from nl2sql_catalog.postgres.connect import CONNECTION_ERRORS, connect, connection_failure
from nl2sql_catalog.postgres.quoting import identifier
from nl2sql_catalog.postgres.source import as_text
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_engine.caller import OwnConnection, Rows
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.database import ALL_ROWS
from nl2sql_proxy.postgres.limits import impose_limits


@dataclass
class PostgresCaller(OwnConnection):
    url: PostgresUrl
    limits: LimitOptions
    _connection: asyncpg.Connection[asyncpg.Record]

    async def run(self, *queries: str) -> Sequence[Rows]:
        async with self.read_only() as connection:
            return [as_text(await connection.fetch(query)) for query in queries]

    async def fetch(self, sql: str, most: int = ALL_ROWS) -> Sequence[Sequence[Any]]:
        async with self.read_only() as connection:
            return [tuple(row) for row in await (await connection.cursor(sql)).fetch(most)]

    async def columns(self, sql: str) -> list[str]:
        async with self.read_only() as connection:
            return [column.name for column in (await connection.prepare(sql)).get_attributes()]

    async def stream(
        self, sql: str, label: str, *, as_json: bool
    ) -> AsyncGenerator[Sequence[str | None]]:
        # The server formats each value, so that they read as they would in psql.
        cell = "pg_catalog.to_json(answer.{})::text" if as_json else "answer.{}::text"
        cells = ", ".join(cell.format(identifier(column)) for column in await self.columns(sql))
        query = f"/* {label} */ SELECT {cells} FROM ({sql}) answer"
        async with self.read_only() as connection:
            async for row in in_batches((await connection.cursor(query)).fetch):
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
async def direct_caller(url: PostgresUrl, limits: LimitOptions) -> AsyncIterator[PostgresCaller]:
    connection = await connect(url)
    try:
        yield PostgresCaller(url.database, url.user, url, limits, connection)
    finally:
        connection.terminate()
