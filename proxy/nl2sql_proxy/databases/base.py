"""The interface through which the commands use a database, whichever kind it is."""

from __future__ import annotations

import importlib
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import Table
from nl2sql_catalog.source import Source
from nl2sql_engine.caller import Caller, Origin
from nl2sql_proxy.config.settings import Settings

if TYPE_CHECKING:  # The relay's process does without the engine's libraries.
    from nl2sql_engine.databases.dialect import Dialect

Row = Sequence[str | None]

ALL_ROWS = 2**31 - 1
_MODULES = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
}


@dataclass(frozen=True)
class Credentials:
    """A login, its password, and the database to connect to."""

    database: str
    user: str
    password: str = field(repr=False)


class DirectCaller(Caller, Protocol):
    """A caller with a connection of its own."""

    connection: str
    login: str
    roles: frozenset[str]
    origin: Origin
    listeners: list[Callable[[str], object]]
    """The functions that are told what the caller is waiting for."""

    def withhold_values(self) -> None:
        """Keeps the database's errors from quoting a stored value, from now on."""

    async def columns(self, sql: str) -> list[str]: ...

    async def fetch(self, sql: str, most: int = ALL_ROWS) -> Sequence[Sequence[Any]]:
        """Returns the first rows, as Python values."""

    def stream(
        self, sql: str, label: str, *, as_json: bool
    ) -> AsyncGenerator[Sequence[str | None]]:
        """Yields rows with each value as text or JSON. `label` is a comment to precede the SQL."""


class Database(Protocol):
    """One database, named by a URL, from which the engine's parts and connections are made."""

    @property
    def dialect_name(self) -> str:
        """The name of its dialect, as sqlglot knows it."""

    @property
    def name(self) -> str: ...

    @property
    def address(self) -> str:
        """The address of its server, or the path of its file."""

    @property
    def views_query(self) -> str:
        """A query for the name and the SQL of each view."""

    def with_database(self, name: str) -> Database:
        """Returns another database on the same server. A file has only itself."""

    def source(self, settings: Settings) -> Source: ...

    def dialect(self, settings: Settings) -> Dialect: ...

    def caller(self, settings: Settings) -> AbstractAsyncContextManager[DirectCaller]:
        """Connects as the URL's login."""

    def grants(self, tables: Sequence[Table]) -> Iterator[str]:
        """Lines that say what the URL's login needs, to sample these tables."""

    async def logins(self, caller: DirectCaller, settings: Settings) -> list[str] | None:
        """Returns the server's logins, or None if the URL's login may not know them."""

    async def roles(self, caller: DirectCaller) -> list[str] | None:
        """Returns the server's roles, or None if the URL's login may not know them."""

    async def members(
        self, role: str, caller: DirectCaller, settings: Settings
    ) -> list[str] | None:
        """Returns all that are or have a role, or None if the URL's login may not know.

        That includes those that may not log in, since sessions and poolers outlast such a change.
        """

    async def past_queries(self, caller: DirectCaller) -> list[tuple[str | None, str]]:
        """Returns the queries in the server's statistics, each with its login if that is known.

        A query is None if the server has cut it short, or withholds it.
        """


def database_at(url: str) -> Database:
    """Returns the database that a URL names. What has no scheme is the path of an SQLite file."""
    scheme = re.match(r"([\w+:-]*):/", url)
    mistyped = not scheme and re.fullmatch(r"|[^/]*[:=].*@.*|.*\bpassword=.*", url)
    module = _MODULES.get(scheme[1]) if scheme else "sqlite"
    if module is None or mistyped:
        raise BadInput(
            "the database URL does not begin with postgresql://, mysql:// or sqlite:///",
            hint="Write, for example, postgresql://user@host/database, or an SQLite file's path.",
        )
    # Only the driver of the database in use is loaded.
    database: Database = importlib.import_module(f"nl2sql_proxy.databases.{module}").at(url)
    return database


async def check_reachable(database: Database, settings: Settings) -> None:
    async with database.caller(replace(settings, policy=())):
        pass
