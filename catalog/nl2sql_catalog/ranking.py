"""The first stage: scores every table for a question by keywords, meaning, values and joins."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from nl2sql_catalog.catalog import Catalog, Meaning
from nl2sql_catalog.terms import Scores
from nl2sql_catalog.values import StoredValue
from nl2sql_catalog.words import fold

KEYWORD_WEIGHT = 0.4
MEANING_WEIGHT = 0.6
VALUE_WEIGHT = 0.3
RANK_OFFSET = 60
NEIGHBOUR_LIFT = 0.15
BRIDGED_LEADERS = 4


@dataclass(frozen=True)
class Stages:
    """Which parts of retrieval are on. Only the ablation benchmark changes these."""

    keywords: bool = True
    meaning: bool = True
    fusion: Literal["scores", "ranks"] = "scores"
    """Rank fusion lets keywords bury a synonym's match."""
    graph: bool = True
    values: bool = True
    reranker: bool = True


@dataclass(frozen=True)
class Evidence:
    """Each array has a score for every table, up to 1."""

    terms: Sequence[str]
    meaning: Meaning | None
    by_keyword: Scores
    by_meaning: Scores
    by_value: Scores
    fused: Scores


def gather(
    catalog: Catalog,
    question: str,
    meaning: Meaning | None,
    values: Iterable[StoredValue],
    stages: Stages,
) -> Evidence:
    terms, nothing = catalog.terms.of_question(question), np.zeros(len(catalog.names), np.float32)
    by_keyword = _scaled(catalog.terms.keyword_scores(terms)) if stages.keywords else nothing
    meaning = meaning if stages.meaning else None
    by_meaning = _scaled(meaning.tables - np.median(meaning.tables)) if meaning else nothing
    by_value = _value_scores(catalog, values if stages.values else ())
    if stages.fusion == "ranks":
        fused = _scaled(_reciprocal_ranks(by_keyword) + _reciprocal_ranks(by_meaning))
    else:
        fused = _scaled(KEYWORD_WEIGHT * by_keyword + MEANING_WEIGHT * by_meaning)
    return Evidence(
        terms, meaning, by_keyword, by_meaning, by_value, fused + VALUE_WEIGHT * by_value
    )


def best_first(scores: Scores) -> list[int]:
    order: list[int] = np.argsort(-scores, kind="stable").tolist()
    return order


def follow_keys(catalog: Catalog, scores: Scores, ranked: Sequence[int]) -> list[int]:
    """Lift the tables that a join needs though the question never names them."""
    graph, lifted = catalog.neighbours, {table: float(scores[table]) for table in ranked}
    for leader in ranked[:1]:
        for neighbour in graph[leader] & lifted.keys():
            lifted[neighbour] += NEIGHBOUR_LIFT * float(scores[leader] - scores[neighbour])
    for one, other in combinations(ranked[:BRIDGED_LEADERS], 2):
        bridges = sorted(graph[one] & graph[other] & lifted.keys())
        if bridges and other not in graph[one]:
            bridge = max(bridges, key=lambda table: scores[table])
            lifted[bridge] = max(lifted[bridge], 0.99 * float(scores[other]))
    return sorted(lifted, key=lambda table: -lifted[table])


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max(initial=0) or np.float32(1))


def _reciprocal_ranks(scores: Scores) -> Scores:
    ranks = np.argsort(np.argsort(-scores, kind="stable")) + 1
    return np.where(scores != 0, 1 / (RANK_OFFSET + ranks), 0).astype(np.float32)


def _value_scores(catalog: Catalog, values: Iterable[StoredValue]) -> Scores:
    """A value says less the more tables hold it."""
    holders: dict[str, set[int]] = defaultdict(set)
    for found in values:
        holders[fold(found.value)].add(catalog.numbers[found.table])
    scores = np.zeros(len(catalog.names), np.float32)
    for tables in map(list, holders.values()):
        scores[tables] = np.maximum(scores[tables], len(tables) ** -0.5)
    return scores
