"""Finds the columns of a table that a query puts conditions on."""

from collections.abc import Iterator

from sqlglot import exp

from nl2sql_engine.databases.select_scope import QueryContext, SelectScope

_TESTS = (exp.Predicate, exp.Where, exp.Having, exp.If, exp.AggFunc, exp.Coalesce)


def tested_columns(
    table: exp.Table, context: QueryContext, *, or_grouped: bool = False
) -> set[str]:
    """Returns the names of those that are tested or counted, in lower case.

    A test may also stand in a query around the table's own, which selects the column.
    """
    found, passed_on = set(), set()
    for column in table.root().find_all(exp.Column):
        if not (select := column.parent_select):
            continue
        reach = SelectScope(select, context).in_reach
        holders = [s for s in reach if s.table is None or s.column(column.name)]
        named = [s for s in holders if column.table.lower() in ("", s.alias)][
            : 1 if column.table else None
        ]
        if is_tested(column, or_grouped=or_grouped):
            if any(source.node is table for source in named):
                found.add(column.name.lower())
            elif not named or any(source.table is None for source in named):
                passed_on.add(column.name.lower())
    return found | set(_selected_as(table, passed_on))


def is_tested(column: exp.Expr, *, or_grouped: bool = False) -> bool:
    """False for a column that is only selected, sorted by, or joined on."""
    parent = column.parent
    if isinstance(parent, exp.EQ) and all(
        isinstance(s, exp.Column) for s in parent.unnest_operands()
    ):
        return False
    if isinstance(column.find_ancestor(exp.Select, *_TESTS), _TESTS):
        return True
    if isinstance(parent, exp.Case):
        return True
    select = column.parent_select
    return or_grouped and bool(select and select.args.get("group"))


def _selected_as(table: exp.Table, names: set[str]) -> Iterator[str]:
    """Yields the columns that the table's SELECT hands on under one of these names."""
    select = table.parent_select
    for item in select.selects if select else ():
        if item.is_star:
            yield from names
        elif item.alias_or_name.lower() in names:
            yield from (column.name.lower() for column in item.find_all(exp.Column))
