"""Introspects and samples an SQLite file."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from nl2sql_catalog.databases.quoting import backticked, sqlite_literal
from nl2sql_catalog.databases.sqlite.file import SCHEMA, Row, SqliteFile
from nl2sql_catalog.errors import Cancelled, QueryError
from nl2sql_catalog.profiling.personal_data import is_personal_name
from nl2sql_catalog.profiling.profile import (
    LONGEST_VALUE,
    columns_to_sample,
    rows_to_sample,
    with_samples,
)
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName, digest

SECONDS = 30
# Shadow tables hold the insides of virtual ones.
RELATIONS = f"""SELECT m.name, l.type, m.sql FROM {SCHEMA}.sqlite_master m
JOIN pragma_table_list l ON l.name = m.name AND l.schema = '{SCHEMA}'
WHERE m.type IN ('table', 'view') AND l.type <> 'shadow' AND m.name NOT LIKE 'sqlite!_%' ESCAPE '!'
ORDER BY m.name"""
_KINDS = {"table": "table", "view": "view", "virtual": "foreign table"}
_TEXT = re.compile("char|clob|text|string|^$", re.IGNORECASE).search


def columns_query(table: str) -> str:
    return f"""SELECT name, type, pk FROM pragma_table_xinfo({sqlite_literal(table)})
    WHERE hidden <> 1 ORDER BY cid"""


@dataclass(frozen=True)
class SqliteSource:
    """An SQLite file that can be indexed."""

    path: Path
    policy_tables: frozenset[str] = frozenset()

    @asynccontextmanager
    async def open(self, database: str) -> AsyncIterator["SqliteReader"]:
        file = SqliteFile(self.path, lock_seconds=2)
        async with aclosing(file):
            yield SqliteReader(file, self.policy_tables)


@dataclass(frozen=True)
class SqliteReader:
    """One connection that reads an SQLite file's schema and samples its tables."""

    file: SqliteFile
    policy_tables: frozenset[str] = frozenset()

    async def fingerprint(self) -> str:
        schema = await self.file.fetch(f"SELECT sql FROM {SCHEMA}.sqlite_master", SECONDS)
        return digest([self._identity(), schema, sorted(self.policy_tables)])

    async def tables(self) -> list[Table]:
        tables = {}
        for name, kind, definition in await self.file.fetch(RELATIONS, SECONDS):
            try:
                columns = await self.file.fetch(columns_query(name), SECONDS)
            except QueryError:
                continue  # A view of a dropped table, or a virtual table of an unknown module.
            key = sorted((place, column) for column, _, place in columns if place)
            tables[name.lower()] = Table(
                TableName(SCHEMA, name),
                tuple(
                    Column(column, type, bool(_TEXT(type)), personal=is_personal_name(name, column))
                    for column, type, _ in columns
                ),
                kind=_KINDS[kind],  # type: ignore[arg-type]
                primary_key=tuple(column for _, column in key),
                protected=kind != "table" or name.lower() in self.policy_tables,
                revision=digest([self._identity(), definition]),
            )
        return [await self._with_keys(table, tables) for table in tables.values()]

    async def sample(self, table: Table, values_kept: int) -> Table:
        names = columns_to_sample(table)
        if not names:
            return table
        wanted = ", ".join(
            f"CASE WHEN typeof({name}) <> 'blob' THEN substr({name}, 1, {3 * LONGEST_VALUE}) END"
            for name in map(backticked, names)
        )
        query = f"SELECT {wanted} FROM {backticked(*table.name)} LIMIT {rows_to_sample(names)}"
        try:
            return with_samples(table, names, await self.file.fetch(query, 5), values_kept)
        except (QueryError, Cancelled) as error:
            return replace(table, unsampled=error.message)

    def _identity(self) -> tuple[str, int]:
        """Identifies the file, so that another file's samples cannot pass for this one's."""
        return str(self.file.path), self.file.inode

    async def _with_keys(self, table: Table, tables: Mapping[str, Table]) -> Table:
        rows = await self.file.fetch(
            f"""SELECT id, `table`, `from`, `to` FROM
            pragma_foreign_key_list({sqlite_literal(table.name.name)}) ORDER BY id DESC, seq""",
            SECONDS,
        )
        keys = (
            _foreign_key(table, tables[parent.lower()], list(parts))
            for (_, parent), parts in groupby(rows, lambda row: row[:2])
            if parent.lower() in tables
        )
        return replace(table, foreign_keys=tuple(dict.fromkeys(filter(None, keys))))


def _foreign_key(table: Table, parent: Table, parts: list[Row]) -> ForeignKey | None:
    """Resolves a declared key, which SQLite has never checked and keeps as it was typed."""
    own, its = ({c.name.lower(): c.name for c in side.columns} for side in (table, parent))
    targets = [part[3] for part in parts if part[3]] or parent.primary_key
    if len(targets) != len(parts) or not all(target.lower() in its for target in targets):
        return None
    return ForeignKey(
        tuple(own[part[2].lower()] for part in parts),
        parent.name,
        tuple(its[target.lower()] for target in targets),
    )
