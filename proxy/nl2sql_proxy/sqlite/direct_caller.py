"""A caller on an SQLite file."""

import getpass
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nl2sql_catalog.batches import in_batches
from nl2sql_catalog.sqlite.file import SqliteFile
from nl2sql_engine.caller import GLANCE_SECONDS, OwnConnection, Rows
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.database import ALL_ROWS
from nl2sql_proxy.values import cells, text_rows


@dataclass
class SqliteCaller(OwnConnection):
    file: SqliteFile
    seconds: float

    async def run(self, *queries: str) -> Sequence[Rows]:
        return [text_rows(await self.fetch(query)) for query in queries]

    async def glance(self, query: str) -> Rows:
        return text_rows(await self.file.fetch(query, GLANCE_SECONDS))

    async def columns(self, sql: str) -> list[str]:
        return await self.file.columns(sql, self.seconds)

    async def fetch(self, sql: str, most: int = ALL_ROWS) -> Sequence[Sequence[Any]]:
        async with self.file.execute(sql, (), self.seconds) as cursor:
            return list(await cursor.fetchmany(most))

    async def stream(
        self, sql: str, label: str, *, as_json: bool
    ) -> AsyncGenerator[Sequence[str | None]]:
        async with self.file.execute(sql, (), self.seconds) as cursor:
            async for row in in_batches(cursor.fetchmany):
                yield cells(row, in_json=as_json)


@asynccontextmanager
async def direct_caller(path: Path, limits: LimitOptions) -> AsyncIterator[SqliteCaller]:
    async with aclosing(SqliteFile(path, limits.lock_timeout)) as file:
        await file.fetch("SELECT count(*) FROM sqlite_master", limits.statement_timeout)
        yield SqliteCaller(path.stem, getpass.getuser(), file, limits.statement_timeout)
