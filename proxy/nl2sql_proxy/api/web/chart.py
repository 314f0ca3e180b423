"""Picks a chart from the shape of a result. Where one could mislead, there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nl2sql_catalog.words import split_words
from nl2sql_proxy.api.runner import Result

MOST_BARS, MOST_SERIES = 40, 8
WIDEST_RATIO = 20
_KEYS = frozenset(["id", "key", "code", "zip", "phone", "rank"])
_SPANS = frozenset(["per", "this", "last", "next", "previous", "prior", "current", "a", "to"])
_PERIODS = {
    "decade": range(1000, 3000),
    "year": range(1000, 3000),
    "quarter": range(1, 5),
    "month": range(1, 13),
    "week": range(54),
    "day": range(32),
    "hour": range(24),
}


@dataclass(frozen=True)
class Chart:
    """A chart for a result. It names columns by their position, from 0."""

    kind: Literal["number", "bar", "line", "scatter"]
    x: int | None
    y: list[int]
    series: int | None = None


def pick_chart(result: Result) -> Chart | None:
    if result.truncated or not result.rows:
        return None
    roles = [_role(result, place) for place in range(len(result.columns))]

    def places(*wanted: str) -> list[int]:
        return [place for role in wanted for place, own in enumerate(roles) if own == role]

    measures, labels = places("measure"), places("label", "period") or places("key")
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
    if roles[x] == "period" and series is None and len(labels) > 1:
        return None  # Another label tells its rows apart, as the year does beside the month.
    if roles[x] == "period" and all(row[x] for row in result.rows):
        return Chart("line", x, y, series)
    return Chart("bar", x, y, series) if count(x) <= MOST_BARS else None


def _role(result: Result, place: int) -> str:
    column = result.columns[place]
    if column.kind != "number":
        return "period" if column.kind == "time" else "label"
    *before, last = split_words(column.name) or [""]
    cells = [cell for row in result.rows if (cell := row[place])]
    are_whole = all(float(cell).is_integer() for cell in cells)
    if last in _PERIODS and are_whole and _SPANS.isdisjoint(before):
        return "period" if all(int(float(cell)) in _PERIODS[last] for cell in cells) else "measure"
    is_id = last in ("to", "by") or (
        last.endswith("id") and not last.endswith(("paid", "bid", "valid", "void"))
    )
    return "key" if last in _KEYS or (is_id and are_whole) else "measure"


def _on_one_scale(result: Result, measures: Sequence[int]) -> list[int]:
    """Picks the measures to draw: the one that rows are ranked by, and those of like size."""
    values = {m: [float(row[m] or 0) for row in result.rows] for m in measures}
    main = next((m for m in measures if values[m] == sorted(values[m], reverse=True)), measures[0])
    largest = {m: max(map(abs, values[m])) for m in measures}
    low, high = largest[main] / WIDEST_RATIO, largest[main] * WIDEST_RATIO
    return [main, *(m for m in measures if m != main and low <= largest[m] <= high)]
