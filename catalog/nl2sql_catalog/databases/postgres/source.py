"""Introspects and samples a PostgreSQL database as the URL's login."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

import asyncpg

from nl2sql_catalog.databases.postgres import catalog_sql
from nl2sql_catalog.databases.postgres.connect import CONNECTION_ERRORS, connect
from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.errors import Unavailable
from nl2sql_catalog.profiling.personal_data import is_personal_name
from nl2sql_catalog.profiling.profile import (
    LONGEST_VALUE,
    SAMPLE_ROWS,
    columns_to_sample,
    rows_to_sample,
    with_samples,
)
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName, digest

_KINDS: dict[str, Any] = {"v": "view", "m": "materialized view", "f": "foreign table"}

# With row_security off, a table that gained policies a moment ago fails to be sampled.
_BEGIN = """BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL row_security = off; SET LOCAL jit = off;
SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = '{seconds}s'"""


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

    async def fingerprint(self) -> str:
        (rows,) = await self._read(catalog_sql.FINGERPRINT, seconds=30)
        return f"{rows[0][0]} {self._policy_tables}"

    async def tables(self) -> list[Table]:
        relations, columns, keys, estimates = await self._read(
            catalog_sql.TABLES.format(policy_tables=self._policy_tables),
            catalog_sql.COLUMNS,
            catalog_sql.KEYS,
            catalog_sql.ROW_ESTIMATES,
            seconds=120,
        )
        names = {row["oid"]: TableName(row["schema"], row["name"]) for row in relations}
        columns_of, keys_of = _by_relation(columns), _by_relation(keys)
        rows_of = {root: rows for root, rows in estimates}  # noqa: C416
        return [
            _table(row, columns_of[row["oid"]], keys_of[row["oid"]], names, rows_of.get(row["oid"]))
            for row in relations
        ]

    async def sample(self, table: Table, values_kept: int) -> Table:
        names = columns_to_sample(table)
        if not names:
            return table
        # Reading past the longest kept value lets the check for personal data see it whole.
        wanted = ", ".join(f"left({identifier(name)}::text, {3 * LONGEST_VALUE})" for name in names)
        source = identifier(*table.name)
        if table.rows and table.rows > 2 * SAMPLE_ROWS:
            percent = 100 * SAMPLE_ROWS / table.rows
            source += f" TABLESAMPLE SYSTEM ({percent:.10f}) REPEATABLE (0)"
        try:
            (rows,) = await self._read(
                f"SELECT {wanted} FROM {source} LIMIT {rows_to_sample(names)}", seconds=5
            )
        except asyncpg.PostgresError as error:
            return replace(table, unsampled=str(error).partition("\n")[0])
        return with_samples(table, names, rows, values_kept)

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


def _table(
    relation: asyncpg.Record,
    columns: Sequence[asyncpg.Record],
    keys: Sequence[asyncpg.Record],
    names: Mapping[int, TableName],
    rows: int | None,
) -> Table:
    versions = [relation["revision"], *(column["revision"] for column in columns)]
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
        rows=None if relation["protected"] else rows,
        revision=digest(versions),
    )
