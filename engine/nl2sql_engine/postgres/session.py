"""What the engine asks a PostgreSQL caller's own connection."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nl2sql_catalog.catalog import StoredValue
from nl2sql_catalog.errors import Nl2sqlError, OverLimit
from nl2sql_catalog.postgres.catalog_sql import USER_RELATION, WITH_PROTECTED
from nl2sql_catalog.postgres.quoting import identifier, literal
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_engine.caller import Caller, Rows, Scope
from nl2sql_engine.dialect import Checked
from nl2sql_engine.postgres.guard import inspect
from nl2sql_engine.postgres.names import qualify_functions, qualify_tables
from nl2sql_engine.postgres.rivals import rivals_query, settle_rivals
from nl2sql_engine.postgres.syntax import insert, tidy
from nl2sql_engine.postgres.tenancy import definitions_query, follows_settings

LOOKUP_ROWS = 50_000
LOOKUP_COLUMNS = 30
LOOKUP_MILLISECONDS = 500

# A caller's own functions and operators could otherwise forge the answers to our questions.
_CATALOG_ONLY = "SET LOCAL search_path = pg_catalog, pg_temp"

_ACCESS = f"""{WITH_PROTECTED}
SELECT n.nspname, c.relname, (c.oid IN (SELECT oid FROM protected))::int,
       CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN (
           SELECT json_agg(attname) FROM pg_attribute
           WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             AND has_column_privilege(c.oid, attnum, 'SELECT')
       ) END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE {USER_RELATION}
  AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')"""


@dataclass(frozen=True)
class PostgresSession:
    caller: Caller
    scope: Scope
    extra_functions: Sequence[TableName]
    plan_cost: float

    async def access(self) -> Mapping[TableName, Access]:
        rows = await self._read_catalog(_ACCESS)
        names = {(schema, name) for schema, name, *_ in rows}
        path = self.scope.search_path
        return {
            TableName(schema, name): Access(
                columns=frozenset(json.loads(columns)) if columns else None,
                protected=protected == "1",
                on_path=schema == next((s for s in path if (s, name) in names), None),
            )
            for schema, name, protected, columns in rows
        }

    async def look_up(self, tables: Sequence[Table], phrases: Sequence[str]) -> list[StoredValue]:
        found = []
        for table in tables:
            columns = [c.name for c in table.columns if c.is_text and not c.sampled]
            if not (columns and phrases):
                continue
            try:
                _, rows = await self.caller.run(
                    f"SET LOCAL statement_timeout = {LOOKUP_MILLISECONDS}",
                    _lookup_query(table.name, columns[:LOOKUP_COLUMNS], phrases),
                )
            except Nl2sqlError:
                continue  # A slow or locked table costs the prompt a hint, no more.
            found += [StoredValue(table.name, columns[int(place)], value) for place, value in rows]
        return found

    async def rows_follow_scope(self, tables: Sequence[TableName]) -> bool:
        definitions = await self._read_catalog(definitions_query(tables))
        return follows_settings(definitions, self.scope.settings)

    async def check(self, sql: str, visible: Mapping[TableName, Access] | None) -> Checked:
        path = self.scope.search_path
        sql = sql if visible is None else tidy(sql)
        uses = inspect(sql)
        insertions = qualify_tables(uses, visible, path)
        insertions += qualify_functions(uses, self.extra_functions)
        if query := rivals_query(uses):
            rivals = await self._read_catalog(query)
            insertions += settle_rivals(uses, rivals, path, self.extra_functions)
        if insertions:  # What is guarded must be the very text that will run.
            return await self.check(insert(sql, insertions), None)
        tables = dict.fromkeys(TableName(table.schema or "", table.name) for table in uses.tables)
        return Checked(sql, tuple(tables), await self._plan(sql))

    async def column_names(self, sql: str) -> list[str]:
        """The join gives one row of nulls in the query's shape, without running the query."""
        (rows,) = await self.caller.run(
            f"""SELECT pg_catalog.json_object_keys(pg_catalog.row_to_json(shape.*))
            FROM (SELECT answer.* FROM (SELECT) one LEFT JOIN ({sql}) answer ON false) shape"""
        )
        return [name for (name,) in rows]

    async def _plan(self, sql: str) -> float:
        (rows,) = await self.caller.run(f"EXPLAIN (FORMAT JSON) {sql}")
        cost = float(json.loads(rows[0][0])[0]["Plan"]["Total Cost"])
        if cost > self.plan_cost:
            # The estimate itself is left out: it tells how many rows protected tables hold.
            raise OverLimit(
                f"the planner's cost for this query is above the limit of {self.plan_cost:.0f}",
                hint="Narrow the question, or raise [limits] plan_cost.",
            )
        return cost

    async def _read_catalog(self, query: str) -> Rows:
        return (await self.caller.run(_CATALOG_ONLY, query))[1]


def _lookup_query(table: TableName, columns: Sequence[str], phrases: Sequence[str]) -> str:
    cells = ", ".join(
        f"({place}, head.{identifier(column)}::pg_catalog.text)"
        for place, column in enumerate(columns)
    )
    wanted = f"ARRAY[{', '.join(map(literal, phrases))}]::pg_catalog.text[]"
    return f"""SELECT DISTINCT place, value
    FROM (SELECT {", ".join(map(identifier, columns))} FROM {identifier(*table)}
          LIMIT {LOOKUP_ROWS}) head,
         LATERAL (VALUES {cells}) cell(place, value)
    WHERE pg_catalog.lower(pg_catalog.btrim(value)) OPERATOR(pg_catalog.=) ANY({wanted})
    ORDER BY 1, 2 LIMIT 20"""
