"""The PostgreSQL statements that create an empty likeness of a file's tables."""

from collections.abc import Mapping
from itertools import groupby

from nl2sql_catalog.databases.postgres.quoting import identifier
from nl2sql_catalog.databases.quoting import sqlite_literal
from nl2sql_catalog.databases.sqlite.source import SECONDS, SqliteReader
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_proxy.protocols.sqlite.pg_types import TEXT, declared_kind


async def definitions(reader: SqliteReader, visible: Mapping[TableName, Access]) -> list[str]:
    """Keys and indexes stand alone, so that one on a hidden column fails by itself."""
    tables = [table for table in await reader.tables() if table.name in visible]
    statements = []
    for table in tables:
        name = identifier(table.name.name)
        kinds = {
            identifier(column.name): (declared_kind(column.type) or TEXT).name
            for column in table.columns
            if visible[table.name].allows(column.name)
        }
        if table.kind == "view":
            cells = ", ".join(f"NULL::{kind} AS {column}" for column, kind in kinds.items())
            statements.append(f"CREATE VIEW {name} AS SELECT {cells}")
        else:
            columns = ", ".join(f"{column} {kind}" for column, kind in kinds.items())
            statements += [f"CREATE TABLE {name} ({columns})", *await _constraints(reader, table)]
    return statements + [
        f"ALTER TABLE {identifier(table.name.name)} ADD FOREIGN KEY ({_listed(key.columns)}) "
        f"REFERENCES {identifier(key.parent.name)} ({_listed(key.parent_columns)})"
        for table in tables
        for key in table.foreign_keys
    ]


async def _constraints(reader: SqliteReader, table: Table) -> list[str]:
    name, quoted = identifier(table.name.name), sqlite_literal(table.name.name)
    required = await reader.file.fetch(
        f"SELECT name FROM pragma_table_info({quoted}) WHERE `notnull`", SECONDS
    )
    indexes = await reader.file.fetch(
        f"""SELECT l.name, l.`unique`, i.name FROM pragma_index_list({quoted}) l,
        pragma_index_info(l.name) i WHERE l.origin <> 'pk' AND NOT l.partial ORDER BY 1, seqno""",
        SECONDS,
    )
    statements = [f"ALTER TABLE {name} ALTER {identifier(c)} SET NOT NULL" for (c,) in required]
    if table.primary_key:
        statements.append(f"ALTER TABLE {name} ADD PRIMARY KEY ({_listed(table.primary_key)})")
    for (index, is_unique), parts in groupby(indexes, lambda row: row[:2]):
        columns = _listed(tuple(part[2] or "" for part in parts))
        kind = "UNIQUE INDEX" if is_unique else "INDEX"
        statements.append(f"CREATE {kind} {identifier(index)} ON {name} ({columns})")
    return statements


def _listed(columns: tuple[str, ...]) -> str:
    return ", ".join(map(identifier, columns))
