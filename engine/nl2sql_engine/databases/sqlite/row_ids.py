"""Refuses `rowid` where a policy's subquery would give NULL for it."""

from collections.abc import Collection, Mapping

from sqlglot import exp

from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.databases.parsing import readings

ROW_IDS = frozenset(["rowid", "oid", "_rowid_"])


def refuse_row_ids(
    sql: str, columns: Mapping[str, Collection[str]], protected: Collection[str]
) -> None:
    """Raises if a row id may be that of a protected table. All names given are in lower case."""
    query, _ = next(readings(sql, "sqlite"), (None, False))
    if query is None:
        raise _not_available("rowid", min(protected))
    tables = list(query.find_all(exp.Table))
    for column in query.find_all(exp.Column):
        name, qualifier = column.name.lower(), column.table.lower()
        if name not in ROW_IDS:
            continue
        beside = (t.name.lower() for t in tables if t.parent_select is column.parent_select)
        if not qualifier and any(name in columns.get(table, ()) for table in beside):
            continue
        named = [table for table in tables if qualifier == table.alias_or_name.lower()]
        for table in named or tables:
            own = table.name.lower()
            if own in protected and name not in columns[own]:
                raise _not_available(name, table.name)


def _not_available(name: str, table: str) -> NotPermitted:
    return NotPermitted(
        f"{name} is not available in a query of {table} under a policy",
        hint="Use the table's primary key.",
    )
