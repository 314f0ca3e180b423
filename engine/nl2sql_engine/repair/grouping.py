"""Fixes a GROUP BY that lacks a column."""

from sqlglot import exp

from nl2sql_engine.databases.select_scope import QueryContext, SelectScope, has_key, scopes
from nl2sql_engine.repair.fix import on_a_copy


@on_a_copy
def complete_group_by(query: exp.Expr, context: QueryContext) -> None:
    """Adds a column only where that leaves the groups as they were, or where there were none."""
    for scope in filter(lambda scope: scope.is_plain, scopes(query, context)):
        if group := scope.select.args.get("group"):
            for column in _outside_aggregates(scope):
                if _follows_from(column, group, scope):
                    group.append("expressions", column.copy())
        elif columns := ungrouped(scope):
            scope.select.set("group", exp.Group(expressions=[column.copy() for column in columns]))


def ungrouped(scope: SelectScope) -> list[exp.Column]:
    """Returns the columns that stand beside totals in a SELECT without GROUP BY."""
    lacks_groups = not scope.select.args.get("group") and _wants_groups(scope)
    return _outside_aggregates(scope) if lacks_groups else []


def _wants_groups(scope: SelectScope) -> bool:
    """Beside max(), a column asks for the row that has the maximum, which is no group."""
    calls = [call for call in scope.own(exp.AggFunc) if not call.find_ancestor(exp.Window)]
    are_totals = calls and all(isinstance(call, exp.Count | exp.Sum | exp.Avg) for call in calls)
    are_plain = all(
        item.find(exp.AggFunc) or isinstance(item.unalias(), exp.Column)
        for item in scope.select.expressions
    )
    return bool(are_totals and are_plain and not scope.select.args.get("where"))


def _follows_from(column: exp.Column, group: exp.Group, scope: SelectScope) -> bool:
    """Through a join, which the database does not see."""
    place, grouped = scope.place(column), set(filter(None, map(scope.place, group.expressions)))
    if not place or place in grouped or has_key(place[0], grouped):
        return False
    return place in (fixed := scope.fixed_by(grouped)) or has_key(place[0], fixed)


def _outside_aggregates(scope: SelectScope) -> list[exp.Column]:
    stops = exp.AggFunc | exp.Query | exp.Window | exp.Filter | exp.Anonymous
    return [
        node
        for item in scope.select.expressions
        for node in item.walk(prune=lambda node: isinstance(node, stops))
        if isinstance(node, exp.Column) and scope.place(node)
    ]
