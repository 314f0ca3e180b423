"""Introspects and samples a PostgreSQL database as the URL's login."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import asyncpg

from nl2sql_catalog.databases.postgres import catalog_sql
from nl2sql_catalog.databases.postgres.connect import CONNECTION_ERRORS, connect
from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.errors import Unavailable
from nl2sql_catalog.profiling.personal_data import is_personal_name
from nl2sql_catalog.profiling.profile import Cells, Sample, by_column
from nl2sql_catalog.profiling.sampling import SampleFailed, with_sample
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName, ViewText, digest

_KINDS: dict[str, Any] = {"v": "view", "m": "materialized view", "f": "foreign table"}

# With row_security off, a table that gained policies a moment ago fails to be sampled.
_BEGIN = """BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL row_security = off; SET LOCAL jit = off;
SET LOCAL DateStyle = ISO; SET LOCAL lock_timeout = '500ms';
SET LOCAL statement_timeout = '{seconds}s'"""


@dataclass(frozen=True)
class PostgresSource:
    """A PostgreSQL server whose databases can be indexed."""

    url: PostgresUrl
    policy_tables: frozenset[str] = frozenset()
    """Bare names, in lower case, of the tables that some policy protects."""

    @asynccontextmanager
    async def open(self, database: str) -> AsyncIterator[PostgresReader]:
        """Opens a new connection. None is kept, since an idle one would block DROP DATABASE."""
        connection = await connect(replace(self.url, database=database))
        try:
            yield PostgresReader(connection, self.policy_tables)
        except CONNECTION_ERRORS as error:
            raise Unavailable(
                f'cannot read the catalog of "{database}": {error}',
                hint="Try again; `nl2sql doctor` checks the connection.",
            ) from error
        finally:
            connection.terminate()


class PostgresReader:
    """One connection that reads a PostgreSQL database's schema and samples its tables."""

    def __init__(
        self, connection: asyncpg.Connection[asyncpg.Record], policy_tables: frozenset[str]
    ) -> None:
        self._policy_tables = f"ARRAY[{', '.join(map(literal, sorted(policy_tables)))}]"
        self._connection = connection
        self._with_checks: set[TableName] = set()

    async def fingerprint(self) -> str:
        (rows,) = await self._read(catalog_sql.FINGERPRINT, seconds=30)
        return f"{rows[0][0]} {self._policy_tables}"

    async def tables(self) -> list[Table]:
        relations, columns, keys, unique_keys, counts = await self._read(
            catalog_sql.TABLES.format(policy_tables=self._policy_tables),
            catalog_sql.COLUMNS,
            catalog_sql.KEYS,
            catalog_sql.UNIQUE_KEYS,
            catalog_sql.ROWS_AND_WRITES,
            seconds=120,
        )
        names = {row["oid"]: TableName(row["schema"], row["name"]) for row in relations}
        self._with_checks = {names[row["oid"]] for row in relations if row["has_checks"]}
        columns_of, keys_of, unique_of = map(_by_relation, (columns, keys, unique_keys))
        counts_of = {row["root"]: row for row in counts}
        tables = []
        for relation in relations:
            oid = relation["oid"]
            table = _table(relation, columns_of[oid], keys_of[oid], names)
            unique = dict.fromkeys(tuple(key["columns"]) for key in unique_of[oid])
            table = replace(table, unique_keys=tuple(unique))
            if (own := counts_of.get(oid)) and not table.protected:
                table = replace(table, rows=own["rows"], is_idle=own["is_idle"])
            tables.append(table)
        return tables

    async def sample(self, table: Table, values_kept: int) -> Table:
        try:
            if table.kind in ("view", "materialized view"):
                ((sql,),) = await self._read_about(table, catalog_sql.DEFINITION)
                table = replace(table, definition=ViewText(sql or "", "postgres"))
            elif table.name in self._with_checks:
                checks = (check for (check,) in await self._read_about(table, catalog_sql.CHECKS))
                table = replace(table, checks=(*table.checks, *filter(None, checks)))
        except asyncpg.PostgresError as error:
            return replace(table, unsampled=_first_line(error))
        return await with_sample(table, self._read_sample, values_kept)

    async def _read_sample(
        self, table: Table, columns: Sequence[Column], *, rows: int, characters: int
    ) -> Sample:
        wanted = ", ".join(f"left({_as_text(column)}, {characters})" for column in columns)
        source = identifier(*table.name)
        if is_spread := bool(table.rows and table.rows > rows):
            source += f" TABLESAMPLE SYSTEM ({100 * rows / (table.rows or 1):.10f}) REPEATABLE (0)"
        try:
            (found,) = await self._read(f"SELECT {wanted} FROM {source} LIMIT {rows}", seconds=5)
        except asyncpg.PostgresError as error:
            raise SampleFailed(_first_line(error)) from error
        if not is_spread:
            return Sample(by_column(columns, found), is_whole=len(found) < rows)
        more = await self._statistics(table, [c.name for c in columns if not c.nesting], characters)
        return Sample(by_column(columns, found), is_whole=False, reaches_end=True, more=more)

    async def _statistics(self, table: Table, columns: Sequence[str], characters: int) -> Cells:
        """Returns the values that ANALYZE kept, whose sample is larger than ours."""
        listed = f"ARRAY[{', '.join(map(literal, columns))}]::name[]"
        found: dict[str, list[str]] = {}
        with suppress(asyncpg.PostgresError):
            for name, values in await self._read_about(table, catalog_sql.STATISTICS, listed):
                column = table.column(name)
                # These are written otherwise there than in a sample.
                if column and not re.match(r"bool|character\(", column.base_type or column.type):
                    found[name] = [value[:characters] for value in values]
        return found

    async def _read_about(
        self, table: Table, query: str, columns: str = ""
    ) -> list[asyncpg.Record]:
        schema, name = map(literal, table.name)
        (rows,) = await self._read(
            query.format(schema=schema, name=name, columns=columns), seconds=5
        )
        return rows

    async def read_as_text(self, query: str) -> list[list[str | None]]:
        (rows,) = await self._read(query, seconds=30)
        return as_text(rows)

    async def _read(self, *queries: str, seconds: int) -> list[list[asyncpg.Record]]:
        await self._connection.execute(_BEGIN.format(seconds=seconds))
        try:
            return [await self._connection.fetch(query) for query in queries]
        finally:
            await self._connection.execute("ROLLBACK")


def as_text(rows: Iterable[asyncpg.Record]) -> list[list[str | None]]:
    return [[None if value is None else str(value) for value in row] for row in rows]


def _by_relation(rows: Iterable[asyncpg.Record]) -> Mapping[int, list[asyncpg.Record]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["relation"]].append(row)
    return grouped


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _as_text(column: Column) -> str:
    name = identifier(column.name)
    if column.nesting and not column.is_text and column.type not in ("json", "jsonb"):
        return f"CASE WHEN NOT {catalog_sql.HAS_OWN_JSON_CAST} THEN to_jsonb({name})::text END"
    return f"{name}::text"


def _table(
    relation: asyncpg.Record,
    columns: Sequence[asyncpg.Record],
    keys: Sequence[asyncpg.Record],
    names: Mapping[int, TableName],
) -> Table:
    versions = [relation["revision"], *((c["revision"], c["checks"]) for c in columns)]
    return Table(
        name=names[relation["oid"]],
        columns=tuple(
            Column(
                name=column["name"],
                type=column["type"],
                is_text=column["is_text"],
                comment=column["comment"],
                labels=tuple(column["labels"] or ()),
                personal=is_personal_name(relation["name"], column["name"]),
                readable=bool(column["readable"]),
                base_type=column["base_type"],
                nesting=column["nesting"],
            )
            for column in columns
        ),
        kind=_KINDS.get(relation["kind"], "table"),
        comment=relation["comment"],
        primary_key=next((tuple(key["columns"]) for key in keys if key["is_primary"]), ()),
        foreign_keys=tuple(
            ForeignKey(tuple(key["columns"]), names[key["parent"]], tuple(key["parent_columns"]))
            for key in keys
            if key["parent"] in names
        ),
        protected=relation["protected"],
        revision=digest(versions),
        partition_key=tuple(relation["partition_key"]),
        inherits=names.get(relation["parent"]),
        checks=tuple(
            f"{check}, where VALUE is {column['name']}"
            for column in columns
            for check in column["checks"] or ()
        ),
    )
