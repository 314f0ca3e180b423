"""Repairs of joins: one that is missing, and one on columns that are not there."""

from collections.abc import Sequence
from itertools import pairwise, permutations

from sqlglot import exp

from nl2sql_catalog.schema import ForeignKey, Table
from nl2sql_catalog.words import fold, stems
from nl2sql_engine.repair.names import is_implicit
from nl2sql_engine.repair.select_scope import (
    RepairContext,
    SelectScope,
    Source,
    keys_between,
    on_a_copy,
    scopes,
)

Route = tuple[Source, Sequence[Table]]
"""A source of the query, and the tables to join to it in turn."""


@on_a_copy
def join_by_keys(query: exp.Expr, context: RepairContext) -> None:
    """A join on a column that does not exist, or on ids of different things, follows the key."""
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
    if not route or _repeats(scope, route[1][:-1]):
        return None
    # A key such as created_by is one relationship of several, and an undeclared one may be meant.
    return (
        route
        if not context.is_valid or all(map(_is_named_for_parent, _keys_along(route)))
        else None
    )


def _tables_along(route: Route) -> list[tuple[Table, Table]]:
    assert route[0].table
    return list(pairwise([route[0].table, *route[1]]))


def _keys_along(route: Route) -> list[ForeignKey]:
    steps = (pair for step in _tables_along(route) for pair in permutations(step))
    return [key for one, other in steps for key in one.foreign_keys if key.parent == other.name]


def _is_named_for_parent(key: ForeignKey) -> bool:
    has_its_name = set(stems(key.parent.name)) <= set(stems(key.columns[0]))
    return not key.inferred and (
        has_its_name or key.columns[0].lower() == key.parent_columns[0].lower()
    )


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
def add_missing_joins(query: exp.Expr, context: RepairContext) -> None:
    """Joins the table of a column that the query uses but does not read, by the only route."""
    while _add_one_join(query, context):
        pass  # Each new table changes which of the other columns are still unknown.


def _add_one_join(query: exp.Expr, context: RepairContext) -> bool:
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
    if not all(isinstance(side, exp.Column) for side in sides):
        return False
    if any(scope.is_unresolved(side) for side in sides):
        return True
    one, other = (_identifies(scope, side) for side in sides)
    return bool(one and other and one.isdisjoint(other)) or _misses_key(scope, sides)


def _misses_key(scope: SelectScope, sides: Sequence[exp.Expr]) -> bool:
    """One side refers to the other's table, but to another of its columns."""
    for child, parent in permutations(filter(None, map(scope.place, sides)), 2):
        assert child[0].table and parent[0].table
        targets = [
            key.parent_columns[0].lower()
            for key in child[0].table.foreign_keys
            if key.parent == parent[0].table.name and not key.inferred
            if [name.lower() for name in key.columns] == [child[1]]
        ]
        if targets and parent[1] not in targets and child[0].table is not parent[0].table:
            return [name.lower() for name in parent[0].table.primary_key] == [parent[1]]
    return False


def bring_in(scope: SelectScope, table: Table) -> Source | None:
    """The query's one source of that table, which is joined if one key leads straight to it."""
    present = [
        source for source in scope.sources if source.table and source.table.name == table.name
    ]
    if present or scope.select.is_star or any(join.side for join in scope.joins):
        return present[0] if len(present) == 1 else None
    route = _only_route(scope.sources, table, scope.context, 1)
    is_safe = route and not (_repeats(scope, route[1]) or _would_multiply(scope, route))
    return _join_keeping_names(scope, route) if route and is_safe else None


def _join_keeping_names(scope: SelectScope, route: Route) -> Source:
    for column in scope.columns():
        if not column.table and len(holders := scope.holders(column.name)) == 1:
            column.set("table", holders[0].qualifier)
    return _join_along(scope, route)


def _identifies(scope: SelectScope, node: exp.Expr) -> set[object]:
    """Returns the tables whose rows this column is declared to tell apart, or to refer to."""
    if not ((place := scope.place(node)) and (table := place[0].table)):
        return set()
    found: set[object] = set()
    waiting = [(table, place[1])]
    while waiting:
        table, name = waiting.pop()
        keys = [k for k in table.foreign_keys if [c.lower() for c in k.columns] == [name]]
        if any(key.inferred for key in keys):
            return set()
        is_own_key = [c.lower() for c in table.primary_key] == [name] and _is_referred_to(
            table, scope.context
        )
        found |= {table.name} if is_own_key else set()
        for key in keys:
            if key.parent not in found:
                found.add(key.parent)
                waiting += [
                    (t, key.parent_columns[0].lower())
                    for t in scope.context.tables
                    if t.name == key.parent
                ]
    return found


def _is_referred_to(table: Table, context: RepairContext) -> bool:
    return any(key.parent == table.name for other in context.tables for key in other.foreign_keys)


def _repeats(scope: SelectScope, tables: Sequence[Table]) -> bool:
    taken = {source.alias for source in scope.in_reach}
    taken |= {source.table.name.name.lower() for source in scope.sources if source.table}
    return any(table.name.name.lower() in taken for table in tables)


def _routes(
    sources: Sequence[Source], target: Table, context: RepairContext, steps: int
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
    sources: Sequence[Source], target: Table, context: RepairContext, steps: int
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


def _condition(one: Source, other: Source, context: RepairContext) -> exp.Expr:
    assert one.table and other.table
    tests = (
        exp.column(context.identifier(own), one.qualifier).eq(
            exp.column(context.identifier(its), other.qualifier)
        )
        for own, its in keys_between(one.table, other.table)[0]
    )
    return exp.and_(*tests)
