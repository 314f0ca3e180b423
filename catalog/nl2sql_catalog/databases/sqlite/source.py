"""Introspects and samples an SQLite file."""

import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from nl2sql_catalog.databases.quoting import backticked, sqlite_literal
from nl2sql_catalog.databases.sqlite.file import SCHEMA, Row, SqliteFile
from nl2sql_catalog.errors import Cancelled, QueryError
from nl2sql_catalog.profiling.personal_data import is_personal_name
from nl2sql_catalog.profiling.profile import Sample, by_column
from nl2sql_catalog.profiling.sampling import SampleFailed, with_sample
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName, ViewText, digest

SECONDS = 30
MOST_ROWS_COUNTED = 100_000
# Shadow tables hold the insides of virtual ones.
RELATIONS = f"""SELECT m.name, l.type, m.sql FROM {SCHEMA}.sqlite_master m
JOIN pragma_table_list l ON l.name = m.name AND l.schema = '{SCHEMA}'
WHERE m.type IN ('table', 'view') AND l.type <> 'shadow' AND m.name NOT LIKE 'sqlite!_%' ESCAPE '!'
ORDER BY m.name"""
_KINDS = {"table": "table", "view": "view", "virtual": "foreign table"}
_TEXT = re.compile("char|clob|text|string|^$", re.IGNORECASE).search
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|--[^\n]*|/\*.*?\*/|\w+|\s+|.""", re.DOTALL)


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
                tuple(_column(name, column, type) for column, type, _ in columns),
                kind=_KINDS[kind],  # type: ignore[arg-type]
                primary_key=tuple(column for _, column in key),
                protected=kind != "table" or name.lower() in self.policy_tables,
                revision=digest([self._identity(), definition]),
                unique_keys=await self._unique_keys(name),
                checks=tuple(_checks(definition)) if kind == "table" else (),
                definition=ViewText(definition, "sqlite") if kind == "view" else None,
            )
        return [await self._with_keys(table, tables) for table in tables.values()]

    async def sample(self, table: Table, values_kept: int) -> Table:
        try:
            table = await with_sample(table, self._read_sample, values_kept)
            if table.sample_reaches_end and not table.is_whole:
                head = f"SELECT 1 FROM {backticked(*table.name)} LIMIT {MOST_ROWS_COUNTED}"
                ((rows,),) = await self._fetch_sample(f"SELECT count(*) FROM ({head})")
                return replace(table, rows=rows if rows < MOST_ROWS_COUNTED else None)
        except SampleFailed as failure:
            return replace(table, unsampled=str(failure))
        return table

    async def _read_sample(
        self, table: Table, columns: Sequence[Column], *, rows: int, characters: int
    ) -> Sample:
        wanted = ", ".join(
            f"CASE WHEN typeof({name}) <> 'blob' THEN substr({name}, 1, {characters}) END"
            for name in (backticked(column.name) for column in columns)
        )
        query = f"SELECT {wanted} FROM {backticked(*table.name)}"
        first = await self._fetch_sample(f"{query} LIMIT {rows}")
        if len(first) < rows:
            return Sample(by_column(columns, first), is_whole=True)
        backwards = ", ".join(f"{backticked(name)} DESC" for name in table.primary_key or ["rowid"])
        last = await self._fetch_sample(f"{query} ORDER BY {backwards} LIMIT {rows // 2}")
        more = by_column(columns, last)
        return Sample(by_column(columns, first), is_whole=False, reaches_end=True, more=more)

    async def _fetch_sample(self, query: str) -> list[Row]:
        try:
            return await self.file.fetch(query, 5)
        except (QueryError, Cancelled) as error:
            raise SampleFailed(error.message) from error

    async def _unique_keys(self, table: str) -> tuple[tuple[str, ...], ...]:
        rows = await self.file.fetch(
            f"""SELECT l.name, i.name FROM pragma_index_list({sqlite_literal(table)}) l,
            pragma_index_info(l.name) i WHERE `unique` AND NOT partial AND origin <> 'pk'
            ORDER BY l.name, seqno""",
            SECONDS,
        )
        keys = (tuple(row[1] for row in own) for _, own in groupby(rows, lambda row: row[0]))
        return tuple(key for key in keys if all(key))  # An expression has no name.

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


def _column(table: str, name: str, type: str) -> Column:
    return Column(
        name,
        type,
        is_text=bool(_TEXT(type)),
        personal=is_personal_name(table, name),
        nesting="json" if type.lower() in ("json", "jsonb") else "",
    )


def _checks(definition: str) -> Iterator[str]:
    """Yields the condition of each CHECK. SQLite keeps them only in the table's own text."""
    tokens = (token for token in _TOKEN.findall(definition) if token[:2] not in ("--", "/*"))
    for word in tokens:
        if word.lower() == "check":
            condition, depth = "", 0
            for token in tokens:
                condition += token
                depth += {"(": 1, ")": -1}.get(token, 0)
                if token == ")" and depth == 0:
                    break
            yield condition.strip()[1:-1]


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
