"""Introspects and samples a MySQL or MariaDB database as the URL's login."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from nl2sql_catalog.databases.mysql.connect import Connection, connect, with_timeout
from nl2sql_catalog.databases.quoting import backticked
from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.errors import CannotConnect, Nl2sqlError, QueryError
from nl2sql_catalog.profiling.personal_data import is_personal_name
from nl2sql_catalog.profiling.profile import Sample, by_column
from nl2sql_catalog.profiling.sampling import SampleFailed, with_sample
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName, ViewText, digest
from nl2sql_catalog.words import has_name

# Any other engine may show rows that are kept elsewhere.
OWN_ROWS = "coalesce(lower(engine) IN ('innodb', 'myisam', 'aria', 'memory', 'rocksdb'), 0)"

_HERE = "WHERE table_schema = database()"
_TABLES = f"""SELECT table_name, table_type = 'VIEW', {OWN_ROWS}, table_comment, create_time
FROM information_schema.tables {_HERE} AND table_type NOT IN ('SEQUENCE', 'TEMPORARY')"""
_COLUMNS = f"""SELECT table_name, column_name, column_type, column_comment, privileges
FROM information_schema.columns {_HERE} ORDER BY table_name, ordinal_position"""
_KEYS = f"""SELECT table_name, constraint_name, column_name,
referenced_table_schema, referenced_table_name, referenced_column_name
FROM information_schema.key_column_usage {_HERE}
ORDER BY table_name, constraint_name, ordinal_position"""
_ROWS_AND_WRITES = f"""SELECT table_name, table_rows, update_time IS NULL
FROM information_schema.tables {_HERE}"""
_VIEWS = f"SELECT table_name, view_definition FROM information_schema.views {_HERE}"
_PARTITIONS = f"""SELECT DISTINCT table_name, partition_expression
FROM information_schema.partitions {_HERE} AND partition_expression IS NOT NULL"""
_MARIADB_CHECKS = """SELECT table_name, check_clause FROM information_schema.check_constraints
WHERE constraint_schema = database() AND check_clause NOT LIKE 'json_valid(%' ORDER BY 2"""
_MYSQL_CHECKS = f"""SELECT table_name, check_clause FROM information_schema.check_constraints
JOIN information_schema.table_constraints USING (constraint_schema, constraint_name) {_HERE}
AND constraint_type = 'CHECK' AND enforced = 'YES' ORDER BY 2"""
_ESCAPED_TEXT = re.compile(r"_\w+\\'(.*?)\\'")  # As MySQL stores a CHECK: _utf8mb4\'paid\'.
_TEXT = re.compile("(var)?char|(tiny|medium|long)?text").match
_LABEL = re.compile("'((?:[^']|'')*)'")

Row = Sequence[Any]


@dataclass(frozen=True)
class MysqlSource:
    """A MySQL or MariaDB server whose databases can be indexed."""

    url: ServerUrl
    policy_tables: frozenset[str] = frozenset()

    @asynccontextmanager
    async def open(self, database: str) -> AsyncIterator["MysqlReader"]:
        url = replace(self.url, database=database)
        async with connect(url, seconds=120, lock_seconds=1) as connection:
            yield MysqlReader(connection, self.policy_tables)


@dataclass(frozen=True)
class MysqlReader:
    """One connection that reads a MySQL database's schema and samples its tables."""

    connection: Connection
    policy_tables: frozenset[str]

    async def fingerprint(self) -> str:
        """Hashes the whole schema, since these servers keep no version number of it."""
        return digest([await self._definitions(), sorted(self.policy_tables)])

    async def tables(self) -> list[Table]:
        relations, columns, keys = await self._definitions()
        columns_of, keys_of = _by_table(columns), _by_table(keys)
        schema = self.connection.url.database
        known = {TableName(schema, name) for name, *_ in relations if columns_of[name]}
        tables = []
        for name, is_view, has_own_rows, comment, created in relations:
            protected = not has_own_rows or name.lower() in self.policy_tables
            table = Table(
                TableName(schema, name),
                tuple(_column(name, *column) for column in columns_of[name]),
                kind="view" if is_view else "table" if has_own_rows else "foreign table",
                comment="" if is_view else comment,
                primary_key=tuple(key[1] for key in keys_of[name] if key[0] == "PRIMARY"),
                foreign_keys=tuple(k for k in _foreign_keys(keys_of[name]) if k.parent in known),
                protected=protected,
                revision=digest([created, columns_of[name]]),
                unique_keys=_unique_keys(keys_of[name]),
            )
            tables += [table] if table.name in known else []
        return await self._with_details(tables)

    async def sample(self, table: Table, values_kept: int) -> Table:
        return await with_sample(table, self._read_sample, values_kept)

    async def _read_sample(
        self, table: Table, columns: Sequence[Column], *, rows: int, characters: int
    ) -> Sample:
        cells = (f"left(CAST({backticked(c.name)} AS char), {characters})" for c in columns)
        query = f"SELECT {', '.join(cells)} FROM {backticked(*table.name)}"
        first = await self._fetch_sample(f"{query} LIMIT {rows}")
        has_readable_key = all(c.readable for c in table.columns if c.name in table.primary_key)
        if len(first) < rows or not (table.primary_key and has_readable_key):
            return Sample(by_column(columns, first), is_whole=len(first) < rows)
        backwards = ", ".join(f"{backticked(name)} DESC" for name in table.primary_key)
        last = await self._fetch_sample(f"{query} ORDER BY {backwards} LIMIT {rows // 2}")
        more = by_column(columns, last)
        return Sample(by_column(columns, first), is_whole=False, reaches_end=True, more=more)

    async def _fetch_sample(self, query: str) -> list[Row]:
        try:
            return await self.connection.fetch(with_timeout(query, self.connection.is_mariadb, 5))
        except CannotConnect:
            raise
        except Nl2sqlError as error:
            raise SampleFailed(error.message) from error

    async def _with_details(self, tables: Sequence[Table]) -> list[Table]:
        """Adds what the fingerprint leaves out, since each new question has to wait for that."""
        check_query = _MARIADB_CHECKS if self.connection.is_mariadb else _MYSQL_CHECKS
        counts, views, partitions, checks = [
            await self._detail(query)
            for query in (_ROWS_AND_WRITES, _VIEWS, _PARTITIONS, check_query)
        ]
        detailed = []
        for table in tables:
            name = table.name.name
            parted_by = " ".join(expression for (expression,) in partitions[name])
            table = replace(
                table,
                definition=next((ViewText(sql, "mysql") for (sql,) in views[name] if sql), None),
                partition_key=tuple(c.name for c in table.columns if has_name(parted_by, c.name)),
                checks=tuple(_ESCAPED_TEXT.sub(r"'\1'", check) for (check,) in checks[name]),
            )
            if counts[name] and not table.protected:
                rows, is_idle = counts[name][0]
                table = replace(table, rows=rows, is_idle=bool(is_idle))
            detailed.append(table)
        return detailed

    async def _detail(self, query: str) -> dict[str, list[Row]]:
        try:
            return _by_table(await self.connection.fetch(query))
        except QueryError:  # Older servers have no table of CHECKs.
            return _by_table([])

    async def _definitions(self) -> list[list[Row]]:
        relations, *others = [await self.connection.fetch(q) for q in (_TABLES, _COLUMNS, _KEYS)]
        return [sorted(relations, key=lambda row: row[0]), *others]


def _by_table(rows: Sequence[Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = defaultdict(list)
    for table, *details in rows:
        grouped[table].append(details)
    return grouped


def _column(table: str, name: str, type: str, comment: str, privileges: str) -> Column:
    is_enum = type.startswith(("enum(", "set("))
    return Column(
        name,
        type.partition("(")[0] if is_enum else type,
        is_text=bool(_TEXT(type)),
        comment=comment,
        labels=tuple(label.replace("''", "'") for label in _LABEL.findall(type) if is_enum),
        personal=is_personal_name(table, name),
        readable="select" in privileges,
        nesting="json" if type == "json" else "",
    )


def _unique_keys(keys: Sequence[Row]) -> tuple[tuple[str, ...], ...]:
    columns = defaultdict(list)
    for constraint, column, _, parent, _ in keys:
        if constraint != "PRIMARY" and not parent:
            columns[constraint].append(column)
    return tuple(map(tuple, columns.values()))


def _foreign_keys(keys: Sequence[Row]) -> list[ForeignKey]:
    pairs = defaultdict(list)
    for constraint, column, schema, parent, parent_column in keys:
        if parent:
            pairs[constraint, TableName(schema, parent)].append((column, parent_column))
    return [
        ForeignKey(tuple(own for own, _ in both), parent, tuple(its for _, its in both))
        for (_, parent), both in pairs.items()
    ]
