"""Counts the findings of many queries into observations.

Queries are counted by their shapes, not their runs. Each login has a vote of limited weight, so
that none can outvote the others however many queries it sends.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nl2sql_catalog.schema import TableName
from nl2sql_engine.learning.observation import Finding, Observation, Observations

HEAVIEST_VOTE = 5
"""The weight of a login's vote is that of its queries, up to this."""
LOGINS_OF_FILES = 3
"""Queries of no known login, as in the files that an admin chose, count as this many logins'."""
USUAL_SHARE, LEAST_REPORTS = 0.6, 2
STRONG_SHARE, LEAST_REPORTS_IF_STRONG = 0.8, 3
MOST_OF_A_KIND = 40
"""The limit for one table."""


@dataclass(frozen=True, eq=False)
class Studied:
    """The findings of one shape of query by one login."""

    shape: str
    login: str
    findings: Sequence[Finding]
    weight: float = 1
    """It falls from 1 with the time since the shape was last seen."""

    @cached_property
    def by_id(self) -> dict[str, Finding]:
        return {finding.id: finding for finding in self.findings}

    @cached_property
    def measures(self) -> set[str]:
        return {finding.name for finding in self.findings if finding.kind == "measure"}


def tally(queries: Iterable[Studied]) -> Observations:
    holders: dict[str, list[Studied]] = defaultdict(list)
    for query in queries:
        for id in query.by_id:
            holders[id].append(query)
    counted = [_counted(id, own) for id, own in holders.items()]
    groups: dict[tuple[str, TableName], list[Observation]] = defaultdict(list)
    for each in _ranked(counted, holders):
        if len(group := groups[each.finding.kind, each.finding.table]) < MOST_OF_A_KIND:
            group.append(each)

    def usual(kind: str) -> Iterator[Observation]:
        for (own_kind, table), group in groups.items():
            readers = holders.get(Finding("read", table).id, [])
            judged = (_as_usual(each, readers) for each in group if own_kind == kind)
            yield from filter(None, judged)

    filters = list(usual("filter"))
    conventions = {(each.finding.text, each.finding.names) for each in filters}
    filters += [
        e for e in usual("inherited filter") if (e.finding.text, e.finding.names) in conventions
    ]
    others = [
        _without(each, {text for text, _ in conventions})
        for (kind, _), group in groups.items()
        for each in (_first_labels(group) if kind == "label" else group)
        if kind not in ("filter", "inherited filter")
    ]
    return Observations(_ranked(filters + others, holders))


def _ranked(
    observations: Iterable[Observation], holders: Mapping[str, Sequence[Studied]]
) -> list[Observation]:
    """Puts first what most logins have. Logins take turns with what only they have."""
    turns: Counter[object] = Counter()
    ranks = {}
    for each in sorted(observations, key=lambda e: (-e.support, e.finding.text, e.finding.id)):
        weights = _weights(holders[each.finding.id])
        owner = each.finding.kind, each.finding.table, frozenset(weights)
        turns[owner] += len(weights) == 1
        voices = sum(_voices(login) * min(weight, 1) for login, weight in weights.items())
        ranks[each] = -round(voices), turns[owner]
    return sorted(ranks, key=ranks.__getitem__)


def _counted(id: str, queries: Sequence[Studied]) -> Observation:
    own = [query.by_id[id] for query in queries]
    finding = own[0]
    if finding.kind == "read":
        columns = Counter(place for each in own for place in each.names)
        finding = replace(finding, names=tuple(sorted(columns)), varied=())
    elif finding.kind == "measure":
        finding = _usual_measure(id, queries)
    votes = _votes(queries)
    reports = len({query.shape for query in queries})
    return Observation(finding, reports, len(votes), sum(votes.values()))


def _voices(login: str) -> int:
    return 1 if login else LOGINS_OF_FILES


def _votes(queries: Iterable[Studied]) -> dict[str, float]:
    weights = _weights(queries)
    return {login: _voices(login) * min(own, HEAVIEST_VOTE) for login, own in weights.items()}


def _weights(queries: Iterable[Studied]) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for query in queries:
        weights[query.login] += query.weight
    return weights


def _shares(some: Iterable[Studied], among: Sequence[Studied]) -> tuple[float, float]:
    """Returns the share that `some` have in the queries of the median login.

    Where the votes are tied there are two medians, so the lower and the higher are given.
    """
    part, whole, votes = _weights(some), _weights(among), _votes(among)
    shares = sorted((part[login] / whole[login], votes[login]) for login in whole)

    def median(ordered: Iterable[tuple[float, float]]) -> float:
        left = sum(votes.values()) / 2 - 0.001
        return next(share for share, vote in ordered if (left := left - vote) <= 0)

    return median(shares), median(reversed(shares))


def _as_usual(counted: Observation, readers: Sequence[Studied]) -> Observation | None:
    """Returns a filter with its share of the table's reports, if most of those have it."""
    finding, read = counted.finding, Finding("read", counted.finding.table).id
    having = [query for query in readers if finding.id in query.by_id]
    if counted.reports < LEAST_REPORTS or not having:
        return None
    # A choice of codes that goes with one measure belongs to that measure.
    measures = Counter(name for query in having for name in query.measures)
    has_one_measure = max(measures.values(), default=0) >= USUAL_SHARE * len(having)
    if finding.is_choice and has_one_measure and _shares(having, readers)[1] < STRONG_SHARE:
        return None
    against = [
        query
        for query in readers
        if finding.id not in query.by_id and set(query.by_id[read].varied).isdisjoint(finding.names)
    ]
    lower, higher = _shares(having, having + against)
    if higher < USUAL_SHARE:
        return None
    is_strong = lower >= STRONG_SHARE and counted.reports >= LEAST_REPORTS_IF_STRONG
    among = len({query.shape for query in having + against})
    return replace(counted, among=among, is_strong=is_strong)


def _usual_measure(id: str, queries: Sequence[Studied]) -> Finding:
    """Returns a measure with the conditions that nearly all its reports have, and their date."""
    by_filter, by_date = defaultdict(list), defaultdict(list)
    for query in queries:
        for condition in query.by_id[id].filters:
            by_filter[condition].append(query)
        if date := query.by_id[id].date:
            by_date[date].append(query)
    filters = (f for f, own in by_filter.items() if _shares(own, queries)[1] >= STRONG_SHARE)
    return replace(
        min((query.by_id[id] for query in queries), key=lambda each: len(each.rests_on)),
        filters=tuple(sorted(filters, key=lambda condition: condition.text)),
        date=max(sorted(by_date), key=lambda d: sum(_votes(by_date[d]).values()), default=None),
    )


def _without(counted: Observation, usual_filters: set[str]) -> Observation:
    """Drops from a measure the conditions that are stated for their tables anyway."""
    own = tuple(each for each in counted.finding.filters if each.text not in usual_filters)
    return replace(counted, finding=replace(counted.finding, filters=own))


def _first_labels(labels: Iterable[Observation]) -> list[Observation]:
    """Keeps the best supported label of each code."""
    first: dict[str, Observation] = {}
    for label in labels:
        first.setdefault(label.finding.text, label)
    return list(first.values())
