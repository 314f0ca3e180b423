"""What the dialects of MySQL and SQLite do alike."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from nl2sql_catalog.errors import Nl2sqlError, NotReadOnly
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Caller
from nl2sql_engine.databases.dialect import CheckedQuery
from nl2sql_engine.databases.mysql_sqlite.enforcer import subquery_sql
from nl2sql_engine.databases.mysql_sqlite.guard import inspect
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules, spell_name
from nl2sql_engine.databases.mysql_sqlite.scan import normalise
from nl2sql_engine.databases.mysql_sqlite.session import MysqlSqliteSession
from nl2sql_engine.databases.policy import Policies, PolicySubquery, Relation
from nl2sql_engine.options import PolicyOptions


class MysqlSqliteDialect(ABC):
    """The part of a `Dialect` that MySQL and SQLite share."""

    names_columns = True

    def __init__(self, rules: SqlRules, source: str, policies: Sequence[PolicyOptions]) -> None:
        self.rules = rules
        self.sqlglot = rules.sqlglot
        self.catalogs = rules.catalogs
        self.source = source
        self.policies = Policies(policies, rules.sqlglot)

    @abstractmethod
    async def open(
        self, caller: Caller, expected: CheckedQuery | None = None
    ) -> MysqlSqliteSession: ...

    async def relations(
        self, caller: Caller, names: Collection[str]
    ) -> Mapping[TableName, Relation]:
        return (await (await self.open(caller)).facts(names)).relations

    def subquery_sql(self, subquery: PolicySubquery) -> str:
        return subquery_sql(subquery, self.rules)

    def parses(self, sql: str) -> bool:
        try:
            inspect(normalise(sql, self.rules.token_rules, self.rules.literal), self.rules)
        except NotReadOnly:
            return re.match(r"\s*[A-Z]{2}", sql) is not None  # Prose has "into" and "update" too.
        except Nl2sqlError:
            return False
        return True

    def rename_columns(self, sql: str, names: Sequence[str], cells: str) -> str:
        return self.rules.as_table(sql, [spell_name(name) for name in names], cells)

    def name(self, name: str) -> str:
        return spell_name(name)

    def literal(self, text: str) -> str:
        return self.rules.literal(text)

    def type(self, type: str) -> str:
        return re.sub(r"\s*\([\d, ]+\)", "", type).lower()
