"""What the engine asks a PostgreSQL caller's own connection."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from nl2sql_catalog.databases.postgres.catalog_sql import USER_RELATION, WITH_PROTECTED
from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.databases.postgres.source import PostgresSource
from nl2sql_catalog.errors import Nl2sqlError, QueryError, Unavailable
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_engine.caller import SHORT_QUERY_SECONDS, Caller, Rows, Scope
from nl2sql_engine.databases.allowed_functions import is_listed, names_any
from nl2sql_engine.databases.dialect import (
    LOOKUP_COLUMNS,
    LOOKUP_ROWS,
    TRIAL_ROWS,
    CheckedQuery,
)
from nl2sql_engine.databases.postgres import allowed, extensions
from nl2sql_engine.databases.postgres.catalog_reads import read_catalog
from nl2sql_engine.databases.postgres.enforcer import Enforcer
from nl2sql_engine.databases.postgres.guard import Name, UsedNames, inspect, is_system_schema
from nl2sql_engine.databases.postgres.names import (
    other_functions,
    qualify_functions,
    qualify_tables,
)
from nl2sql_engine.databases.postgres.overloads import (
    overloads_query,
    quick_overloads_query,
    resolve_overloads,
)
from nl2sql_engine.databases.postgres.readable import is_readable
from nl2sql_engine.databases.postgres.schema_changes import (
    has_fixed_snapshot,
    require_current_catalog,
)
from nl2sql_engine.databases.postgres.spelling import name_array
from nl2sql_engine.databases.postgres.syntax import insert, normalise
from nl2sql_engine.databases.postgres.tenancy import definitions_query, follows_settings
from nl2sql_engine.databases.refusals import too_costly

TRIAL_COST = 100_000  # More would hardly end within a glance.
_SHORT_TIMEOUT = (
    f"SELECT pg_catalog.set_config('statement_timeout', '{SHORT_QUERY_SECONDS}s', true)"
)
_WITH_POLICY = allowed.FUNCTIONS | allowed.DESCRIBING_FUNCTIONS
_WITHOUT_POLICY = _WITH_POLICY | allowed.MEASURING_FUNCTIONS

_EXPLAIN = "EXPLAIN (FORMAT JSON) "
# One value, since each row would cost the relay time that plain SQL then waits for.
_ACCESS = f"""{WITH_PROTECTED}
SELECT json_agg(json_build_array(n.nspname, c.relname, c.oid IN (SELECT oid FROM protected),
       CASE WHEN NOT has_table_privilege({{role}}, c.oid, 'SELECT') THEN (
           SELECT json_agg(attname) FROM pg_attribute
           WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             AND has_column_privilege({{role}}, c.oid, attnum, 'SELECT')
       ) END))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE {USER_RELATION} AND {{among}}
  AND has_schema_privilege({{role}}, n.oid, 'USAGE')
  AND has_any_column_privilege({{role}}, c.oid, 'SELECT')"""
# By grants, since pg_has_role takes a superuser for a member of every role.
# The grant that a role's creator gets makes no member.
_ROLES = """WITH RECURSIVE held(oid) AS (
    SELECT oid FROM pg_roles WHERE rolname = {role}
    UNION SELECT roleid FROM pg_auth_members m JOIN held ON member = held.oid
    WHERE NOT to_jsonb(m) @> '{{"inherit_option": false, "set_option": false}}')
SELECT rolname FROM pg_roles JOIN held USING (oid)"""
_OUTPUT_SETTINGS = """SELECT current_date, array_agg(current_setting(name)) FROM unnest(ARRAY[
    'TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'xmlbinary',
    'client_encoding', 'lc_monetary', 'lc_numeric', 'lc_time', 'default_text_search_config',
    'standard_conforming_strings', 'transform_null_equals', 'timezone_abbreviations']) name"""


@dataclass(frozen=True)
class PostgresSession:
    """The `CallerSession` of PostgreSQL."""

    caller: Caller
    scope: Scope
    extra_functions: Sequence[TableName]
    plan_cost: float
    enforcer: Enforcer | None
    catalog_login: PostgresSource | None
    """The URL's login, which tells what a caller may read if the caller could lie."""
    plans: Mapping[str, Rows]
    """The plans of SQL that has just passed `recheck`."""
    strategy: str

    async def today(self) -> Sequence[str]:
        ((today,),) = await self.caller.run(
            """SELECT pg_catalog.to_char(pg_catalog.now(), 'YYYY-MM-DD'),
                pg_catalog.current_setting('TimeZone')"""
        )
        return today

    async def roles(self) -> Collection[str]:
        return {self.scope.login, *(name for (name,) in await self._of_role(_ROLES))}

    async def output_settings(self) -> Rows:
        return (await read_catalog(self.caller, _OUTPUT_SETTINGS))[0]

    async def may_read(self, sql: str, tables: Collection[TableName]) -> bool:
        if self.caller.verified_role is None:
            return True
        return is_readable(sql, tables, await self.access({table.name for table in tables}))

    def normalise(self, sql: str) -> str:
        return normalise(sql)

    async def trial(self, sql: str, width: int, characters: int) -> Rows | None:
        # The extension cannot limit a query's time.
        if self.caller.verified_role or self.may_call_allowed_function(sql):
            return None
        sql, names = await self._under_policy(sql), [f"c{place}" for place in range(width)]
        if await self._cost(sql) > TRIAL_COST:
            return None
        cells = (f"pg_catalog.left(pg_catalog.concat({n}), {characters:d})" for n in names)
        _, rows = await self.caller.run(
            _SHORT_TIMEOUT,
            f"SELECT {', '.join(cells)} FROM ({sql}) nl2sql({', '.join(names)}) LIMIT {TRIAL_ROWS}",
        )
        return rows

    async def run_whole(self, sql: str, width: int) -> None:
        sql, names = await self._under_policy(sql), [f"c{place}" for place in range(width)]
        counts = ", ".join(f"pg_catalog.count({name})" for name in names)
        await self.caller.run(f"SELECT {counts} FROM ({sql}) nl2sql({', '.join(names)})")

    def may_call_allowed_function(self, sql: str) -> bool:
        uses, listed = inspect(sql), self.extra_functions
        calls = [TableName(call.schema or "", call.name) for call in uses.functions]
        fields = uses.row_fields | uses.value_fields
        calls += [TableName(schema, name) for schema, _ in listed for name in fields]
        return names_any(sql, listed) or any(is_listed(call, listed) for call in calls)

    async def extensions(self) -> Sequence[str]:
        (rows,) = await read_catalog(self.caller, extensions.INSTALLED)
        return sorted(extensions.FUNCTIONS.keys() & {name for (name,) in rows})

    async def tables_elsewhere(self, question: str) -> Sequence[Table]:
        """Returns none, since a query cannot read another database."""
        return ()

    async def access(self, among: Collection[str] | None = None) -> Mapping[TableName, Access]:
        ((listed,),) = await self._of_role(
            _ACCESS, among=f"c.relname = ANY({name_array(among)})" if among else "true"
        )
        rows = json.loads(listed or "[]")
        names = {(schema, name) for schema, name, *_ in rows}
        path = self.scope.search_path
        granted = {
            TableName(schema, name): Access(
                columns=frozenset(columns) if columns else None,
                protected=protected,
                on_path=schema == next((s for s in path if (s, name) in names), None),
            )
            for schema, name, protected, columns in rows
        }
        return await self.enforcer.narrow(granted, among) if self.enforcer else granted

    async def look_up(self, tables: Sequence[Table], phrases: Sequence[str]) -> list[StoredValue]:
        found = []
        subqueries = (
            await self.enforcer.subqueries([t.name for t in tables]) if self.enforcer else {}
        )
        for table in tables:
            columns = [c.name for c in table.columns if c.is_text and not c.sampled]
            if not (columns and phrases):
                continue
            subquery = subqueries.get(table.name)
            source = f"({subquery}) allowed" if subquery else identifier(*table.name)
            try:
                await self._require_current(f"TABLE {identifier(*table.name)}")
                _, rows = await self.caller.run(
                    _SHORT_TIMEOUT,
                    _lookup_query(source, columns[:LOOKUP_COLUMNS], phrases),
                )
            except Unavailable:
                raise  # Each further table would wait as long.
            except Nl2sqlError:
                continue  # A slow or locked table costs the prompt a hint, no more.
            found += [StoredValue(table.name, columns[int(place)], value) for place, value in rows]
        return found

    async def rows_follow_scope(self, tables: Sequence[TableName]) -> bool:
        rules = await self.enforcer.subqueries(tables) if self.enforcer else {}
        inner = [table for sql in rules.values() for table in inspect(sql).tables]
        roots = {*tables, *(TableName(table.schema or "", table.name) for table in inner)}
        called = {call.name for sql in rules.values() for call in inspect(sql).functions}
        (definitions,) = await read_catalog(self.caller, definitions_query(sorted(roots), called))
        ours = [("policy", "", sql, "0") for sql in rules.values()]
        return follows_settings([*definitions, *ours], self.scope.settings)

    async def check(
        self, sql: str, visible: Mapping[TableName, Access] | None, *, plan: bool = True
    ) -> CheckedQuery:
        sql = sql if visible is None else normalise(sql)
        uses = inspect(sql)
        views = allowed.SCHEMA_VIEWS_UNDER_POLICY if self.enforcer else allowed.SCHEMA_VIEWS
        insertions = qualify_tables(uses, visible, self.scope.search_path, views)
        calls = other_functions(uses, allowed.FUNCTIONS)
        admitted = await self._admitted(calls)
        sql = insert(sql, insertions + qualify_functions(calls, admitted))
        has_no_overloads = sql in self.plans or await _has_no_overloads(inspect(sql), self.caller)
        sql = sql if has_no_overloads else await self._resolve_overloads(sql, hand_written=False)
        uses = inspect(sql)  # What is guarded must be the very text that will run.
        calls = other_functions(uses, allowed.FUNCTIONS)
        if qualify_tables(uses, None, (), views) + qualify_functions(calls, admitted):
            raise QueryError("the names in the SQL cannot be resolved")
        if plan and await self._cost(await self._under_policy(sql)) > self.plan_cost:
            raise too_costly(self.plan_cost)
        tables = dict.fromkeys(TableName(table.schema or "", table.name) for table in uses.tables)
        own = tuple(table for table in tables if not is_system_schema(table.schema))
        # SQL that calls other functions must not be planned again before their owners are known.
        return CheckedQuery(sql, own, uses.selects_all, has_no_overloads and not calls)

    async def epoch(self) -> str | None:
        if self.caller.verified_role:
            return None
        (((snapshot,),),) = await self.caller.run("SELECT pg_catalog.txid_current_snapshot()")
        return str(snapshot)

    async def has_uncommitted_changes(self) -> bool:
        (((transaction,),),) = await self.caller.run("SELECT pg_catalog.txid_current_if_assigned()")
        return transaction is not None

    async def guard_statement(self, sql: str) -> str:
        """Guards a hand-written query."""
        built_in = _WITH_POLICY if self.enforcer else _WITHOUT_POLICY
        uses = inspect(sql, hand_written=True)
        calls = other_functions(uses, built_in)
        sql = insert(sql, qualify_functions(calls, await self._admitted(calls)))
        return await self._without_overloads(
            await self.enforcer.apply(sql) if self.enforcer else sql
        )

    async def column_names(self, sql: str) -> list[str]:
        """Returns a query's column names from a row of nulls, without running the query."""
        sql = await self._under_policy(sql)
        (rows,) = await self.caller.run(
            f"""SELECT pg_catalog.json_object_keys(pg_catalog.row_to_json(nl2sql.*))
            FROM (SELECT answer.* FROM (SELECT) one LEFT JOIN ({sql}) answer ON false) nl2sql"""
        )
        return [name for (name,) in rows]

    async def _admitted(self, calls: Sequence[Name]) -> Sequence[TableName]:
        """Returns the functions that these calls may have, by the settings or their extension."""
        exact = [f for f in self.extra_functions if "*" not in f.name]
        names = {
            call.name
            for call in calls
            if not any(name == call.name and call.schema in (None, s) for s, name in exact)
        }
        if not names:
            return exact
        (owners,) = await read_catalog(self.caller, extensions.owners_query(names))
        return exact + extensions.admitted(owners, self.extra_functions, self.scope.search_path)

    async def _of_role(self, query: str, **fields: str) -> Rows:
        if self.caller.verified_role is None:
            return (await read_catalog(self.caller, query.format(role="current_user", **fields)))[0]
        assert self.catalog_login
        async with self.catalog_login.open(self.scope.database) as reader:
            return await reader.read_as_text(query.format(role=literal(self.scope.role), **fields))

    async def _cost(self, sql: str) -> float:
        rows = self.plans.get(sql) or (await self.caller.run(_EXPLAIN + sql))[0]
        return float(json.loads(rows[0][0])[0]["Plan"]["Total Cost"])

    async def _under_policy(self, sql: str) -> str:
        if self.enforcer is None:
            return sql
        sql = await self._without_overloads(await self.enforcer.apply(sql))
        await self._require_current(sql)
        return sql

    async def _require_current(self, sql: str) -> None:
        if self.enforcer and await has_fixed_snapshot(self.caller):
            policy = self.enforcer.policy
            await require_current_catalog(sql, self.caller, policy, self.catalog_login)

    async def _without_overloads(self, sql: str) -> str:
        if await _has_no_overloads(inspect(sql, hand_written=True), self.caller):
            return sql
        return await self._resolve_overloads(sql, hand_written=True)

    async def _resolve_overloads(self, sql: str, *, hand_written: bool) -> str:
        uses = inspect(sql, hand_written=hand_written)
        if not (query := overloads_query(uses)):
            return sql
        (overloads,) = await read_catalog(self.caller, query)
        path, extra = self.scope.search_path, self.extra_functions
        return insert(
            sql, resolve_overloads(uses, overloads, path, extra, hand_written=hand_written)
        )


async def is_all_built_in(sql: str, caller: Caller) -> bool:
    """True if a hand-written query passes the guard, and none of its names can mean user code."""
    uses = inspect(sql, hand_written=True)
    return not other_functions(uses, _WITHOUT_POLICY) and await _has_no_overloads(uses, caller)


async def _has_no_overloads(uses: UsedNames, caller: Caller) -> bool:
    if suspicion := quick_overloads_query(uses):
        return not (await caller.run(suspicion))[0]
    return overloads_query(uses) is None


def recheck(sql: str) -> list[str]:
    """Returns queries that end in the SQL's plan, and fail first if it has gained an overload."""
    suspicion = quick_overloads_query(inspect(sql))
    stop = f"SELECT pg_catalog.current_setting('nl2sql must check again') FROM ({suspicion}) rival"
    return ([stop] if suspicion else []) + [_EXPLAIN + sql]


def _lookup_query(source: str, columns: Sequence[str], phrases: Sequence[str]) -> str:
    cells = ", ".join(
        f"({place}, head.{identifier(column)}::pg_catalog.text)"
        for place, column in enumerate(columns)
    )
    wanted = f"ARRAY[{', '.join(map(literal, phrases))}]::pg_catalog.text[]"
    return f"""SELECT DISTINCT place, value
    FROM (SELECT {", ".join(map(identifier, columns))} FROM {source}
          LIMIT {LOOKUP_ROWS}) head,
         LATERAL (VALUES {cells}) nl2sql_cell(place, value)
    WHERE pg_catalog.lower(pg_catalog.btrim(value)) OPERATOR(pg_catalog.=) ANY({wanted})
    ORDER BY 1, 2 LIMIT 20"""
