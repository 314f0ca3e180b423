"""What the engine asks a MySQL or SQLite caller's own connection."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from nl2sql_catalog.databases.quoting import backticked
from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, QueryError
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_engine.caller import PreparingCaller, Rows, Scope
from nl2sql_engine.databases.allowed_functions import is_listed, names_any, patterns
from nl2sql_engine.databases.dialect import (
    LOOKUP_COLUMNS,
    LOOKUP_ROWS,
    TRIAL_ROWS,
    CheckedQuery,
)
from nl2sql_engine.databases.lexer import TokenRules
from nl2sql_engine.databases.mysql_sqlite.enforcer import enforce, subquery_sql
from nl2sql_engine.databases.mysql_sqlite.guard import (
    UsedNames,
    check_functions,
    inspect,
    other_functions,
)
from nl2sql_engine.databases.mysql_sqlite.quotes import as_names
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules, spell_name
from nl2sql_engine.databases.mysql_sqlite.scan import Reference, normalise, splice
from nl2sql_engine.databases.policy import (
    Policy,
    PolicyFacts,
    PolicySubquery,
    Relation,
    not_in_policy,
    policy_misfit,
)
from nl2sql_engine.databases.refusals import catalog_off_limits, unknown_table


@dataclass(frozen=True)
class MysqlSqliteSession(ABC):
    """The part of a `CallerSession` that MySQL and SQLite share."""

    caller: PreparingCaller
    scope: Scope
    rules: SqlRules
    token_rules: TokenRules
    """The rules by which the caller's session reads SQL right now."""
    schema: str
    """The schema in which a bare table name is looked for."""
    policy: Policy | None
    extra_functions: Sequence[TableName]
    strategy: str

    @abstractmethod
    async def granted(self, among: Collection[str] | None) -> Mapping[TableName, Access]:
        """Returns what the database itself lets the caller read."""

    @abstractmethod
    async def facts(self, names: Collection[str] | None) -> PolicyFacts:
        """Reads the facts of the tables with these names, or of all tables in `schema`."""

    @abstractmethod
    def is_system(self, table: TableName) -> bool: ...

    @abstractmethod
    def describes_schema(self, table: TableName) -> bool:
        """True for a system table that this caller's questions may read."""

    @abstractmethod
    async def catalog_subquery(self, relation: Relation, policy: Policy) -> PolicySubquery | None:
        """Returns a system table as a policy shows it, or raises if it may not be read."""

    @abstractmethod
    async def vet(self, uses: UsedNames, tables: Collection[TableName]) -> None:
        """Refuses names that lead to code which the guard has not seen."""

    @abstractmethod
    async def plan(self, sql: str) -> None: ...

    def normalise(self, sql: str) -> str:
        return normalise(sql, self.token_rules, self.rules.literal)

    async def today(self) -> Sequence[str]:
        ((today,),) = await self.caller.run(self.rules.today)
        return today

    async def roles(self) -> Collection[str]:
        return {self.scope.login}

    async def output_settings(self) -> Rows:
        return (await self.caller.run(self.rules.output_settings))[0]

    async def may_read(self, sql: str, tables: Collection[TableName]) -> bool:
        """Always true, since only the extension's callers can forge anything."""
        return True

    async def trial(self, sql: str, width: int, characters: int) -> Rows | None:
        if self.may_call_allowed_function(sql):
            return None
        names = [f"c{place}" for place in range(width)]
        cells = ", ".join(f"substr({name}, 1, {characters:d})" for name in names)
        rows = self.rules.as_table(await self._under_policy(sql), names, cells)
        return await self.caller.run_with_timeout(f"{rows} LIMIT {TRIAL_ROWS}")

    async def run_whole(self, sql: str, width: int) -> None:
        names = [f"c{place}" for place in range(width)]
        counts = ", ".join(f"count({name})" for name in names)
        await self.caller.run(self.rules.as_table(await self._under_policy(sql), names, counts))

    def may_call_allowed_function(self, sql: str) -> bool:
        calls = other_functions(inspect(sql, self.rules), self._built_in)
        return bool(calls) or names_any(sql, self.extra_functions)

    async def extensions(self) -> Sequence[str]:
        return ()

    async def tables_elsewhere(self, question: str) -> Sequence[Table]:
        return ()

    async def access(self, among: Collection[str] | None = None) -> Mapping[TableName, Access]:
        granted = await self.granted(among)
        return self.policy.narrow(granted, await self.facts(among)) if self.policy else granted

    async def look_up(self, tables: Sequence[Table], phrases: Sequence[str]) -> list[StoredValue]:
        found = []
        wanted = ", ".join(map(self.rules.literal, phrases))
        for table in tables:
            columns = [c.name for c in table.columns if c.is_text and not c.sampled]
            quoted = [backticked(column) for column in columns[:LOOKUP_COLUMNS]]
            if not (columns and phrases):
                continue
            cells = (f"CASE WHEN lower(trim({c})) IN ({wanted}) THEN {c} END" for c in quoted)
            head = f"SELECT {', '.join(quoted)} FROM {backticked(*table.name)} LIMIT {LOOKUP_ROWS}"
            try:
                if table.kind != "table":
                    await self._vet(inspect(head, self.rules))
                head = await self._under_policy(head)
                query = f"SELECT DISTINCT {', '.join(cells)} FROM ({head}) nl2sql LIMIT 20"
                rows = await self.caller.run_with_timeout(query)
            except Nl2sqlError:
                continue  # A slow or locked table costs the prompt a hint, no more.
            pairs = {pair for row in rows for pair in zip(columns, row, strict=False) if pair[1]}
            found += [StoredValue(table.name, *pair) for pair in sorted(pairs)]
        return found

    async def rows_follow_scope(self, tables: Sequence[TableName]) -> bool:
        names = {table.name for table in tables}
        for subquery in (await self._subqueries(tables, await self.facts(names))).values():
            try:
                uses = inspect(subquery_sql(subquery, self.rules), self.rules)
                check_functions(uses, self.rules.functions, (), self.schema)
            except Nl2sqlError:
                return False  # It may read a session variable.
            names |= {table.name for table in uses.tables}
        return not any(relation.opaque for relation in (await self.facts(names)).relations.values())

    async def check(
        self, sql: str, visible: Mapping[TableName, Access] | None, *, plan: bool = True
    ) -> CheckedQuery:
        if visible is not None:
            sql = self._with_function_schemas(self.normalise(as_names(sql, self.token_rules)))
            wanted = map(self._in_schema, inspect(sql, self.rules).tables)
            elsewhere = {
                t.name for t in wanted if t.schema != self.schema and not self.is_system(t)
            }
            sql = self._qualified(
                sql, {*visible, *(await self.access(elsewhere) if elsewhere else ())}
            )
        uses = inspect(sql, self.rules)  # What is guarded must be the very text that will run.
        check_functions(uses, self._built_in, self.extra_functions, self.schema)
        if self.normalise(sql) != sql or not all(table.schema for table in uses.tables):
            raise QueryError("the names in the SQL cannot be resolved")
        tables = tuple(dict.fromkeys(self._in_schema(table) for table in uses.tables))
        self._check_catalogs(uses)
        await self._vet(uses)
        if plan:
            await self.plan(await self._under_policy(sql))
        own = tuple(table for table in tables if not self.is_system(table))
        return CheckedQuery(sql, own, uses.selects_all, has_no_overloads=False)

    async def guard_statement(self, sql: str) -> str:
        """Guards a hand-written query, which must have been normalised."""
        sql = self._with_function_schemas(sql, hand_written=True)
        uses = inspect(sql, self.rules, hand_written=True)
        built_in = self._built_in | self.rules.describing_functions
        check_functions(uses, built_in, self.extra_functions, self.schema)
        await self._vet(uses)
        return await self._under_policy(sql)

    async def epoch(self) -> str | None:
        return None

    async def has_uncommitted_changes(self) -> bool:
        """Always false: MySQL commits DDL at once, and an SQLite file is read-only."""
        return False

    async def column_names(self, sql: str) -> list[str]:
        return await self.caller.columns(await self._under_policy(sql))

    @property
    def _built_in(self) -> frozenset[str]:
        return self.rules.functions | self.rules.table_functions

    async def _vet(self, uses: UsedNames) -> None:
        """Vets tables and CTEs alike, since what we take for a CTE may be a view."""
        await self.vet(uses, [self._in_schema(table) for table in uses.tables + uses.cte_uses])

    def _in_schema(self, table: Reference) -> TableName:
        return TableName(table.schema or self.schema, table.name)

    def _check_catalogs(self, uses: UsedNames) -> None:
        """Refuses system tables, except for named columns of those that describe the schema."""
        for reference in uses.tables:
            table = self._in_schema(reference)
            if self.is_system(table) and (uses.selects_all or not self.describes_schema(table)):
                raise catalog_off_limits(reference, self.rules.catalogs)
        for call in uses.calls:
            if call.name.lower().startswith("pragma_") and uses.selects_all:
                raise catalog_off_limits(call, self.rules.catalogs)

    def _with_function_schemas(self, sql: str, *, hand_written: bool = False) -> str:
        """Puts the database before each call that a pattern admits, so that no built-in is run."""
        if not (allowed := patterns(self.extra_functions)):
            return sql
        uses = inspect(sql, self.rules, hand_written=hand_written)
        edits = [
            (call.start, call.start, f"{backticked(self.schema)}.")
            for call in other_functions(uses, self._built_in | self.rules.describing_functions)
            if not call.schema and is_listed(TableName(self.schema, call.name.lower()), allowed)
        ]
        return splice(sql, edits)

    def _qualified(self, sql: str, visible: Collection[TableName]) -> str:
        """Gives each table its schema, so that no CTE around the query can capture it."""
        uses = inspect(sql, self.rules)
        self._check_catalogs(uses)
        edits = []
        for reference in uses.tables:
            wanted = self._in_schema(reference)
            table = wanted if self.is_system(wanted) else _find(wanted, visible)
            if table is None:
                spelled = {table.name.lower(): spell_name(table.name) for table in visible}
                raise unknown_table(reference, reference.name, spelled)
            text = ".".join(map(spell_name, table))
            # Letter case matters to MySQL, and the query's columns may use the name as written.
            named = f"{sql[reference.end - len(reference.name) : reference.end]}."
            if (
                table.name != reference.name
                and reference.start not in uses.aliased
                and named in sql
            ):
                text += f" AS {spell_name(reference.name)}"
            gap = " " if sql[reference.start - 1].isalnum() else ""
            edits.append((reference.start, reference.end, gap + text + _gap(sql, reference.end)))
        return splice(sql, edits)

    async def _under_policy(self, sql: str) -> str:
        if self.policy is None:
            return sql
        uses = inspect(sql, self.rules, hand_written=True)
        facts = await self.facts({table.name for table in uses.tables})
        tables = {reference: self._resolve(reference, facts) for reference in uses.tables}
        subqueries = await self._subqueries(tables.values(), facts)
        return enforce(sql, uses, tables, subqueries, self.rules)

    def _resolve(self, reference: Reference, facts: PolicyFacts) -> TableName:
        assert self.policy
        wanted = self._in_schema(reference)
        table = _find(wanted, facts.relations)
        if table is None and not self.is_system(wanted):
            raise QueryError(f"there is no table {reference} that you may read", sqlstate="42P01")
        if not (table and (self.is_system(table) or self.policy.opens(table, facts))):
            raise not_in_policy(reference.name)
        return table

    async def _subqueries(
        self, tables: Iterable[TableName], facts: PolicyFacts
    ) -> dict[TableName, PolicySubquery]:
        subqueries: dict[TableName, PolicySubquery] = {}
        if self.policy:
            for table in facts.relations.keys() & tables:
                assert self.policy
                relation = facts.relations[table]
                if self.is_system(table):
                    subquery = await self.catalog_subquery(relation, self.policy)
                elif subquery := self.policy.subquery(relation):
                    await self._try_alone(subquery)
                subqueries |= {table: subquery} if subquery else {}
        return subqueries

    async def _try_alone(self, subquery: PolicySubquery) -> None:
        """Checks a subquery by itself, where it cannot borrow a column of the caller's query."""
        try:
            await self.caller.columns(subquery_sql(subquery, self.rules))
        except (QueryError, NotPermitted) as error:
            if not error.sqlstate.startswith("42"):
                raise
            # The server's words could name a hidden column.
            raise policy_misfit(f"a row filter or mask fails with {error.sqlstate}") from error


def _gap(sql: str, position: int) -> str:
    return " " if sql[position : position + 1].isalnum() else ""


def _find(wanted: TableName, among: Collection[TableName]) -> TableName | None:
    """Returns the table of exactly this name, or else the only one that differs in letter case."""
    if wanted in among:
        return wanted
    alike = [table for table in among if str(table).lower() == str(wanted).lower()]
    return alike[0] if len(alike) == 1 else None
