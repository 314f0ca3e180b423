"""An SQLite file, for the commands."""

from __future__ import annotations

import getpass
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from nl2sql_catalog.databases.batches import in_batches
from nl2sql_catalog.databases.sqlite.file import SqliteFile
from nl2sql_catalog.databases.sqlite.source import SqliteSource
from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import Table
from nl2sql_engine.caller import SHORT_QUERY_SECONDS, OwnConnection, Rows
from nl2sql_engine.databases.identity import Identity
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import ALL_ROWS, DirectCaller
from nl2sql_proxy.databases.memberships import apply_identity
from nl2sql_proxy.databases.values import cells, text_rows

if TYPE_CHECKING:
    from nl2sql_engine.databases.dialect import Dialect


@dataclass(frozen=True)
class SqliteDatabase:
    """The `Database` in an SQLite file."""

    path: Path
    dialect_name = "sqlite"
    views_query = "SELECT name, sql FROM sqlite_master WHERE type = 'view' ORDER BY 1"

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def address(self) -> str:
        return str(self.path)

    def with_database(self, name: str) -> SqliteDatabase:
        return self

    def source(self, settings: Settings) -> SqliteSource:
        return SqliteSource(self.path, settings.policy_tables)

    def dialect(self, settings: Settings) -> Dialect:
        from nl2sql_engine.databases.sqlite.dialect import SqliteDialect

        return SqliteDialect(f"{settings.source.name}/sqlite", settings.policy)

    @asynccontextmanager
    async def caller(self, settings: Settings) -> AsyncIterator[DirectCaller]:
        async with direct_caller(self.path, settings.limits) as caller:
            apply_identity(caller, Identity((caller.login,)), settings)
            yield caller

    def grants(self, tables: Sequence[Table]) -> Iterator[str]:
        yield "nl2sql needs only to read the file, and in WAL mode to write to its folder."

    async def logins(self, caller: DirectCaller, settings: Settings) -> list[str]:
        return list(settings.sqlite.users)

    async def roles(self, caller: DirectCaller) -> list[str]:
        return []

    async def members(
        self, role: str, caller: DirectCaller, settings: Settings
    ) -> list[str] | None:
        """Without [sqlite] users, a client may give any name."""
        users = settings.sqlite.users
        return [user for user in users if user == role] if users else None

    async def past_queries(self, caller: DirectCaller) -> list[tuple[str | None, str]]:
        raise BadInput(
            "SQLite keeps no statistics of queries", hint="Give files, or set [learn] traffic."
        )


@dataclass
class SqliteCaller(OwnConnection):
    """A caller on an SQLite file that we have opened read-only."""

    file: SqliteFile
    seconds: float

    def withhold_values(self) -> None:
        self.file.withholds_values = True

    async def run(self, *queries: str) -> Sequence[Rows]:
        return [text_rows(await self.fetch(query)) for query in queries]

    async def run_with_timeout(self, query: str) -> Rows:
        return text_rows(await self.file.fetch(query, SHORT_QUERY_SECONDS))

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


def at(url: str) -> SqliteDatabase:
    """Reads a path or URL. As in SQLAlchemy, three slashes make it relative and four absolute.

    Three are also read as absolute, if only that file exists.
    """
    path = Path(url)
    if url.startswith("sqlite:"):
        if not url.startswith("sqlite:///"):
            raise BadInput(
                "the database URL is malformed", hint="Write sqlite:///path, or the path."
            )
        path = Path(unquote(url.removeprefix("sqlite:///")))
        path = "/" / path if not path.exists() and ("/" / path).exists() else path
    return SqliteDatabase(path.expanduser().absolute())
