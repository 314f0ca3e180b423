"""Repairs of aggregates: a column that GROUP BY lacks, and rows that a join multiplies."""

from sqlglot import exp

from nl2sql_catalog.errors import QueryError
from nl2sql_engine.repair.scope import Known, Place, Scope, Source, scopes


def complete_group_by(query: exp.Expr, known: Known) -> None:
    """Adds a column only where that leaves the groups as they were, or where there were none."""
    for scope in filter(lambda scope: scope.is_plain, scopes(query, known)):
        select = scope.select
        loose = [c for item in select.expressions for c in _outside_aggregates(item, scope)]
        calls = [call for call in scope.own(exp.AggFunc) if not call.find_ancestor(exp.Window)]
        group = select.args.get("group")
        if group is None:
            # Beside max(), a column asks for the row that has the maximum, which is no group.
            totals = [call for call in calls if isinstance(call, exp.Count | exp.Sum | exp.Avg)]
            is_plain = all(
                item.find(exp.AggFunc) or isinstance(item.unalias(), exp.Column)
                for item in select.expressions
            )
            if (
                loose
                and totals
                and len(totals) == len(calls)
                and is_plain
                and not select.args.get("where")
            ):
                select.set("group", exp.Group(expressions=[column.copy() for column in loose]))
        elif known.dialect != "sqlite" and all(
            isinstance(e, exp.Column) for e in group.expressions
        ):
            for column in loose:
                grouped = set(filter(None, map(scope.place, group.expressions)))
                place = scope.place(column)
                if place and place not in grouped and not _has_key(place[0], grouped):
                    fixed = _fixed_by(scope, grouped)
                    if place in fixed or _has_key(place[0], fixed):
                        group.append("expressions", column.copy())


def count_distinct_rows(query: exp.Expr, known: Known) -> None:
    """A count of a table's key, beside a count or sum of its children, is of distinct keys."""
    for scope in filter(lambda scope: scope.is_plain, scopes(query, known)):
        for call, source in _multiplied(scope):
            place = scope.place(call.this)
            if isinstance(call, exp.Count) and place and _has_key(source, {place}):
                call.set("this", exp.Distinct(expressions=[call.this]))


def refuse_multiplied(query: exp.Expr, known: Known) -> None:
    for scope in filter(lambda scope: scope.is_plain, scopes(query, known)):
        for call, source in _multiplied(scope):
            raise QueryError(
                f"a join repeats the rows of {source.node.name}, so {call.sql(known.dialect)} "
                "would count each several times",
                hint="Aggregate each table in a subquery of its own, or filter with EXISTS.",
                sqlstate="42803",
            )


def _multiplied(scope: Scope) -> list[tuple[exp.Expr, Source]]:
    """The sums and counts of one table's columns whose rows the joins repeat within a group."""
    totals = []
    for call in scope.own(exp.Sum, exp.Count):
        places = [scope.place(column) for column in call.find_all(exp.Column)]
        sources = {place[0] for place in places if place}
        if (
            len(sources) == 1
            and all(places)
            and not (call.find(exp.Distinct) or call.find_ancestor(exp.Window))
        ):
            totals.append((call, sources.pop()))
    group = scope.select.args.get("group")
    grouped = set(filter(None, map(scope.place, group.expressions if group else ())))
    # Counting a parent's column usually counts its children, unless those are counted too.
    beside_others = len({source for _, source in totals}) > 1
    by_parent = {source for source, name in _fixed_by(scope, grouped) if _tells_apart(source, name)}
    return [
        (call, source)
        for call, source in totals
        if beside_others or isinstance(call, exp.Sum) or _counts_parents(scope, call, by_parent)
        if _is_repeated(scope, source, grouped)
    ]


def _counts_parents(scope: Scope, call: exp.Expr, by_parent: set[Source]) -> bool:
    place = scope.place(call.this)
    return bool(place and _has_key(place[0], {place}) and place[0] not in by_parent)


def _tells_apart(source: Source, name: str) -> bool:
    column = source.column(name)
    is_unique = bool(column and column.profile and column.profile.is_unique)
    return is_unique or _has_key(source, {(source, name)}) or name.endswith(("name", "title"))


def _is_repeated(scope: Scope, source: Source, grouped: set[Place]) -> bool:
    """Whether, given one of its rows and a group, some declared child can still have many rows."""
    pairs = [*scope.equalities(), *((b, a) for a, b in scope.equalities())]
    constants = {
        place
        for test in scope.own(exp.EQ)
        if isinstance(test.expression, exp.Literal) and (place := scope.place(test.this))
    }
    single = {source}
    for _ in scope.sources:
        fixed = grouped | constants | {other for (own, _), other in pairs if own in single}
        single |= {other for other in scope.sources if _has_key(other, fixed)}
    return any(
        own[0] in single and other[0] not in single and _may_repeat(other, own)
        for own, other in pairs
    )


def _may_repeat(child: Place, parent: Place) -> bool:
    table, column = child[0].table, child[0].column(child[1])
    assert table and parent[0].table
    is_key = any(
        key.parent == parent[0].table.name and child[1] in map(str.lower, key.columns)
        for key in table.foreign_keys
    )
    # A table that was read whole shows whether a parent ever has two.
    return is_key and not (
        table.is_whole and column and column.profile and column.profile.is_unique
    )


def _fixed_by(scope: Scope, grouped: set[Place]) -> set[Place]:
    return {equal for place in grouped for equal in scope.equals(place)}


def _has_key(source: Source, places: set[Place]) -> bool:
    key = source.table.primary_key if source.table else ()
    return bool(key) and all((source, name.lower()) in places for name in key)


def _outside_aggregates(item: exp.Expr, scope: Scope) -> list[exp.Column]:
    stops = exp.AggFunc | exp.Query | exp.Window | exp.Filter | exp.Anonymous
    nodes = item.walk(prune=lambda node: isinstance(node, stops))
    return [node for node in nodes if isinstance(node, exp.Column) and scope.place(node)]
