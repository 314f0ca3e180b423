"""Finds a sum or count whose rows a join repeats, and repairs or refuses it."""

import re

from sqlglot import exp

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.words import split_words, stem, stems
from nl2sql_engine.databases.parsing import conjuncts
from nl2sql_engine.repair.select_scope import (
    RepairContext,
    SelectScope,
    Source,
    SourceColumn,
    has_key,
    on_a_copy,
    scopes,
)

_COUNTED = re.compile(
    r"\b(?:how many|number of|count(?: of| the)?) (\w+)(?: (?!does|this|ids|names)(\w{3,}s)\b)?"
)


@on_a_copy
def count_distinct_rows(query: exp.Expr, context: RepairContext) -> None:
    for scope in filter(lambda scope: scope.is_plain, scopes(query, context)):
        for call, source in _multiplied(scope):
            if _counts_key(call, scope) and not _asks_for_repeats(context.question, source):
                call.set("this", exp.Distinct(expressions=[call.this]))


def _asks_for_repeats(question: str, source: Source) -> bool:
    """A count of track sales is no count of tracks."""
    return any(
        first == "times"
        or (second and not first.endswith("s") and stem(first) in stems(source.node.name))
        for first, second in _COUNTED.findall(question.lower())
    )


def refuse_multiplied(query: exp.Expr, context: RepairContext) -> None:
    for scope in filter(lambda scope: scope.is_plain, scopes(query, context)):
        for call, source in _multiplied(scope):
            raise QueryError(
                f"a join repeats the rows of {source.node.name}, so {call.sql(context.dialect)} "
                "would count each several times",
                hint="Aggregate each table in a subquery of its own, or filter with EXISTS. "
                "If each repeat should count, use count(*) or multiply by the number of repeats.",
                sqlstate="42803",
            )


def _multiplied(scope: SelectScope) -> list[tuple[exp.Expr, Source]]:
    calls = scope.own(exp.Sum, exp.Count)
    calls += [call for call in scope.own(exp.Anonymous) if call.name.lower() == "total"]
    totals = [(call, source) for call in calls if (source := _measured(call, scope))]
    group = scope.select.args.get("group")
    grouped = set(filter(None, map(scope.place, group.expressions if group else ())))
    beside_others = len({source for _, source in totals}) > 1
    optional = [s for s, join in zip(scope.sources[1:], scope.joins, strict=True) if join.side]
    one_a_group = {source for source, name in scope.fixed_by(grouped) if _tells_apart(source, name)}

    def is_of_own_rows(call: exp.Expr, source: Source) -> bool:
        """Counting a parent's column is also a common way to count its children."""
        if not isinstance(call, exp.Count):
            return True
        is_subject = source is scope.sources[0] and source not in one_a_group
        if is_subject and _counts_key(call, scope):
            return True
        is_looked_up = source in optional and not _may_have_many(scope, source)
        return beside_others and not is_looked_up

    return [
        (call, source)
        for call, source in totals
        if is_of_own_rows(call, source) and _is_repeated(scope, source, grouped)
    ]


def _measured(call: exp.Expr, scope: SelectScope) -> Source | None:
    """The one table whose values it adds up. A price for one unit is meant to be repeated."""
    columns = [
        column
        for column in call.find_all(exp.Column)
        if not isinstance(column.find_ancestor(exp.Predicate, exp.AggFunc), exp.Predicate)
    ]
    places = [scope.place(column) for column in columns]
    sources = {place[0] for place in places if place}
    is_per_unit = any("unit" in split_words(column.name) for column in columns)
    is_exempt = is_per_unit or call.find(exp.Distinct) or call.find_ancestor(exp.Window)
    return sources.pop() if len(sources) == 1 and all(places) and not is_exempt else None


def _counts_key(call: exp.Expr, scope: SelectScope) -> bool:
    place = scope.place(call.this) if isinstance(call, exp.Count) else None
    return bool(place and has_key(place[0], {place}))


def _tells_apart(source: Source, name: str) -> bool:
    column = source.column(name)
    is_unique = bool(column and column.profile and column.profile.is_unique)
    return is_unique or has_key(source, {(source, name)}) or name.endswith(("name", "title"))


def _pairs(scope: SelectScope) -> list[tuple[SourceColumn, SourceColumn]]:
    return [*scope.equalities(), *((other, one) for one, other in scope.equalities())]


def _may_have_many(scope: SelectScope, source: Source) -> bool:
    """Whether it is the child in some join."""
    return any(own[0] is source and _may_repeat(own, other) for own, other in _pairs(scope))


def _is_repeated(scope: SelectScope, source: Source, grouped: set[SourceColumn]) -> bool:
    """Whether, given one of its rows and a group, some child can still have many rows."""
    pairs, where = _pairs(scope), scope.select.args.get("where")
    constants = {
        place
        for test in scope.own(exp.EQ)
        if isinstance(test.expression, exp.Literal) and (place := scope.place(test.this))
    }
    absent = [
        place
        for test in (conjuncts(where.this) if where else ())
        if isinstance(test, exp.Is)
        and test.expression == exp.null()
        and not test.args.get("negate")
        if (place := scope.place(test.this))
        if has_key(place[0], {place}) or place in dict(pairs)
    ]
    single = {source, *(place[0] for place in absent)}
    for _ in scope.sources:
        fixed = grouped | constants | {other for (own, _), other in pairs if own in single}
        single |= {other for other in scope.sources if has_key(other, fixed)}
    return any(
        own[0] in single and other[0] not in single and _may_repeat(other, own)
        for own, other in pairs
    )


def _may_repeat(child: SourceColumn, parent: SourceColumn) -> bool:
    table, column = child[0].table, child[0].column(child[1])
    assert table and parent[0].table
    is_key = any(
        key.parent == parent[0].table.name and child[1] in map(str.lower, key.columns)
        for key in table.foreign_keys
    )
    # A table that was read whole shows whether a parent ever has two.
    is_single = table.is_whole and column and column.profile and column.profile.is_unique
    return is_key and not is_single
