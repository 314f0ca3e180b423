"""SQLite, as the engine sees it. It has no grants, so only a policy narrows what is visible."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import cast

from nl2sql_catalog.databases.sqlite.file import SCHEMA
from nl2sql_catalog.databases.sqlite.source import RELATIONS, columns_query
from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.caller import Caller, GuardedStatement, PreparingCaller, Scope
from nl2sql_engine.databases.dialect import CheckedQuery
from nl2sql_engine.databases.graphs import reach
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql_sqlite.dialect import MysqlSqliteDialect
from nl2sql_engine.databases.mysql_sqlite.guard import UsedNames, inspect
from nl2sql_engine.databases.mysql_sqlite.session import MysqlSqliteSession
from nl2sql_engine.databases.policy import (
    Policy,
    PolicyFacts,
    PolicySubquery,
    Relation,
    not_in_policy,
)
from nl2sql_engine.databases.sqlite.policy_catalogs import (
    SCHEMA_TABLES,
    describes_tables,
    schema_subquery,
    with_visible_columns,
)
from nl2sql_engine.databases.sqlite.row_ids import ROW_IDS, refuse_row_ids
from nl2sql_engine.databases.sqlite.rules import SQLITE
from nl2sql_engine.options import PolicyOptions


class SqliteDialect(MysqlSqliteDialect):
    """The `Dialect` of SQLite."""

    title = "SQLite"

    def __init__(self, source: str, policies: Sequence[PolicyOptions] = ()) -> None:
        super().__init__(SQLITE, source, policies)

    async def open(self, caller: Caller, expected: CheckedQuery | None = None) -> "SqliteSession":
        policy = self.policies.of(caller)
        digest = policy.digest if policy else ""
        scope = Scope(self.source, caller.database, caller.login, caller.login, (), {}, digest)
        preparing = cast(PreparingCaller, caller)
        return SqliteSession(
            preparing, scope, SQLITE, SQLITE.token_rules, SCHEMA, policy, (), preparing.strategy
        )

    async def guard_statement(self, sql: str, caller: Caller) -> GuardedStatement:
        session = await self.open(caller)
        return GuardedStatement(await session.guard_statement(session.normalise(sql)), is_read=True)


class SqliteSession(MysqlSqliteSession):
    """The `CallerSession` of SQLite."""

    async def granted(self, among: Collection[str] | None) -> Mapping[TableName, Access]:
        listed = ", ".join(map(SQLITE.literal, among or ()))
        condition = f" WHERE name IN ({listed})" if among else ""
        (rows,) = await self.caller.run(f"SELECT name, type FROM ({RELATIONS}){condition}")
        return {TableName(SCHEMA, name): Access(protected=kind != "table") for name, kind in rows}

    async def facts(self, names: Collection[str] | None) -> PolicyFacts:
        (rows,) = await self.caller.run(RELATIONS)
        known = {name.lower(): (TableName(SCHEMA, name), kind, sql) for name, kind, sql in rows}

        def shown_by(name: str) -> set[str]:
            """Any word of a view may be a table. What is not known may be a statistic."""
            _, kind, sql = known.get(name, (None, "table", ""))
            words = _words(sql) if kind == "view" else set()
            return {word for word in words if word in known or _is_internal(word, known)}

        relations = {}
        for name in known.keys() & {n.lower() for n in names} if names is not None else known:
            reached = reach([name], shown_by)
            table = known[name][0]
            with suppress(QueryError):  # A view of a dropped table.
                (columns,) = await self.caller.run(columns_query(table.name))
                relations[table] = Relation(
                    table,
                    {column: True for column, *_ in columns},
                    reaches=[known[other][0] for other in reached & known.keys()],
                    opaque=any(n not in known or known[n][1] == "virtual" for n in reached),
                )
        for name in {n.lower() for n in names or ()}.intersection(SCHEMA_TABLES):
            relations[TableName(SCHEMA, name)] = Relation(TableName(SCHEMA, name), {})
        return PolicyFacts(relations, [table for table, *_ in known.values()], SCHEMA)

    def is_system(self, table: TableName) -> bool:
        return _is_internal(table.name.lower(), {})

    def describes_schema(self, table: TableName) -> bool:
        return table.schema.lower() == SCHEMA and table.name.lower() in SCHEMA_TABLES

    async def catalog_subquery(self, relation: Relation, policy: Policy) -> PolicySubquery | None:
        if not self.describes_schema(relation.name):
            raise not_in_policy(relation.name.name)
        return schema_subquery(relation.name, await self.access())

    async def vet(self, uses: UsedNames, tables: Collection[TableName]) -> None:
        """Refuses nothing: a file holds no code, and the authorizer sees into its views."""

    async def plan(self, sql: str) -> None:
        """Prepares the query. SQLite tells no cost, so only the time limit bounds it."""
        await self.caller.columns(sql)

    async def _under_policy(self, sql: str) -> str:
        if self.policy is None:
            return sql
        uses = inspect(sql, SQLITE, hand_written=True)
        tables = {self._in_schema(reference) for reference in uses.tables}
        tokens = Lexer(sql, SQLITE.token_rules).tokens()
        words = {token.name.lower() for token in tokens}
        if any(map(self.is_system, tables)) and (uses.selects_all or "sql" in words):
            raise not_in_policy("sqlite_master")
        if words & ROW_IDS:
            await self._refuse_row_ids(sql, tables)
        sql = await super()._under_policy(sql)
        if not describes_tables(uses):
            return sql
        uses = inspect(sql, SQLITE, hand_written=True)
        return with_visible_columns(sql, uses, await self.access())

    async def _refuse_row_ids(self, sql: str, tables: Collection[TableName]) -> None:
        assert self.policy
        relations = (await self.facts({table.name for table in tables})).relations
        columns = {
            table.name.lower(): set(map(str.lower, relation.columns))
            for table, relation in relations.items()
            # A view, which reaches other tables, has no row id.
            if set(relation.reaches) <= {table} or self.policy.protects(table)
        }
        if protected := {t.name.lower() for t in relations if self.policy.protects(t)}:
            refuse_row_ids(sql, columns, protected)


def _words(sql: str) -> set[str]:
    lexer = Lexer(sql, SQLITE.token_rules)
    texts = (lexer.string_value(t) if t.kind == "string" else t.name for t in lexer.tokens())
    return {text.lower() for text in texts}


def _is_internal(word: str, known: Mapping[str, tuple[TableName, str, str]]) -> bool:
    is_shadow = known.get(word.rpartition("_")[0], (None, ""))[1] == "virtual"
    return is_shadow or word.startswith(("sqlite_", "pragma_")) or word == "dbstat"
