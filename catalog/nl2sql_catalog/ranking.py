"""Orders the tables that a caller may read by their relevance to a question."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from itertools import combinations
from statistics import median

from nl2sql_catalog.catalog import StoredValue
from nl2sql_catalog.schema import TableName
from nl2sql_catalog.words import fold

Scores = Mapping[TableName, float]
Graph = Mapping[TableName, Set[TableName]]

KEYWORD_WEIGHT = 0.4
MEANING_WEIGHT = 0.6
VALUE_WEIGHT = 0.3
NEIGHBOUR_LIFT = 0.15
BRIDGED_LEADERS = 4


def rank(
    visible: Collection[TableName],
    keywords: Scores,
    meanings: Scores,
    values: Iterable[StoredValue],
    graph: Graph,
) -> list[TableName]:
    """Scores are summed, not rank-fused: rank fusion lets keywords bury a synonym's match."""
    by_keyword = _scaled({name: keywords.get(name, 0) for name in visible}, above_median=False)
    by_meaning = _scaled({name: meanings.get(name, 0) for name in visible}, above_median=True)
    by_value = _value_scores(values)
    scores = {
        name: KEYWORD_WEIGHT * by_keyword[name]
        + MEANING_WEIGHT * by_meaning[name]
        + VALUE_WEIGHT * by_value.get(name, 0)
        for name in visible
    }
    return _best_first(_follow_keys(scores, graph))


def _best_first(scores: Scores) -> list[TableName]:
    return sorted(scores, key=lambda name: (-scores[name], name))


def _scaled(scores: Scores, *, above_median: bool) -> Scores:
    if not scores:
        return scores
    floor = median(scores.values()) if above_median else 0
    span = max(scores.values()) - floor or 1
    return {name: (score - floor) / span for name, score in scores.items()}


def _value_scores(values: Iterable[StoredValue]) -> Scores:
    """A value says less the more tables hold it."""
    holders: dict[str, set[TableName]] = defaultdict(set)
    for found in values:
        holders[fold(found.value)].add(found.table)
    scores: dict[TableName, float] = {}
    for tables in holders.values():
        for table in tables:
            scores[table] = max(scores.get(table, 0), len(tables) ** -0.5)
    return scores


def _follow_keys(scores: Scores, graph: Graph) -> Scores:
    """Lift the tables that a join needs though the question never names them."""
    leaders = _best_first(scores)[:BRIDGED_LEADERS]
    lifted = dict(scores)
    for leader in leaders[:1]:
        for neighbour in graph[leader] & scores.keys():
            lifted[neighbour] += NEIGHBOUR_LIFT * (scores[leader] - scores[neighbour])
    for one, other in combinations(leaders, 2):
        bridges = graph[one] & graph[other] & scores.keys()
        if bridges and other not in graph[one]:
            bridge = _best_first({name: scores[name] for name in bridges})[0]
            lifted[bridge] = max(lifted[bridge], 0.99 * scores[other])
    return lifted
