"""Finds a join that equates the ids of different things."""

from collections.abc import Iterator

from nl2sql_catalog.schema import Table, TableName
from nl2sql_engine.databases.select_scope import QueryContext, SelectScope, SourceColumn
from nl2sql_engine.doubts.doubt import Doubt


def unrelated_keys(scope: SelectScope) -> Iterator[Doubt]:
    for one, other in scope.equalities():
        own, its = (_identified(place, scope.context) for place in (one, other))
        if own and its and own.isdisjoint(its):
            yield Doubt(
                f"{_name(one)} is joined to {_name(other)}, but by the declared keys one stands "
                f"for a row of {min(own).name} and the other for a row of {min(its).name}",
                "Join along the foreign keys.",
            )


def _name(place: SourceColumn) -> str:
    return f"{place[0].node.name}.{place[1]}"


def _identified(place: SourceColumn, context: QueryContext) -> set[TableName]:
    """Returns the tables whose rows a column is declared to tell apart, or to refer to."""
    assert place[0].table
    found: set[TableName] = set()
    waiting = [(place[0].table, place[1])]
    while waiting:
        table, name = waiting.pop()
        keys = [key for key in table.foreign_keys if [c.lower() for c in key.columns] == [name]]
        if any(key.inferred for key in keys):
            return set()
        if [c.lower() for c in table.primary_key] == [name] and _has_own_ids(table, context):
            found.add(table.name)
        for key in keys:
            if key.parent not in found:
                found.add(key.parent)
                parents = (each for each in context.tables if each.name == key.parent)
                waiting += [(parent, key.parent_columns[0].lower()) for parent in parents]
    return found


def _has_own_ids(table: Table, context: QueryContext) -> bool:
    """False for a table that may merely extend another, under that one's ids."""
    read = {other.name for other in context.tables}
    refers_otherwise = any(
        key.parent in read and not key.inferred and key.columns != table.primary_key
        for key in table.foreign_keys
    )
    keys = (key for other in context.tables for key in other.foreign_keys)
    return refers_otherwise or any(key.parent == table.name for key in keys)
