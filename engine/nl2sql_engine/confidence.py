"""How far an answer is to be trusted, from 0 to 1. docs/strategies.md says what that is worth."""

import math
from collections.abc import Sequence

from nl2sql_engine.strategies.draft import Draft

WITHOUT_EVIDENCE = 0.8
DOUBT_OF_A_REPAIR = 0.8
DOUBT_OF_A_BLANK = 0.6
DOUBT_OF_AN_OBJECTION = 0.6


def of_reply(chances: Sequence[float], repairs: int) -> float:
    likelihood = math.prod(chances) if chances else WITHOUT_EVIDENCE
    return likelihood * DOUBT_OF_A_REPAIR**repairs


def of_vote(winners: Sequence[Draft], samples: int) -> float:
    return (max(draft.confidence for draft in winners) + len(winners) / samples) / 2


def of_approval(confidence: float) -> float:
    return confidence + (1 - confidence) / 3
