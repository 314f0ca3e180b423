"""Picks one table to stand for its equals in other schemas, and for its inheritance children."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from nl2sql_catalog.index.catalog import Catalog
from nl2sql_catalog.index.copies import is_named_as_copy
from nl2sql_catalog.schema import Access, TableName
from nl2sql_catalog.words import has_name


@dataclass(frozen=True)
class DistinctTables:
    """The visible tables that are worth showing."""

    equals: Mapping[TableName, list[str]]
    """Each such table, with the other schemas that have one of the same name and columns."""
    shadowed: frozenset[TableName]
    """Those of them whose name finds another table on the caller's search path."""
    depends_on_question: bool


def distinct_tables(
    catalog: Catalog, access: Mapping[TableName, Access], question: str
) -> DistinctTables:
    by_name = defaultdict(list)
    for name in access:
        if name in catalog.tables and not _folds_into_parent(name, catalog, access):
            by_name[name.name].append(name)
    rivals = {name.schema for names in by_name.values() if len(names) > 1 for name in names}
    named = {schema for schema in rivals if has_name(question, schema)}
    equals: dict[TableName, list[str]] = {}
    shadowed = set()
    for names in by_name.values():
        names.sort(key=lambda name: (not access[name].on_path, is_named_as_copy(name), name))
        first_with: dict[tuple[str, ...], TableName] = {}
        for name in names:
            columns = _visible_columns(name, catalog, access) if len(names) > 1 else ()
            first = first_with.setdefault(columns, name)
            if first != name and name.schema not in named:
                equals[first].append(name.schema)
                continue
            equals[name] = []
            if name != names[0] and access[names[0]].on_path and name.schema not in named:
                shadowed.add(name)
    return DistinctTables(equals, frozenset(shadowed), bool(named))


def _visible_columns(
    name: TableName, catalog: Catalog, access: Mapping[TableName, Access]
) -> tuple[str, ...]:
    return tuple(
        sorted(c.name for c in catalog.tables[name].columns if access[name].allows(c.name))
    )


def _folds_into_parent(
    name: TableName, catalog: Catalog, access: Mapping[TableName, Access]
) -> bool:
    """True for an inheritance child that adds no column to a parent which the caller may read."""
    parent = catalog.tables[name].inherits
    if parent is None or parent not in access or parent not in catalog.tables:
        return False
    return _visible_columns(name, catalog, access) == _visible_columns(parent, catalog, access)
