"""Fixes of joins: one that is missing, and one on columns that are not there."""

from collections.abc import Sequence
from itertools import pairwise

from sqlglot import exp

from nl2sql_catalog.schema import Table
from nl2sql_catalog.words import fold, stems
from nl2sql_engine.databases.select_scope import (
    QueryContext,
    SelectScope,
    Source,
    keys_between,
    scopes,
)
from nl2sql_engine.repair.fix import on_a_copy
from nl2sql_engine.repair.names import is_implicit

Route = tuple[Source, Sequence[Table]]
"""A source of the query, and the tables to join to it in turn."""


@on_a_copy
def join_by_keys(query: exp.Expr, context: QueryContext) -> None:
    """A join on a column that does not exist follows the key."""
    for select in [s for s in query.find_all(exp.Select) for _ in s.args.get("joins") or ()]:
        scope = SelectScope(select, context)
        for place, (join, source) in enumerate(zip(scope.joins, scope.sources[1:], strict=True), 1):
            test = join.args.get("on")
            is_wrong = scope.is_plain and isinstance(test, exp.EQ) and _is_wrong(scope, test)
            if is_wrong and (route := _meant_route(scope, join, scope.sources[:place], source)):
                last = _join_along(scope, (route[0], route[1][:-1]), before=join)
                join.set("on", _condition(last, source, context))
                break  # Its sources have changed.


def _meant_route(
    scope: SelectScope, join: exp.Join, earlier: list[Source], end: Source
) -> Route | None:
    assert end.table
    written = {column.table.lower() for column in join.args["on"].find_all(exp.Column)}
    meant, context = [source for source in earlier if source.alias in written], scope.context
    route = _only_route(meant, end.table, context, 1) or _only_route(earlier, end.table, context, 1)
    route = route or (None if join.side else _only_route(meant, end.table, context, 2))
    return route if route and not _repeats(scope, route[1][:-1]) else None


def _tables_along(route: Route) -> list[tuple[Table, Table]]:
    assert route[0].table
    return list(pairwise([route[0].table, *route[1]]))


def _would_multiply(scope: SelectScope, route: Route) -> bool:
    """A join to children changes an aggregate that is not over them."""
    to_children = any(
        key.parent == one.name for one, other in _tables_along(route) for key in other.foreign_keys
    )
    calls = scope.own(exp.AggFunc)
    return to_children and not all(
        any(map(scope.is_unresolved, c.find_all(exp.Column))) for c in calls
    )


@on_a_copy
def add_missing_joins(query: exp.Expr, context: QueryContext) -> None:
    """Joins the table of a column that the query uses but does not read, by the only route."""
    while _add_one_join(query, context):
        pass  # Each new table changes which of the other columns are still unknown.


def _add_one_join(query: exp.Expr, context: QueryContext) -> bool:
    for scope in filter(lambda scope: scope.is_plain, scopes(query, context)):
        for column in scope.columns():
            if not scope.is_unresolved(column):
                continue
            if (route := _route_to(scope, column)) and not _would_multiply(scope, route):
                column.set("table", _join_keeping_names(scope, route).qualifier)
                return True
    return False


def _route_to(scope: SelectScope, column: exp.Column) -> Route | None:
    is_text = column.this.quoted and not column.table
    if is_text or is_implicit(column) or any(join.side for join in scope.joins):
        return None
    if scope.select.is_star or column.find_ancestor(exp.Join, exp.Select) is not scope.select:
        return None
    holders = [t for t in scope.context.tables if Source(column, t).column(column.name)]
    named = [table for table in holders if table.name.name.lower() == column.table.lower()]
    if named or not scope.holders(column.name):
        for steps in (1, 2):
            near = [
                table
                for table in named or holders
                if _routes(scope.sources, table, scope.context, steps)
            ]
            if near:
                route = (
                    _only_route(scope.sources, near[0], scope.context, steps)
                    if len(near) == 1
                    else None
                )
                is_meant = named or _is_spoken_of(near[0], column, scope)
                return route if route and is_meant and not _repeats(scope, route[1]) else None
    return None


def _is_spoken_of(table: Table, column: exp.Column, scope: SelectScope) -> bool:
    """Otherwise a customer's birth date would be taken from the employee who looks after them."""
    present = {word for s in scope.sources if s.table for word in stems(s.table.name.name)}
    said = stems(f"{scope.context.question} {column.name}")
    if (set(stems(table.name.name)) - present).intersection(said):
        return True
    own = Source(column, table).column(column.name)
    assert own and column.parent
    found = (value.value for value in scope.context.values if value[:2] == (table.name, own.name))
    stored = {fold(value) for value in (*own.values, *own.labels, *found)}
    texts = (text for text in column.parent.iter_expressions() if text.is_string)
    return isinstance(column.parent, exp.Predicate) and any(fold(t.name) in stored for t in texts)


def _is_wrong(scope: SelectScope, test: exp.EQ) -> bool:
    sides = [test.this, test.expression]
    are_columns = all(isinstance(side, exp.Column) for side in sides)
    return are_columns and any(scope.is_unresolved(side) for side in sides)


def _join_keeping_names(scope: SelectScope, route: Route) -> Source:
    for column in scope.columns():
        if not column.table and len(holders := scope.holders(column.name)) == 1:
            column.set("table", holders[0].qualifier)
    return _join_along(scope, route)


def _repeats(scope: SelectScope, tables: Sequence[Table]) -> bool:
    taken = {source.alias for source in scope.in_reach}
    taken |= {source.table.name.name.lower() for source in scope.sources if source.table}
    return any(table.name.name.lower() in taken for table in tables)


def _routes(
    sources: Sequence[Source], target: Table, context: QueryContext, steps: int
) -> list[Route]:
    """Returns one route for each way, so two keys between the same tables count twice."""
    routes: list[Route] = []
    for source in sources:
        assert source.table
        if steps == 1:
            routes += [(source, [target]) for _ in keys_between(source.table, target)]
            continue
        for middle in context.tables:
            # Two children of one parent have nothing to do with each other.
            is_shared_parent = all(
                any(key.parent == middle.name for key in end.foreign_keys)
                for end in (source.table, target)
            )
            if middle.name not in (source.table.name, target.name) and not is_shared_parent:
                ways = len(keys_between(source.table, middle)) * len(keys_between(middle, target))
                routes += [(source, [middle, target])] * ways
    return routes


def _only_route(
    sources: Sequence[Source], target: Table, context: QueryContext, steps: int
) -> Route | None:
    routes = _routes(sources, target, context, steps)
    return routes[0] if len(routes) == 1 else None


def _join_along(scope: SelectScope, route: Route, before: exp.Join | None = None) -> Source:
    last, context = route[0], scope.context
    for table in route[1]:
        name, schema = context.identifier(table.name.name), context.identifier(table.name.schema)
        source = Source(exp.Table(this=name, db=schema), table)
        joins = scope.joins
        place = next((n for n, join in enumerate(joins) if join is before), len(joins))
        joins.insert(place, exp.Join(this=source.node, on=_condition(last, source, context)))
        scope.select.set("joins", joins)
        last = source
    return last


def _condition(one: Source, other: Source, context: QueryContext) -> exp.Expr:
    assert one.table and other.table
    tests = (
        exp.column(context.identifier(own), one.qualifier).eq(
            exp.column(context.identifier(its), other.qualifier)
        )
        for own, its in keys_between(one.table, other.table)[0]
    )
    return exp.and_(*tests)
