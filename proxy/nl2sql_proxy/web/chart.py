"""Picks a chart from the shape of a result. Where one could mislead, there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nl2sql_catalog.words import split_words
from nl2sql_proxy.results import Result

MOST_BARS, MOST_SERIES = 40, 8
WIDEST_RATIO = 20
_KEYS = frozenset(["id", "key", "code", "zip", "phone", "rank"])
_PERIODS = frozenset(["year", "quarter", "month", "week", "day", "hour", "decade"])


@dataclass(frozen=True)
class Chart:
    """Columns go by their place in the result, from 0."""

    kind: Literal["number", "bar", "line", "scatter"]
    x: int | None
    y: list[int]
    series: int | None = None


def pick_chart(result: Result) -> Chart | None:
    if result.truncated or not result.rows:
        return None
    roles = [_role(column.name, column.kind) for column in result.columns]

    def places(*wanted: str) -> list[int]:
        return [place for role in wanted for place, own in enumerate(roles) if own == role]

    measures, labels = places("measure"), places("period", "label") or places("key")
    if len(result.rows) == 1:
        return (
            Chart("number", None, [0]) if [c.kind for c in result.columns] == ["number"] else None
        )
    if not (measures and labels):
        return Chart("scatter", measures[0], measures[1:]) if len(measures) == 2 else None
    return _along_labels(result, roles, labels, measures)


def _along_labels(
    result: Result, roles: Sequence[str], labels: Sequence[int], measures: Sequence[int]
) -> Chart | None:
    def count(*places: int) -> int:
        return len({tuple(row[place] for place in places) for row in result.rows})

    # A label that repeats would have its bars drawn on top of each other.
    x, series = next((x for x in labels if count(x) == len(result.rows)), None), None
    if x is None and len(labels) == 2 and count(*labels) == len(result.rows):
        x, series = sorted(labels, key=lambda place: (roles[place] != "period", -count(place)))
    if x is None or (series is not None and count(series) > MOST_SERIES):
        return None
    y = _on_one_scale(result, measures)[: MOST_SERIES if series is None else 1]
    if roles[x] == "period" and all(row[x] for row in result.rows):
        return Chart("line", x, y, series)
    return Chart("bar", x, y, series) if count(x) <= MOST_BARS else None


def _role(name: str, kind: str) -> str:
    if kind != "number":
        return "period" if kind == "time" else "label"
    words = split_words(name) or [""]
    if words[-1] in _PERIODS and "per" not in words:
        return "period"
    return "key" if words[-1] in _KEYS else "measure"


def _on_one_scale(result: Result, measures: Sequence[int]) -> list[int]:
    """The last is usually what was asked for."""
    largest = {m: max(abs(float(row[m] or 0)) for row in result.rows) for m in measures}
    main = largest[measures[-1]]
    alike = [m for m in measures if main / WIDEST_RATIO <= largest[m] <= main * WIDEST_RATIO]
    return [measures[-1], *alike[:-1]]
