"""A MySQL or MariaDB database, for the commands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nl2sql_catalog.errors import NotPermitted
from nl2sql_catalog.mysql.source import MysqlSource
from nl2sql_catalog.mysql.url import parse_url
from nl2sql_catalog.profile import profiled_columns
from nl2sql_catalog.quoting import backticked
from nl2sql_catalog.schema import Table
from nl2sql_catalog.server_url import ServerUrl
from nl2sql_proxy.database import Credentials, DirectCaller
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.mysql.direct_caller import direct_caller
from nl2sql_proxy.mysql.server import MysqlProxy
from nl2sql_proxy.mysql.visitor import visitor
from nl2sql_proxy.settings import Settings

if TYPE_CHECKING:
    from nl2sql_engine.dialect import Dialect


@dataclass(frozen=True)
class MysqlDatabase:
    url: ServerUrl
    make = "mysql"
    views_query = """SELECT table_name, view_definition FROM information_schema.views
        WHERE table_schema = database() ORDER BY 1"""

    @property
    def name(self) -> str:
        return self.url.database

    @property
    def place(self) -> str:
        return self.url.server

    def sibling(self, name: str) -> MysqlDatabase:
        return MysqlDatabase(replace(self.url, database=name))

    def source(self, settings: Settings) -> MysqlSource:
        return MysqlSource(self.url, settings.policy_tables)

    def dialect(self, settings: Settings) -> Dialect:
        from nl2sql_engine.mysql.dialect import MysqlDialect

        rules = settings.tenancy, settings.guard, settings.limits, settings.policy
        return MysqlDialect(f"{settings.source.name}/mysql", *rules, self.source(settings))

    def caller(self, settings: Settings) -> AbstractAsyncContextManager[DirectCaller]:
        return direct_caller(self.url, settings.limits)

    def visitor(
        self, settings: Settings, given: Credentials, *, is_local: bool
    ) -> AbstractAsyncContextManager[DirectCaller]:
        return visitor(self.url, settings, given)

    def proxy(self, settings: Settings, engine: Supervisor) -> MysqlProxy:
        return MysqlProxy(self.url, settings, engine)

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

    async def logins(self, caller: DirectCaller, settings: Settings) -> list[str] | None:
        try:
            return [name for (name,) in await caller.fetch("SELECT user FROM mysql.user")]
        except NotPermitted:
            return None


def at(url: str) -> MysqlDatabase:
    return MysqlDatabase(parse_url(url))
