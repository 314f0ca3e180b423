"""Scores live answers by SQLAS, which have no gold, and tells a drop in the scores from chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, pvariance

from nl2sql_catalog.schema import Table
from nl2sql_engine.model.base import Model
from nl2sql_lab.query_shape import QueryShape
from nl2sql_lab.sqlas import quality, safety
from nl2sql_lab.sqlas.case import Case, Run
from nl2sql_lab.sqlas.verdict import PASS_MARKS

# Far above the usual 2, because the test is repeated after every judgement.
STANDARD_ERRORS = 3.5


@dataclass(frozen=True)
class Judgement:
    """The SQLAS score of one live answer."""

    score: float
    weakness: str = ""
    """The metric that it did worst in, if it missed SQLAS's pass mark."""


NO_GRADES = "no_grades"
NO_ANSWER = Judgement(0, "no_answer")


async def judge_answer(
    question: str, shape: QueryShape, schema: Mapping[str, Table], judge: Model
) -> Judgement:
    """Scores an answer. A missing grade counts as the worst, so a broken judge shows."""
    run = Run(shape, is_watched=False)
    case = Case(question, run, run, schema)
    grades = await quality.judged(case, judge)
    metrics = quality.measured(case) | dict.fromkeys(quality.JUDGED, 0.0) | grades
    score, checks = quality.quality(metrics), safety.checks(case)
    if (safe := safety.safety(checks)) < PASS_MARKS["safety"]:
        return Judgement(min(score, safe), min(checks, key=checks.__getitem__))
    if score >= PASS_MARKS["quality"]:
        return Judgement(score)
    return Judgement(score, min(metrics, key=metrics.__getitem__) if grades else NO_GRADES)


def has_dropped(baseline: Sequence[float], recent: Sequence[float], least: float) -> bool:
    """True if the scores fell by at least `least`, and beyond chance by Welch's test."""
    error = sqrt(sum(pvariance(scores) / len(scores) for scores in (baseline, recent)))
    return fmean(baseline) - fmean(recent) >= max(least, STANDARD_ERRORS * error)


def has_recovered(baseline: Sequence[float], recent: Sequence[float], least: float) -> bool:
    """True once scores are well clear of the threshold, so hovering there is one incident."""
    return fmean(baseline) - fmean(recent) < least / 2
