"""A MySQL or MariaDB database, for the commands."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from nl2sql_catalog.databases.mysql.connect import Connection, connect
from nl2sql_catalog.databases.mysql.source import MysqlSource
from nl2sql_catalog.databases.mysql.url import parse_url
from nl2sql_catalog.databases.quoting import backticked
from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.errors import Nl2sqlError, NotPermitted
from nl2sql_catalog.profiling.sampling import profiled_columns
from nl2sql_catalog.schema import Table
from nl2sql_engine.caller import OwnConnection, Rows
from nl2sql_engine.databases.graphs import reach
from nl2sql_engine.databases.identity import Identity
from nl2sql_engine.databases.mysql.time_limit import with_short_timeout
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import ALL_ROWS, DirectCaller
from nl2sql_proxy.databases.memberships import Memberships, apply_identity
from nl2sql_proxy.databases.values import cells, text_rows

if TYPE_CHECKING:
    from nl2sql_engine.databases.dialect import Dialect


@dataclass(frozen=True)
class MysqlDatabase:
    """The `Database` that a mysql:// or mariadb:// URL names."""

    url: ServerUrl
    dialect_name = "mysql"
    views_query = """SELECT table_name, view_definition FROM information_schema.views
        WHERE table_schema = database() ORDER BY 1"""

    @property
    def name(self) -> str:
        return self.url.database

    @property
    def address(self) -> str:
        return self.url.server

    def with_database(self, name: str) -> MysqlDatabase:
        return MysqlDatabase(replace(self.url, database=name))

    def source(self, settings: Settings) -> MysqlSource:
        return MysqlSource(self.url, settings.policy_tables)

    def dialect(self, settings: Settings) -> Dialect:
        from nl2sql_engine.databases.mysql.dialect import MysqlDialect

        name = f"{settings.source.name}/mysql"
        return MysqlDialect(
            name,
            settings.tenancy,
            settings.guard,
            settings.limits,
            settings.policy,
            self.source(settings),
        )

    @asynccontextmanager
    async def caller(self, settings: Settings) -> AsyncIterator[DirectCaller]:
        async with direct_caller(self.url, settings.limits) as caller:
            if settings.policy_roles and (existing := await self.roles(caller)) is not None:
                missing = tuple(role for role in settings.policy_roles if role not in existing)
                Memberships({}, missing).require_all_roles()
            if settings.policy:
                apply_identity(caller, await caller.identity(settings.policy_roles), settings)
            yield caller

    def grants(self, tables: Sequence[Table]) -> Iterator[str]:
        login = backticked(self.url.user)
        yield f"The least that the login {self.url.user} needs (add its host, if that is not %):"
        yield f"  GRANT REFERENCES, SHOW VIEW ON {backticked(self.name)}.* TO {login};"
        yield "  -- Without that, tables may be missing here: grant it, and run doctor again."
        for table in tables:
            columns = ", ".join(map(backticked, profiled_columns(table)))
            if columns or table.kind == "view":
                listed = f" ({columns})" if columns else ""
                yield f"  GRANT SELECT{listed} ON {backticked(*table.name)} TO {login};"
        yield "  -- With PROCESS and CONNECTION_ADMIN (on MariaDB, CONNECTION ADMIN) it can also"
        yield "  -- stop the query of a client that has left."

    async def logins(self, caller: DirectCaller, settings: Settings) -> list[str] | None:
        return await self.roles(caller)  # One table holds both.

    async def roles(self, caller: DirectCaller) -> list[str] | None:
        try:
            return [name for (name,) in await caller.fetch("SELECT user FROM mysql.user")]
        except NotPermitted:
            return None

    async def members(
        self, role: str, caller: DirectCaller, settings: Settings
    ) -> list[str] | None:
        ((version,),) = await caller.fetch("SELECT version()")
        grants = "SELECT from_user, to_user FROM mysql.role_edges"
        of_everyone = ["PUBLIC"]
        if "MariaDB" in version:
            grants = "SELECT role, user FROM mysql.roles_mapping"
        else:
            ((mandatory,),) = await caller.fetch("SELECT @@mandatory_roles")
            of_everyone = [each.partition("@")[0].strip(" `'\"") for each in mandatory.split(",")]
        try:
            edges = await caller.fetch(grants)
        except NotPermitted:
            return None
        if (logins := await self.logins(caller, settings)) is None:
            return None
        holders = reach([role], lambda held: [holder for given, holder in edges if given == held])
        is_everyones = not holders.isdisjoint(filter(None, of_everyone))
        return sorted(set(logins) if is_everyones else holders.intersection(logins))

    async def past_queries(self, caller: DirectCaller) -> list[tuple[str | None, str]]:
        digests = "performance_schema.events_statements_summary_by_digest"
        if not (await caller.fetch("SELECT @@performance_schema"))[0][0]:
            raise Nl2sqlError(
                "performance_schema is off", hint="Set performance_schema = ON, and restart."
            )
        try:
            columns = await caller.columns(f"SELECT * FROM {digests}")
        except NotPermitted as error:
            error.hint = f"GRANT SELECT ON {digests} to the URL's login."
            raise
        # Only MySQL keeps a sample, which has the constants that a digest lacks.
        text = "query_sample_text" if "QUERY_SAMPLE_TEXT" in columns else "digest_text"
        rows = await caller.fetch(
            f"""SELECT {text} FROM {digests} nl2sql
            WHERE schema_name = database() AND sum_errors < count_star"""
        )
        return [(sql if sql and not sql.endswith("...") else None, "") for (sql,) in rows]


@dataclass
class MysqlCaller(OwnConnection):
    """A caller on a read-only MySQL connection of our own."""

    _connection: Connection

    async def identity(self, named_roles: Sequence[str]) -> Identity:
        """Asks the server who we are, which needs no privilege."""
        ((*accounts,),) = await self.fetch("SELECT user(), current_user()")
        names = [*(account.rpartition("@")[0] for account in accounts), self.login]
        query = "SELECT role_name FROM information_schema.applicable_roles"
        held = {*names, *(role for (role,) in await self.fetch(query))} if named_roles else set()
        return Identity(tuple(filter(None, names)), frozenset(held.intersection(named_roles)))

    def withhold_values(self) -> None:
        self._connection.withholds_values = True

    async def run(self, *queries: str) -> Sequence[Rows]:
        return [text_rows(await self.fetch(query)) for query in queries]

    async def run_with_timeout(self, query: str) -> Rows:
        limited = with_short_timeout(query, is_mariadb=self._connection.is_mariadb)
        return (await self.run(limited))[0]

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
        async for row in self._connection.stream(label + sql):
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


def at(url: str) -> MysqlDatabase:
    return MysqlDatabase(parse_url(url))
