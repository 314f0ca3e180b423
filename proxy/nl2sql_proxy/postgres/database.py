"""A PostgreSQL database, for the commands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nl2sql_catalog.postgres.source import PostgresSource
from nl2sql_catalog.postgres.url import PostgresUrl, parse_url
from nl2sql_catalog.profile import profiled_columns
from nl2sql_catalog.schema import Table
from nl2sql_proxy.database import Credentials, DirectCaller
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.postgres.direct_caller import direct_caller
from nl2sql_proxy.postgres.server import PostgresProxy
from nl2sql_proxy.postgres.visitor import visitor
from nl2sql_proxy.settings import Settings

if TYPE_CHECKING:
    from nl2sql_engine.dialect import Dialect


@dataclass(frozen=True)
class PostgresDatabase:
    url: PostgresUrl
    make = "postgres"
    views_query = """SELECT relname, pg_catalog.pg_get_viewdef(c.oid, true)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('v', 'm') AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1"""

    @property
    def name(self) -> str:
        return self.url.database

    @property
    def place(self) -> str:
        return self.url.server

    def sibling(self, name: str) -> PostgresDatabase:
        return PostgresDatabase(replace(self.url, database=name))

    def source(self, settings: Settings) -> PostgresSource:
        return PostgresSource(self.url, settings.policy_tables)

    def dialect(self, settings: Settings) -> Dialect:
        from nl2sql_engine.postgres.dialect import PostgresDialect

        rules = settings.tenancy, settings.guard, settings.limits, settings.policy
        return PostgresDialect(settings.source.name, *rules, self.source(settings))

    def caller(self, settings: Settings) -> AbstractAsyncContextManager[DirectCaller]:
        return direct_caller(self.url, settings.limits)

    def visitor(
        self, settings: Settings, given: Credentials, *, is_local: bool
    ) -> AbstractAsyncContextManager[DirectCaller]:
        return visitor(self.url, settings, given)

    def proxy(self, settings: Settings, engine: Supervisor) -> PostgresProxy:
        return PostgresProxy(self.url, settings, engine)

    def grants(self, tables: Sequence[Table]) -> Iterator[str]:
        from nl2sql_engine.postgres.spelling import spell_name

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


def at(url: str) -> PostgresDatabase:
    return PostgresDatabase(parse_url(url))
