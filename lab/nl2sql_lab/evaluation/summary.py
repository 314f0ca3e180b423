"""Works out a run's figures, and how it differs from another run."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import mean, median
from typing import Any

from nl2sql_catalog.errors import BadInput
from nl2sql_lab.evaluation.records import read_text
from nl2sql_lab.evaluation.scorer import ScoredAnswer
from nl2sql_lab.result_match import confidence_interval
from nl2sql_lab.sqlas.failures import hint_for
from nl2sql_lab.sqlas.quality import JUDGED
from nl2sql_lab.sqlas.verdict import PASS_MARKS

Summary = dict[str, Any]

_HARDNESS = ("easy", "simple", "medium", "moderate", "hard", "challenging", "extra")


def summarise(everything: Sequence[ScoredAnswer], subject: str) -> Summary:
    items = [item for item in everything if item.correct is not None]
    verdicts = [item.sqlas for item in items if item.sqlas]
    levels = sorted({i.hardness for i in items}, key=lambda h: ((*_HARDNESS, h).index(h), h))
    seconds = [item.seconds for item in items if item.seconds is not None]
    failures = Counter(verdict.category for verdict in verdicts if verdict.category)
    metrics = sorted({name for verdict in verdicts for name in verdict.metrics})
    return {
        "subject": subject,
        **_accuracy(items),
        "by_hardness": {h: _accuracy([i for i in items if i.hardness == h]) for h in levels},
        "errors": sum(bool(item.error) for item in items),
        "declined": sum(item.declined for item in items),
        "confident_half": _accuracy(_more_confident_half(items)),
        "exact_match": _mean(item.exact_match for item in items),
        "ves": _mean(item.ves for item in items),
        "retrieval_f1": _mean(item.retrieval_f1 for item in items),
        "retrieved_all": _mean(item.retrieved_all for item in items),
        "prompt_tokens": _mean(item.prompt_tokens for item in items),
        "reply_tokens": _mean(item.reply_tokens for item in items),
        "median_seconds": round(median(seconds), 3) if seconds else None,
        "sqlas": {
            "verdicts": dict(Counter(verdict.verdict for verdict in verdicts).most_common()),
            **{name: _mean(getattr(v, name) for v in verdicts) for name in PASS_MARKS},
            "metrics": {name: _mean(v.metrics.get(name) for v in verdicts) for name in metrics},
            "not_judged": [name for name in JUDGED if name not in metrics],
            "failures": {n: {"count": c, "hint": hint_for(n)} for n, c in failures.most_common()},
        },
        "broken_gold": [{"id": i.id, "error": i.error} for i in everything if i.correct is None],
        "items": [asdict(item) for item in items],
    }


def read_verdicts(file: Path) -> dict[str, tuple[str, bool]]:
    """Reads from an earlier run's JSON each question's text, and whether it was right."""
    try:
        return {
            i["id"]: (i["question"], i["correct"]) for i in json.loads(read_text(file))["items"]
        }
    except (ValueError, LookupError, TypeError):
        raise BadInput(
            f"{file} is not the result of a run", hint="Save one with --format json > FILE."
        ) from None


def compare(items: Sequence[ScoredAnswer], earlier: Mapping[str, tuple[str, bool]]) -> Summary:
    """Compares two runs, with the chance of so lopsided a change if they were equally good."""
    shared = [
        i for i in items if i.correct is not None and earlier.get(i.id, [None])[0] == i.question
    ]
    fixed = [item.id for item in shared if item.correct and not earlier[item.id][1]]
    broken = [item.id for item in shared if earlier[item.id][1] and not item.correct]
    changed = len(fixed) + len(broken)
    tail = sum(math.comb(changed, count) for count in range(min(len(fixed), len(broken)) + 1))
    chance = round(min(1, 2 * tail / 2**changed), 4)
    return {"shared": len(shared), "fixed": fixed, "broken": broken, "chance": chance}


def _accuracy(items: Sequence[ScoredAnswer]) -> Summary:
    total, correct = len(items), sum(bool(item.correct) for item in items)
    interval = [round(bound, 4) for bound in confidence_interval(correct, total)] if total else None
    accuracy = round(correct / total, 4) if total else None
    return {"total": total, "correct": correct, "accuracy": accuracy, "interval": interval}


def _more_confident_half(items: Sequence[ScoredAnswer]) -> list[ScoredAnswer]:
    answered = [item for item in items if item.confidence is not None]
    return sorted(answered, key=lambda item: -(item.confidence or 0))[: len(answered) // 2]


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(mean(known), 4) if known else None
