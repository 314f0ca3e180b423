"""Finds the columns of a table that a query puts conditions on."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from nl2sql_engine.databases.select_scope import QueryContext, SelectScope, Source

_USES = (exp.Select, exp.AggFunc, exp.Predicate, exp.Where, exp.Having, exp.If, exp.Case)


def is_tested(column: exp.Expr) -> bool:
    """False for a column that is only selected, totalled, sorted by, or joined on."""
    use = column.find_ancestor(*_USES)
    if isinstance(use, exp.EQ) and all(isinstance(s, exp.Column) for s in use.unnest_operands()):
        return False
    if isinstance(use, exp.If | exp.Case):
        return bool(use.this) and any(node is column for node in use.this.walk())
    return isinstance(use, exp.Predicate | exp.Where | exp.Having)


def is_tested_or_totalled(column: exp.Expr) -> bool:
    use = column.find_ancestor(exp.Select, exp.AggFunc, exp.Coalesce)
    return is_tested(column) or isinstance(use, exp.AggFunc | exp.Coalesce)


def is_tested_or_grouped(column: exp.Expr) -> bool:
    select = column.parent_select
    is_plain = column.find_ancestor(exp.Select, exp.AggFunc) is select
    return is_tested(column) or bool(is_plain and select and select.args.get("group"))


def tested_columns(
    table: exp.Table, context: QueryContext, counts: Callable[[exp.Expr], bool] = is_tested
) -> set[str]:
    """Returns the names, in lower case, of the columns that have a use which `counts`.

    That use may also stand in a query around the table's own, which selects the column.
    """
    found, passed_on = set(), set()
    for column in filter(counts, table.root().find_all(exp.Column)):
        sources = _possible_sources(column, context)
        if any(source.node is table for source in sources):
            found.add(column.name.lower())
        elif not sources or any(source.table is None for source in sources):
            passed_on.add(column.name.lower())
    return found | set(_selected_as(table, passed_on))


def _possible_sources(column: exp.Column, context: QueryContext) -> list[Source]:
    """Returns the sources that may have a column, of the innermost SELECT that has any."""
    reach = SelectScope(select, context).in_reach if (select := column.parent_select) else []
    named = (source for source in reach if column.table.lower() in ("", source.alias))
    holders = [source for source in named if source.table is None or source.column(column.name)]
    return [s for s in holders if s.node.parent_select is holders[0].node.parent_select]


def _selected_as(table: exp.Table, names: set[str]) -> Iterator[str]:
    """Yields the columns that the table's SELECT hands on under one of these names."""
    select = table.parent_select
    for item in select.selects if select else ():
        if item.is_star:
            yield from names
        elif item.alias_or_name.lower() in names:
            yield from (column.name.lower() for column in item.find_all(exp.Column))
