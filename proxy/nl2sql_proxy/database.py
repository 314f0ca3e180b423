"""One database of any make, as the commands see it."""

from __future__ import annotations

import importlib
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import Table
from nl2sql_catalog.source import Source
from nl2sql_engine.caller import Caller
from nl2sql_proxy.settings import Settings

if TYPE_CHECKING:  # The relay's process does without the engine's libraries.
    from nl2sql_engine.dialect import Dialect
    from nl2sql_proxy.link.supervisor import Supervisor
    from nl2sql_proxy.wire.proxy import Proxy

ALL_ROWS = 2**31 - 1
_MAKES = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
}


@dataclass(frozen=True)
class Credentials:
    database: str
    user: str
    password: str = field(repr=False)


class DirectCaller(Caller, Protocol):
    """A caller with a connection of its own."""

    connection: str
    listeners: list[Callable[[str], object]]
    """Each is told what the caller is waiting for."""

    async def columns(self, sql: str) -> list[str]: ...

    async def fetch(self, sql: str, most: int = ALL_ROWS) -> Sequence[Sequence[Any]]:
        """The first rows, as Python values."""

    def stream(
        self, sql: str, label: str, *, as_json: bool
    ) -> AsyncGenerator[Sequence[str | None]]:
        """Each value as text, or as JSON. The server's list of running queries shows `label`."""


class Database(Protocol):
    @property
    def make(self) -> str:
        """Also sqlglot's name for its dialect."""

    @property
    def name(self) -> str: ...

    @property
    def place(self) -> str:
        """Its server or file."""

    @property
    def views_query(self) -> str:
        """For the name and the SQL of each view."""

    def sibling(self, name: str) -> Database:
        """Another database on its server. A file has only itself."""

    def source(self, settings: Settings) -> Source: ...

    def dialect(self, settings: Settings) -> Dialect: ...

    def caller(self, settings: Settings) -> AbstractAsyncContextManager[DirectCaller]:
        """As the URL's login."""

    def visitor(
        self, settings: Settings, given: Credentials, *, is_local: bool
    ) -> AbstractAsyncContextManager[DirectCaller]:
        """As whoever proves these, and never by the server's trust in us."""

    def proxy(self, settings: Settings, engine: Supervisor) -> Proxy: ...

    def grants(self, tables: Sequence[Table]) -> Iterator[str]:
        """Lines that say what the URL's login needs, to sample these tables."""

    async def logins(self, caller: DirectCaller, settings: Settings) -> list[str] | None:
        """None if the URL's login may not know."""


def database_at(url: str) -> Database:
    """What has no scheme is the path of an SQLite file."""
    scheme = re.match(r"([\w+:-]*):/", url)
    mistyped = not scheme and re.fullmatch(r"|[^/]*[:=].*@.*|.*\bpassword=.*", url)
    make = None if mistyped else _MAKES.get(scheme[1]) if scheme else "sqlite"
    if make is None:
        raise BadInput(
            "the database URL does not begin with postgresql://, mysql:// or sqlite:///",
            hint="Write, for example, postgresql://user@host/database, or an SQLite file's path.",
        )
    database: Database = importlib.import_module(f"nl2sql_proxy.{make}.database").at(url)
    return database


async def check_reachable(database: Database, settings: Settings) -> None:
    async with database.caller(settings):
        pass
