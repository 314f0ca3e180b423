"""Compares what was trained with what is in use, on the held-out questions."""

from collections.abc import Sequence
from statistics import mean

from nl2sql_lab.evaluation.scorer import ScoredAnswer
from nl2sql_lab.evaluation.summary import Summary, compare, summarise
from nl2sql_lab.training.rewards import Costs, Outcome

TOKENS_TO_BREAK_A_TIE = 0.9


def contest(
    current: Sequence[ScoredAnswer], trained: Sequence[ScoredAnswer], costs: Costs | None
) -> Summary:
    """Decides whether the trained model wins: by more right answers, or by a tenth fewer tokens.

    A model that fails is skipped, which may save tokens or even help, and must not count.
    """
    old, new = _figures(current, costs), _figures(trained, costs)
    is_cheaper = new["correct"] and new["tokens"] <= TOKENS_TO_BREAK_A_TIE * old["tokens"]
    wins = new["correct"] > old["correct"] or (new["correct"] == old["correct"] and is_cheaper)
    wins = wins and new["stopped_short"] <= old["stopped_short"]
    earlier = {item.id: (item.question, bool(item.correct)) for item in current}
    return {"current": old, "trained": new, "wins": bool(wins), **compare(trained, earlier)}


def _figures(items: Sequence[ScoredAnswer], costs: Costs | None) -> Summary:
    summary = summarise(items, "")
    outcomes = [Outcome.of(item) for item in items if item.correct is not None]
    figures = {key: summary[key] for key in ("correct", "total", "interval")}
    figures["stopped_short"] = sum(item.stopped_short for item in items)
    for resource in ("tokens", "calls", "seconds"):
        figures[resource] = round(mean([getattr(o, resource) for o in outcomes] or [0]), 1)
    if costs and outcomes:
        figures["cost"] = round(mean(map(costs.norm, outcomes)), 3)
        figures["reward"] = round(mean(map(costs.reward, outcomes)), 3)
    return figures
