"""What the engine asks a MySQL or MariaDB caller's own connection."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from nl2sql_catalog.databases.mysql.errors import CANNOT_EXPLAIN_VIEW
from nl2sql_catalog.databases.mysql.source import MysqlSource
from nl2sql_catalog.databases.quoting import mysql_hex
from nl2sql_catalog.errors import NotPermitted, NotReadOnly, QueryError
from nl2sql_catalog.schema import Access, Column, Table, TableName
from nl2sql_catalog.words import has_name, overlap
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.allowed_functions import is_listed
from nl2sql_engine.databases.dialect import CheckedQuery
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql import relations
from nl2sql_engine.databases.mysql.relations import (
    every_row,
    named,
    read_columns,
    read_kinds,
    read_view_contents,
)
from nl2sql_engine.databases.mysql.rules import (
    SCHEMA_TABLES,
    SCHEMA_TABLES_UNDER_POLICY,
    SYSTEM_SCHEMAS,
)
from nl2sql_engine.databases.mysql_sqlite.guard import UsedNames
from nl2sql_engine.databases.mysql_sqlite.scan import normalise
from nl2sql_engine.databases.mysql_sqlite.session import MysqlSqliteSession
from nl2sql_engine.databases.policy import Policy, PolicyFacts, PolicySubquery, Relation
from nl2sql_engine.databases.refusals import ALLOW_IT, too_costly
from nl2sql_engine.options import possible_names

COST_OF_A_ROW = 0.01  # As PostgreSQL counts it, so that [limits] plan_cost means about the same.
MOST_TABLES_ELSEWHERE = 8
_MARIADB_PLAN_COLUMNS = 10
_OTHERS_THAN_SYSTEM = f"""SELECT table_name FROM information_schema.tables
    WHERE lower(table_schema) NOT IN ({", ".join(map(mysql_hex, sorted(SYSTEM_SCHEMAS)))})"""


@dataclass(frozen=True)
class MysqlSession(MysqlSqliteSession):
    """The `CallerSession` of MySQL and MariaDB."""

    catalog_login: MysqlSource
    plan_cost: float

    def normalise(self, sql: str) -> str:
        return normalise(sql, self.token_rules, self.rules.literal, only_backticks=True)

    async def check(
        self, sql: str, visible: Mapping[TableName, Access] | None, *, plan: bool = True
    ) -> CheckedQuery:
        if any(token.key == "||" for token in Lexer(sql, self.token_rules).tokens()):
            raise QueryError("the meaning of || depends on sql_mode", hint="Use CONCAT() or OR.")
        return await super().check(sql, visible, plan=plan)

    async def roles(self) -> Collection[str]:
        rows = await self._fetch(
            every_row("SELECT role_name FROM information_schema.enabled_roles")
        )
        return {self.scope.login, *(name for (name,) in rows if name)}

    async def granted(self, among: Collection[str] | None) -> Mapping[TableName, Access]:
        here = named(among, self.schema)
        kinds, columns = await read_kinds(self._fetch, here), await read_columns(self._fetch, here)
        readable = {t: frozenset(filter(own.get, own)) for t, own in columns.items()}
        return {
            table: Access(readable[table], kind != "table", on_path=table.schema == self.schema)
            for table, kind in kinds.items()
            if readable.get(table) and not self.is_system(table)
        }

    async def tables_elsewhere(self, question: str) -> Sequence[Table]:
        rows = await self._fetch(every_row("SELECT schema_name FROM information_schema.schemata"))
        others = {name for (name,) in rows} - SYSTEM_SCHEMAS - {self.schema}
        if not (wanted := [mysql_hex(name) for name in others if has_name(question, name)]):
            return ()
        columns = defaultdict(list)
        for schema, table, name, kind in await self._fetch(
            every_row(
                f"""SELECT table_schema, table_name, column_name, data_type
                FROM information_schema.columns WHERE table_schema IN ({", ".join(wanted)})
                ORDER BY ordinal_position"""
            )
        ):
            columns[TableName(schema, table)].append(Column(name, kind))
        likely = sorted(columns, key=lambda table: (-overlap(question, table.name), table))
        likely = likely[:MOST_TABLES_ELSEWHERE]
        access = await self.access({table.name for table in likely})
        return [
            Table(name, tuple(c for c in columns[name] if access[name].allows(c.name)))
            for name in likely
            if name in access
        ]

    async def facts(self, names: Collection[str] | None) -> PolicyFacts:
        condition = named(names, self.schema)
        kinds = await read_kinds(self._fetch, condition)
        columns = await read_columns(self._fetch, condition)
        views = [t for t, kind in kinds.items() if kind == "view" and not self.is_system(t)]
        contents = await read_view_contents(views, self.catalog_login)
        found = {}
        for table, kind in kinds.items():
            within = contents.get(table)
            found[table] = Relation(
                table,
                columns[table],
                reaches=within.reaches if within else (),
                opaque=within.calls_unknown or within.shows_unknown if within else kind != "table",
            )
        existing = await self._named_tables(self.policy, found) if self.policy else set()
        return PolicyFacts(found, existing, self.catalog_login.url.database)

    def is_system(self, table: TableName) -> bool:
        return table.schema.lower() in SYSTEM_SCHEMAS

    def describes_schema(self, table: TableName) -> bool:
        readable = SCHEMA_TABLES_UNDER_POLICY if self.policy else SCHEMA_TABLES
        return table.schema.lower() == "information_schema" and table.name.lower() in readable

    async def catalog_subquery(self, relation: Relation, policy: Policy) -> PolicySubquery | None:
        closed = []
        if self.describes_schema(relation.name):
            rows = await self._fetch(every_row(_OTHERS_THAN_SYSTEM))
            closed = policy.closed(await self.facts({name for (name,) in rows}))
        return relations.catalog_subquery(relation, policy, closed)

    async def vet(self, uses: UsedNames, tables: Collection[TableName]) -> None:
        await self._refuse_overloads(uses)
        if self.caller.guard_only and tables:
            kinds = await read_kinds(self._fetch, named({table.name for table in tables}, ""))
            wanted = {str(table).lower() for table in tables if not self.is_system(table)}
            views = [t for t, kind in kinds.items() if kind == "view" and str(t).lower() in wanted]
            for view, contents in (
                await read_view_contents(views, self.catalog_login, self.extra_functions)
            ).items():
                if contents.calls_unknown:
                    raise NotReadOnly(
                        f"the view {view.name} may call a stored function, and an open transaction "
                        "cannot be made read-only",
                        hint="COMMIT or ROLLBACK first. If it calls none, the proxy's own login "
                        "needs SELECT and SHOW VIEW to see that.",
                    )

    async def plan(self, sql: str) -> None:
        try:
            steps = await self._fetch(f"EXPLAIN FORMAT=TRADITIONAL {sql}")
        except QueryError as error:
            if not error.sqlstate.startswith(("22", "42")):
                raise
            await self.caller.columns(sql)  # This raises whatever is wrong with the text itself.
            if error.sqlstate == CANNOT_EXPLAIN_VIEW:
                return  # Only the time limit bounds it, then.
            # Planning reads the rows that a key singles out, so the server's words may quote one.
            cause = "a subquery gives several rows, or a value does not suit a cast or function"
            raise QueryError(cause, sqlstate=error.sqlstate) from None
        joined = defaultdict(list)
        for step in steps:
            rows = step[8 if len(step) == _MARIADB_PLAN_COLUMNS else 9] or "1"
            joined[step[0]].append(max(1, float(rows.partition(" ")[0])))
        if sum(map(math.prod, joined.values())) * COST_OF_A_ROW > self.plan_cost:
            raise too_costly(self.plan_cost)

    async def _fetch(self, query: str) -> Rows:
        return (await self.caller.run(query))[0]

    async def _named_tables(
        self, policy: Policy, found: dict[TableName, Relation]
    ) -> set[TableName]:
        """Returns the policy's tables that exist.

        A login is not told of what it has no privilege on, so the URL's login is asked too.
        """
        condition = named(possible_names(policy.named_tables), "")
        existing = set(await read_kinds(self._fetch, condition))
        if policy.missing_tables(existing) or any(map(policy.missing_columns, found.values())):
            async with self.catalog_login.open(self.catalog_login.url.database) as reader:
                for table, columns in (
                    await read_columns(reader.connection.fetch, condition)
                ).items():
                    existing.add(table)
                    if table in found:
                        own = found[table].columns
                        found[table] = replace(
                            found[table], columns=dict.fromkeys(columns, False) | dict(own)
                        )
        return existing

    async def _refuse_overloads(self, uses: UsedNames) -> None:
        """Refuses a function name that would call a stored function on this server."""
        words = (TableName(self.schema, name.lower()) for name in uses.words_before_brackets)
        if called := {word.name for word in words if not is_listed(word, self.extra_functions)}:
            for (name,) in await self._fetch(
                every_row(
                    f"""SELECT routine_name FROM information_schema.routines
                    WHERE routine_schema = database() AND routine_type = 'FUNCTION'
                    AND lower(routine_name) IN ({", ".join(map(mysql_hex, sorted(called)))})"""
                )
            ):
                raise NotPermitted(
                    f"{name} may call the stored function of that name", hint=ALLOW_IT
                )
