"""Builds LargeSchemaEval: many small databases as one, with tables named `<database>_<table>`."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from itertools import groupby
from pathlib import Path

import sqlglot
from sqlglot import exp

from nl2sql_catalog.databases.quoting import backticked


def merge(sources: Iterable[Path], target: Path, *, keys: bool) -> None:
    """Copies the databases into one. Without `keys`, no primary or foreign key is declared."""
    draft = target.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with closing(
        sqlite3.connect(draft.absolute().as_uri(), uri=True, isolation_level=None)
    ) as merged:
        merged.execute("PRAGMA synchronous = off")
        for source in sources:
            merged.execute("ATTACH ? AS source", [f"{source.absolute().as_uri()}?mode=ro"])
            for (table,) in merged.execute(
                "SELECT name FROM source.sqlite_master "
                "WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            ).fetchall():
                name = backticked(f"{source.stem}_{table}")
                merged.execute(
                    f"CREATE TABLE {name} ({_definition(merged, source.stem, table, keys)})"
                )
                merged.execute(f"INSERT INTO {name} SELECT * FROM source.{backticked(table)}")
            merged.execute("DETACH source")
    draft.rename(target)


def remap(sql: str, database: str) -> str:
    """Renames the tables in a query. A column that has a table's name keeps it."""
    tree = sqlglot.parse_one(sql, "sqlite")
    for table in tree.find_all(exp.Table):
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
        table.set("this", exp.to_identifier(f"{database}_{table.name}", quoted=True))
    return tree.sql("sqlite")


def _definition(merged: sqlite3.Connection, prefix: str, table: str, keys: bool) -> str:
    columns = merged.execute(
        "SELECT name, type, pk FROM pragma_table_info(?, 'source')", [table]
    ).fetchall()
    parts = [f"{backticked(name)} {type}" for name, type, _ in columns]
    if not keys:
        return ", ".join(parts)
    if primary := [name for name, _, place in sorted(columns, key=lambda c: c[2]) if place]:
        parts.append(f"PRIMARY KEY ({_listed(primary)})")
    declared = merged.execute(
        "SELECT id, `table`, `from`, `to` FROM pragma_foreign_key_list(?, 'source')", [table]
    )
    for (_, parent), group in groupby(declared, lambda row: row[:2]):
        own, its = zip(*(row[2:] for row in group), strict=True)
        target = backticked(f"{prefix}_{parent}") + (f" ({_listed(its)})" if all(its) else "")
        parts.append(f"FOREIGN KEY ({_listed(own)}) REFERENCES {target}")
    return ", ".join(parts)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(backticked, names))
