"""What a path is worth: TALENT's equations 8 and 9."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from nl2sql_lab.evaluation.scorer import ScoredAnswer

STAGES = 4
LAST_SUCCESS_WEIGHT = 0.8
SENSITIVITY = 4.0  # The paper's eta.
COST_WEIGHT = 0.25  # Its gamma.


@dataclass(frozen=True)
class Outcome:
    """The success and the cost of answering a question by one plan."""

    success: bool
    tokens: float
    calls: float
    seconds: float

    @staticmethod
    def of(item: ScoredAnswer) -> "Outcome":
        tokens = item.prompt_tokens + item.reply_tokens
        return Outcome(bool(item.correct), tokens, item.calls, item.seconds or 0)

    @property
    def resources(self) -> tuple[float, float, float]:
        return self.tokens, self.calls, self.seconds


@dataclass(frozen=True)
class Costs:
    """The weights that make tokens, calls and time count alike. Their means have the norm 1."""

    means: Sequence[float]
    highest: float

    @staticmethod
    def among(outcomes: Sequence[Outcome]) -> "Costs":
        means = [mean(used) or 1 for used in zip(*(o.resources for o in outcomes), strict=True)]
        return Costs(means, max(map(Costs(means, 1).norm, outcomes)) or 1)

    def norm(self, outcome: Outcome) -> float:
        pairs = zip(outcome.resources, self.means, strict=True)
        return math.sqrt(mean((used / usual) ** 2 for used, usual in pairs))

    def likelihood_weights(self, paths: Sequence[Outcome]) -> list[float]:
        """Returns the training weight of each among the paths of one question."""
        scores = [math.exp(SENSITIVITY * (p.success - COST_WEIGHT * self.norm(p))) for p in paths]
        return [score / sum(scores) for score in scores]

    def reward(self, outcome: Outcome, stage: int = STAGES) -> float:
        """Success gains weight by stage, as the paper's prose says. Its equation has it fall."""
        success_weight = LAST_SUCCESS_WEIGHT * stage / STAGES
        thrift = max(0, 1 - self.norm(outcome) / self.highest)
        return success_weight * outcome.success + (1 - success_weight) * thrift
