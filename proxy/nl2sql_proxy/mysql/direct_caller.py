"""A caller with a connection of its own."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.mysql.connect import Connection, briefly, connect
from nl2sql_catalog.server_url import ServerUrl
from nl2sql_engine.caller import GLANCE_SECONDS, OwnConnection, Rows
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.database import ALL_ROWS
from nl2sql_proxy.values import cells, text_rows


@dataclass
class MysqlCaller(OwnConnection):
    _connection: Connection

    async def run(self, *queries: str) -> Sequence[Rows]:
        return [text_rows(await self.fetch(query)) for query in queries]

    async def glance(self, query: str) -> Rows:
        return (await self.run(briefly(query, self._connection.is_mariadb, GLANCE_SECONDS)))[0]

    async def columns(self, sql: str) -> list[str]:
        return await self._connection.columns(sql)

    async def fetch(self, sql: str, most: int = ALL_ROWS) -> Sequence[Sequence[Any]]:
        rows: list[Sequence[Any]] = []
        async for row in self._connection.stream(sql):  # The protocol has no way to stop early.
            if len(rows) < most:
                rows.append(row)
        return rows

    async def stream(
        self, sql: str, label: str, *, as_json: bool
    ) -> AsyncGenerator[Sequence[str | None]]:
        async for row in self._connection.stream(f"/* {label} */ {sql}"):
            yield cells(row, in_json=as_json)


@asynccontextmanager
async def direct_caller(url: ServerUrl, limits: LimitOptions) -> AsyncIterator[MysqlCaller]:
    timeouts = {"seconds": limits.statement_timeout, "lock_seconds": limits.lock_timeout}
    async with connect(url, **timeouts) as connection:
        try:
            yield MysqlCaller(url.database, url.user, connection)
        except asyncio.CancelledError:  # The server would not notice that we have gone.
            with suppress(Nl2sqlError):
                async with connect(url, **timeouts) as other:
                    await other.fetch(f"KILL QUERY {connection.driver.thread_id():d}")
            raise
