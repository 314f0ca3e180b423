"""A PostgreSQL database, for the commands."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import asyncpg
from asyncpg.cursor import Cursor

from nl2sql_catalog.databases.batches import in_batches
from nl2sql_catalog.databases.postgres.connect import CONNECTION_ERRORS, connect, connection_failure
from nl2sql_catalog.databases.postgres.errors import may_quote_value
from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.databases.postgres.source import PostgresSource, as_text
from nl2sql_catalog.databases.postgres.url import PostgresUrl, parse_url
from nl2sql_catalog.databases.withheld import value_withheld
from nl2sql_catalog.errors import Nl2sqlError, revive
from nl2sql_catalog.profiling.sampling import profiled_columns
from nl2sql_catalog.schema import Table
from nl2sql_engine.caller import OwnConnection, Rows
from nl2sql_engine.databases.postgres.catalog_reads import read_catalog
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import ALL_ROWS, DirectCaller
from nl2sql_proxy.databases.memberships import apply_identity, read_memberships
from nl2sql_proxy.databases.postgres_limits import impose_limits

if TYPE_CHECKING:
    from nl2sql_engine.databases.dialect import Dialect


@dataclass(frozen=True)
class PostgresDatabase:
    """The `Database` that a postgresql:// URL names."""

    url: PostgresUrl
    dialect_name = "postgres"
    views_query = """SELECT relname, pg_catalog.pg_get_viewdef(c.oid, true)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('v', 'm') AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1"""

    @property
    def name(self) -> str:
        return self.url.database

    @property
    def address(self) -> str:
        return self.url.server

    def with_database(self, name: str) -> PostgresDatabase:
        return PostgresDatabase(replace(self.url, database=name))

    def source(self, settings: Settings) -> PostgresSource:
        return PostgresSource(self.url, settings.policy_tables)

    def dialect(self, settings: Settings) -> Dialect:
        from nl2sql_engine.databases.postgres.dialect import PostgresDialect

        return PostgresDialect(
            settings.source.name,
            settings.tenancy,
            settings.guard,
            settings.limits,
            settings.policy,
            self.source(settings),
        )

    @asynccontextmanager
    async def caller(self, settings: Settings) -> AsyncIterator[DirectCaller]:
        async with direct_caller(self.url, settings.limits) as caller:
            if settings.policy:
                memberships = await read_memberships(self, caller, settings)
                apply_identity(caller, memberships.identify(*await caller.names()), settings)
            yield caller

    def grants(self, tables: Sequence[Table]) -> Iterator[str]:
        from nl2sql_engine.databases.postgres.spelling import spell_name

        login = spell_name(self.url.user)
        yield f"The least that the login {self.url.user} needs:"
        yield f"  GRANT CONNECT ON DATABASE {spell_name(self.name)} TO {login};"
        by_schema = defaultdict(list)
        for table in tables:
            if columns := ", ".join(map(spell_name, profiled_columns(table))):
                name = ".".join(map(spell_name, table.name))
                by_schema[table.name.schema].append(
                    f"  GRANT SELECT ({columns}) ON {name} TO {login};"
                )
        for schema, grants in by_schema.items():
            yield f"  GRANT USAGE ON SCHEMA {spell_name(schema)} TO {login};"
            yield from grants

    async def logins(self, caller: DirectCaller, settings: Settings) -> list[str]:
        rows = await caller.fetch("SELECT rolname FROM pg_catalog.pg_roles WHERE rolcanlogin")
        return [name for (name,) in rows]

    async def roles(self, caller: DirectCaller) -> list[str]:
        return [name for (name,) in await caller.fetch("SELECT rolname FROM pg_catalog.pg_roles")]

    async def members(self, role: str, caller: DirectCaller, settings: Settings) -> list[str]:
        (rows,) = await read_catalog(
            caller,
            f"""WITH RECURSIVE holder(oid) AS (
                SELECT oid FROM pg_catalog.pg_roles WHERE rolname = {literal(role)}
                UNION SELECT member FROM pg_catalog.pg_auth_members m
                JOIN holder ON roleid = holder.oid
                WHERE NOT to_jsonb(m) @> '{{"inherit_option": false, "set_option": false}}')
            SELECT rolname FROM pg_catalog.pg_roles JOIN holder USING (oid) ORDER BY 1""",
        )
        return [name for (name,) in rows]

    async def past_queries(self, caller: DirectCaller) -> list[tuple[str | None, str]]:
        schemas = await caller.fetch(
            """SELECT extnamespace::pg_catalog.regnamespace::text FROM pg_catalog.pg_extension
            WHERE extname = 'pg_stat_statements'"""
        )
        if not schemas:
            raise Nl2sqlError(
                f'pg_stat_statements is not installed in "{self.name}"',
                hint="Add it to shared_preload_libraries, restart, and CREATE EXTENSION it.",
            )
        # Versions before 1.9 have no column toplevel.
        rows = await caller.fetch(
            f"""SELECT nullif(query, '<insufficient privilege>'), pg_get_userbyid(userid)::text
            FROM {schemas[0][0]}.pg_stat_statements nl2sql JOIN pg_database d ON d.oid = dbid
            WHERE datname = current_database()
              AND to_jsonb(nl2sql) ->> 'toplevel' IS DISTINCT FROM 'false'"""
        )
        return [(sql, login) for sql, login in rows]


@dataclass
class PostgresCaller(OwnConnection):
    """A caller on a PostgreSQL connection of our own, which runs each query read-only."""

    url: PostgresUrl
    limits: LimitOptions
    _connection: asyncpg.Connection[asyncpg.Record]
    _withholds_values: bool = False

    def withhold_values(self) -> None:
        self._withholds_values = True

    async def names(self) -> list[str]:
        """Returns who the server says that we are, and the name that we gave."""
        ((login,),) = await self.fetch("SELECT session_user")
        return [login, self.url.user]

    async def run(self, *queries: str) -> Sequence[Rows]:
        async with self.read_only() as connection:
            return [as_text(await connection.fetch(query)) for query in queries]

    async def fetch(self, sql: str, most: int = ALL_ROWS) -> Sequence[Sequence[Any]]:
        async with self.read_only() as connection:
            cursor = await _open_cursor(connection, sql)
            return [tuple(row) for row in await cursor.fetch(most)]

    async def columns(self, sql: str) -> list[str]:
        async with self.read_only() as connection:
            return [column.name for column in (await connection.prepare(sql)).get_attributes()]

    async def stream(
        self, sql: str, label: str, *, as_json: bool
    ) -> AsyncGenerator[Sequence[str | None]]:
        # The server formats each value, so that they read as they would in psql.
        cell = "pg_catalog.to_json(answer.{})::text" if as_json else "answer.{}::text"
        cells = ", ".join(cell.format(identifier(column)) for column in await self.columns(sql))
        query = f"{label}SELECT {cells} FROM ({sql}) answer"
        async with self.read_only() as connection:
            cursor = await _open_cursor(connection, query)
            async for row in in_batches(cursor.fetch):
                yield list(row)

    @asynccontextmanager
    async def read_only(self) -> AsyncIterator[asyncpg.Connection[asyncpg.Record]]:
        try:
            await self._connection.execute(
                f"BEGIN READ ONLY ISOLATION LEVEL READ COMMITTED; {impose_limits(self.limits)}"
            )
            try:
                yield self._connection
            finally:
                await self._connection.execute("ROLLBACK")
        except CONNECTION_ERRORS as error:
            if isinstance(error, asyncpg.PostgresError) and not self._connection.is_closed():
                raise self._failure(error) from None
            raise connection_failure(self.url, error) from error

    def _failure(self, error: asyncpg.PostgresError) -> Nl2sqlError:
        sqlstate, fields = error.sqlstate or "XX000", error.as_dict()
        if self._withholds_values and may_quote_value(
            sqlstate, has_position="position" in fields, has_context="context" in fields
        ):
            return value_withheld(sqlstate)
        return revive(sqlstate, str(error.args[0]))


async def _open_cursor(
    connection: asyncpg.Connection[asyncpg.Record], sql: str
) -> Cursor[asyncpg.Record]:
    """The driver's own names repeat in each process, and would clash on a pooler's sessions."""
    statement = await connection.prepare(sql, name=f"nl2sql_{secrets.token_hex(8)}")
    return await statement.cursor()


@asynccontextmanager
async def direct_caller(url: PostgresUrl, limits: LimitOptions) -> AsyncIterator[PostgresCaller]:
    connection = await connect(url)
    try:
        # A pooler may take a name such as role.project, and log in as the role.
        login = getattr(connection.get_settings(), "session_authorization", url.user)
        yield PostgresCaller(url.database, login, url, limits, connection)
    finally:
        connection.terminate()


def at(url: str) -> PostgresDatabase:
    return PostgresDatabase(parse_url(url))
