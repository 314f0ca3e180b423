"""Finds fan-out: a sum, average or count over rows that a join repeats.

Keys rule most joins out. For the rest the data is asked, and where it cannot be, keys decide.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_catalog.words import stems
from nl2sql_engine.databases.select_scope import SelectScope, Source
from nl2sql_engine.doubts.cardinality import (
    inner_query,
    is_likely_repeated,
    is_singled_out,
    multipliers,
)
from nl2sql_engine.doubts.doubt import Doubt, Probes, quote
from nl2sql_engine.doubts.repeat_probe import repeat_probe, total_within

MOST_SOURCES = 16
_ADVICE = (
    "If each row should count once, complete the join's condition, filter with EXISTS, "
    "or aggregate each table in a subquery of its own."
)


@dataclass(frozen=True)
class _Repeats:
    """The means to tell whether one source's rows are repeated."""

    name: str
    probe: str
    is_likely: bool


@dataclass(frozen=True)
class _FanOut:
    """A suspicion that holds if the rows of all these sources are repeated."""

    call: str
    sources: Sequence[_Repeats]
    needs_several_rows: bool
    """True for a count, since one that repeats a group's only row is counting its children."""

    async def examine(self, probes: Probes) -> Doubt | None:
        findings = []
        for source in self.sources:
            if (rows := await probes.rows(source.probe)) is None:
                if not source.is_likely:
                    return None
                findings.append(f"by the keys, a join can repeat the rows of {source.name}")
                continue
            ((most, members),) = rows
            if not most or (self.needs_several_rows and members == "1"):
                return None
            findings.append(f"a join repeats rows of {source.name} up to {most} times")
        effect = f"and {self.call} takes in every repeat"
        lasting = f"a join repeats rows of {self.sources[0].name}, {effect}"
        return Doubt(f"{findings[0]}, {effect}", _ADVICE, lasting_text=lasting)


def repeated_rows(scope: SelectScope) -> Iterator[_FanOut]:
    calls = [(call, _measured(call, scope)) for call in _totals(scope)]
    for call, measured in calls:
        if len(measured) == 1 and (inner := total_within(scope, measured[0], call)):
            yield from repeated_rows(inner)
    if not 1 < len(scope.sources) <= MOST_SOURCES:
        return
    repeatable = {s for s in scope.sources if calls and _has_rows(s) and multipliers(scope, s)}
    has_one_subject = len({source for _, sources in calls for source in sources}) == 1

    def suspect(call: exp.Expr, sources: Sequence[Source], *, several: bool) -> Iterator[_FanOut]:
        if sources and repeatable.issuperset(sources):
            repeats = [_repeats(scope, source, call, several=several) for source in sources]
            yield _FanOut(quote(call, scope.context.dialect), repeats, several)

    for call, measured in calls:
        is_count = isinstance(call, exp.Count)
        yield from suspect(call, measured, several=is_count and has_one_subject)
        if is_count or not measured:
            # If every source is repeated, what is counted are the rows of no table.
            yield from suspect(call, scope.sources, several=False)
        if not measured:
            for source in _named_beside_stray(scope):
                yield from suspect(call, [source], several=is_singled_out(scope, source))


def _totals(scope: SelectScope) -> list[exp.Expr]:
    calls = scope.own(exp.Sum, exp.Count, exp.Avg)
    calls += [call for call in scope.own(exp.Anonymous) if call.name.lower() == "total"]
    return [
        call
        for call in calls
        if not isinstance(_argument(call), exp.Distinct) and not _is_over_window(call)
    ]


def _argument(call: exp.Expr) -> exp.Expr:
    return next(call.iter_expressions(), exp.Star())


def _is_over_window(call: exp.Expr) -> bool:
    whole = call.parent if isinstance(call.parent, exp.Filter) else call
    return isinstance(whole.parent, exp.Window) and whole.arg_key == "this"


def _measured(call: exp.Expr, scope: SelectScope) -> list[Source]:
    """Returns the sources whose values it takes in. A condition's columns only choose rows."""
    nodes = _argument(call).walk(prune=lambda node: isinstance(node, exp.Predicate | exp.Query))
    owners = (scope.owner(node) for node in nodes if isinstance(node, exp.Column))
    return list(dict.fromkeys(filter(None, owners)))


def _has_rows(source: Source) -> bool:
    """False for a function or a lateral query, whose rows exist only within the join."""
    return bool(source.table or inner_query(source))


def _named_beside_stray(scope: SelectScope) -> Iterator[Source]:
    """Yields the tables that the question names, if one that nothing calls for multiplies them.

    The SQL alone cannot tell which table count(*) is meant to count.
    """
    asked = set(stems(scope.context.question))
    pairs = [(one[0], other[0]) for one, other in scope.equalities()]
    pairs += [(other, one) for one, other in pairs]
    uses = [scope.owner(c) for c in scope.own(exp.Column) if isinstance(c, exp.Column)]
    for parent, child in dict.fromkeys(pairs):
        words = set(stems(child.node.name))
        is_only_joined = uses.count(child) == pairs.count((parent, child))
        if is_only_joined and not asked & (words - set(stems(parent.node.name)) or words):
            for source in scope.sources:
                if asked & set(stems(source.node.name)) and child in multipliers(scope, source):
                    yield source


def _repeats(scope: SelectScope, source: Source, call: exp.Expr, *, several: bool) -> _Repeats:
    argument = _argument(call)
    counted: list[exp.Expr] = []
    if not argument.is_star:
        counted.append(exp.paren(argument).is_(exp.null()).not_())
    may_add_zero = any(literal.name == "0" for literal in argument.find_all(exp.Literal))
    if isinstance(call, exp.Sum) and isinstance(argument, exp.Case | exp.If) and may_add_zero:
        counted = [exp.paren(argument).neq(0)]
    if isinstance(call.parent, exp.Filter):
        counted.append(call.parent.expression.this.copy())
    is_likely = is_likely_repeated(scope, source)
    return _Repeats(
        name=source.table.name.name if source.table else source.alias,
        probe=repeat_probe(scope, source, counted),
        is_likely=is_likely and not (several and is_singled_out(scope, source)),
    )
