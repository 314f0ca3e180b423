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
    ctes = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for column in query.find_all(exp.Column):
        if (name := column.name.lower()) in ROW_IDS:
            meant = _tables_meant(column, ctes, columns) or protected
            if lacking := [t for t in meant if t in protected and name not in columns[t]]:
                raise _not_available(name, min(lacking))


def _tables_meant(
    column: exp.Column, ctes: Collection[str], columns: Mapping[str, Collection[str]]
) -> list[str]:
    """Returns the table of the column's own SELECT that it surely means, or none."""
    select = column.parent_select
    clauses = [select.args.get("from_"), *select.args.get("joins", ())] if select else []
    sources = [clause.this for clause in clauses if clause]
    tables = {
        source.alias_or_name.lower(): source.name.lower()
        for source in sources
        if isinstance(source, exp.Table) and source.name.lower() in columns.keys() - ctes
    }
    if column.table:
        return [table for alias, table in tables.items() if alias == column.table.lower()]
    if len(sources) == 1:
        return list(tables.values())
    return [table for table in tables.values() if column.name.lower() in columns[table]]


def _not_available(name: str, table: str) -> NotPermitted:
    return NotPermitted(
        f"{name} is not available in a query of {table} under a policy",
        hint="Use the table's primary key.",
    )
