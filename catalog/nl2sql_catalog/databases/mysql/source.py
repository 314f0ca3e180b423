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
from nl2sql_catalog.errors import CannotConnect, Nl2sqlError
from nl2sql_catalog.profiling.personal_data import is_personal_name
from nl2sql_catalog.profiling.profile import (
    LONGEST_VALUE,
    columns_to_sample,
    rows_to_sample,
    with_samples,
)
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName, digest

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
_ROWS = f"SELECT table_name, table_rows FROM information_schema.tables {_HERE}"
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
        rows_of = {name: rows for name, rows in await self.connection.fetch(_ROWS)}  # noqa: C416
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
                rows=None if protected else rows_of.get(name),
                revision=digest([created, columns_of[name]]),
            )
            tables += [table] if table.name in known else []
        return tables

    async def sample(self, table: Table, values_kept: int) -> Table:
        names = columns_to_sample(table)
        if not names:
            return table
        wanted = ", ".join(
            f"left(CAST({backticked(name)} AS char), {3 * LONGEST_VALUE})" for name in names
        )
        query = f"SELECT {wanted} FROM {backticked(*table.name)} LIMIT {rows_to_sample(names)}"
        try:
            rows = await self.connection.fetch(with_timeout(query, self.connection.is_mariadb, 5))
        except CannotConnect:
            raise
        except Nl2sqlError as error:
            return replace(table, unsampled=error.message)
        return with_samples(table, names, rows, values_kept)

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
    )


def _foreign_keys(keys: Sequence[Row]) -> list[ForeignKey]:
    pairs = defaultdict(list)
    for constraint, column, schema, parent, parent_column in keys:
        if parent:
            pairs[constraint, TableName(schema, parent)].append((column, parent_column))
    return [
        ForeignKey(tuple(own for own, _ in both), parent, tuple(its for _, its in both))
        for (_, parent), both in pairs.items()
    ]
