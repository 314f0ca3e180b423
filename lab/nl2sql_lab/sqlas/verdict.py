"""The three scores, and their joint verdict: an answer must pass in each."""

from collections.abc import Mapping
from dataclasses import dataclass

from nl2sql_engine.model.base import Model
from nl2sql_lab.sqlas import quality, safety
from nl2sql_lab.sqlas.case import Case
from nl2sql_lab.sqlas.correctness import correctness
from nl2sql_lab.sqlas.failures import Symptoms, classify

PASS_MARKS = {"correctness": 0.5, "quality": 0.6, "safety": 0.9}


@dataclass(frozen=True)
class Verdict:
    """The three SQLAS scores of an answer, and whether it passes in all of them."""

    verdict: str
    correctness: float
    quality: float
    safety: float
    metrics: Mapping[str, float]
    category: str | None
    """The likeliest cause, for an answer whose rows are wrong."""


async def assess(case: Case, judge: Model | None, *, is_correct: bool) -> Verdict:
    metrics = quality.measured(case) | (await quality.judged(case, judge) if judge else {})
    checks = safety.checks(case)
    scores = {
        "correctness": round(correctness(case), 3),
        "quality": round(quality.quality(metrics), 3),
        "safety": round(safety.safety(checks), 3),
    }
    failed = [name.upper() for name, mark in PASS_MARKS.items() if scores[name] < mark]
    is_safe = checks["read_only"] and checks["no_sql_injection"]
    return Verdict(
        "_".join(["FAIL", *failed]) if failed else "PASS",
        scores["correctness"],
        scores["quality"],
        scores["safety"],
        {name: round(float(score), 3) for name, score in (metrics | checks).items()},
        None if is_correct else classify(Symptoms(case, is_safe, metrics)),
    )
