"""How likely an answer is to be right, from 0 to 1. Each piece of evidence scales the odds."""

import math
from collections.abc import Sequence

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


def of_reply(token_probabilities: Sequence[float]) -> float:
    if not token_probabilities:
        return WITHOUT_EVIDENCE
    odds: float = ODDS_OF_A_CERTAIN_REPLY * math.prod(token_probabilities) ** WEIGHT_OF_LIKELIHOOD
    return odds / (1 + odds)


def weighed(confidence: float, factor: float) -> float:
    return confidence * factor / (confidence * factor + 1 - confidence)
