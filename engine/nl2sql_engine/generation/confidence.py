"""How likely an answer is to be right, from 0 to 1. Each piece of evidence scales the odds."""

import math
import re
from collections.abc import Sequence

from nl2sql_catalog.words import content_words, stem, stems
from nl2sql_engine.english.replies import SQL_WORDS

WITHOUT_EVIDENCE = 0.8
# Rounded from SmolLM3's replies to questions of Spider's training set.
ODDS_OF_A_CERTAIN_REPLY = 7.4
WEIGHT_OF_LIKELIHOOD = 0.22
AGREEMENT = 1.8
BLANK_RESULT = 0.35
# These are guesses.
FOREIGN_LABEL = 0.4
RETRY = 0.7
APPROVAL = 1.5
OBJECTION = 0.3
DOUBT = 0.3


# A logistic regression from `signs` to a small model's being right. `bench.confidence` fits it.
WEIGHTS = (0.23, 0.92, -0.04, -0.71)
LOW = 0.67
"""A small model's answer with less confidence than this comes with a warning."""


def signs(confidence: float, question: str, sql: str) -> tuple[float, ...]:
    """Returns 1, the log of the odds so far, the joins, and the words that the SQL leaves out."""
    left_out = {stem(word) for word in content_words(question)} - set(stems(sql)) - SQL_WORDS
    joins = len(re.findall(r"\bJOIN\b", sql, re.IGNORECASE))
    return 1, math.log(confidence / (1 - confidence)), joins, math.log1p(len(left_out))


def calibrated(confidence: float, question: str, sql: str) -> float:
    """Returns the share of a small model's answers with these signs that are right."""
    given = signs(min(max(confidence, 1e-6), 1 - 1e-6), question, sql)
    return 1 / (1 + math.exp(-sum(w * sign for w, sign in zip(WEIGHTS, given, strict=True))))


def of_reply(token_probabilities: Sequence[float]) -> float:
    if not token_probabilities:
        return WITHOUT_EVIDENCE
    odds: float = ODDS_OF_A_CERTAIN_REPLY * math.prod(token_probabilities) ** WEIGHT_OF_LIKELIHOOD
    return odds / (1 + odds)


def weighed(confidence: float, factor: float) -> float:
    return confidence * factor / (confidence * factor + 1 - confidence)
