"""An SQLite file, for the commands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import Table
from nl2sql_catalog.sqlite.source import SqliteSource
from nl2sql_proxy.database import Credentials, DirectCaller
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.sqlite.direct_caller import direct_caller
from nl2sql_proxy.sqlite.visitor import visitor

if TYPE_CHECKING:
    from nl2sql_engine.dialect import Dialect
    from nl2sql_proxy.wire.proxy import Proxy


@dataclass(frozen=True)
class SqliteDatabase:
    path: Path
    make = "sqlite"
    views_query = "SELECT name, sql FROM sqlite_master WHERE type = 'view' ORDER BY 1"

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def place(self) -> str:
        return str(self.path)

    def sibling(self, name: str) -> SqliteDatabase:
        return self

    def source(self, settings: Settings) -> SqliteSource:
        return SqliteSource(self.path, settings.policy_tables)

    def dialect(self, settings: Settings) -> Dialect:
        from nl2sql_engine.sqlite.dialect import SqliteDialect

        return SqliteDialect(f"{settings.source.name}/sqlite", settings.policy)

    def caller(self, settings: Settings) -> AbstractAsyncContextManager[DirectCaller]:
        return direct_caller(self.path, settings.limits)

    def visitor(
        self, settings: Settings, given: Credentials, *, is_local: bool
    ) -> AbstractAsyncContextManager[DirectCaller]:
        return visitor(self.path, settings, given, is_local=is_local)

    def proxy(self, settings: Settings, engine: Supervisor) -> Proxy:
        from nl2sql_proxy.sqlite.server import SqliteProxy

        return SqliteProxy(self.path, settings, engine)

    def grants(self, tables: Sequence[Table]) -> Iterator[str]:
        yield "nl2sql needs only to read the file, and in WAL mode to write to its folder."

    async def logins(self, caller: DirectCaller, settings: Settings) -> list[str]:
        return list(settings.sqlite.users)


def at(url: str) -> SqliteDatabase:
    """As in SQLAlchemy, sqlite:///shop.db is relative and sqlite:////srv/shop.db absolute.

    The first is also read as absolute, if only that file exists.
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
