"""The first stage: scores every table for a question by keywords, meaning, values and joins."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nl2sql_catalog.index.catalog import Catalog, SemanticScores
from nl2sql_catalog.index.terms import Scores
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.words import fold

KEYWORD_WEIGHT = 0.4
MEANING_WEIGHT = 0.6
VALUE_WEIGHT = 0.3


@dataclass(frozen=True)
class Evidence:
    """The first stage's scores for one question. Each array has one for every table, up to 1."""

    terms: Sequence[str]
    semantic_scores: SemanticScores | None
    by_keyword: Scores
    by_meaning: Scores
    by_value: Scores
    fused: Scores


def gather(
    catalog: Catalog,
    question: str,
    semantic_scores: SemanticScores | None,
    values: Iterable[StoredValue],
) -> Evidence:
    """Scores every table of the catalog for one question."""
    terms = catalog.terms.of_question(question)
    by_keyword = _scaled(catalog.terms.keyword_scores(terms))
    by_meaning = np.zeros(len(catalog.names), np.float32)
    if semantic_scores:
        by_meaning = _scaled(semantic_scores.tables - np.median(semantic_scores.tables))
    by_value = _value_scores(catalog, values)
    # Scores are summed, since fusing ranks would let keywords bury a synonym's match.
    fused = _scaled(KEYWORD_WEIGHT * by_keyword + MEANING_WEIGHT * by_meaning)
    return Evidence(
        terms, semantic_scores, by_keyword, by_meaning, by_value, fused + VALUE_WEIGHT * by_value
    )


def best_first(scores: Scores) -> list[int]:
    order: list[int] = np.argsort(-scores, kind="stable").tolist()
    return order


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max(initial=0) or np.float32(1))


def _value_scores(catalog: Catalog, values: Iterable[StoredValue]) -> Scores:
    """Scores tables by the question's values. A value counts less the more tables hold it."""
    holders: dict[str, set[int]] = defaultdict(set)
    for found in values:
        holders[fold(found.value)].add(catalog.numbers[found.table])
    scores = np.zeros(len(catalog.names), np.float32)
    for tables in map(list, holders.values()):
        scores[tables] = np.maximum(scores[tables], len(tables) ** -0.5)
    return scores
