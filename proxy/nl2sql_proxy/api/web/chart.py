"""Picks a chart from the shape of a result. Where one could mislead, there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nl2sql_catalog.words import split_words
from nl2sql_proxy.api.runner import Result
from nl2sql_proxy.api.web.scales import Scale, scale_of

MOST_BARS, MOST_SERIES = 40, 8
WIDEST_RATIO = 20
HIGHEST_GRADE = 10
_COUNTS = frozenset(["count", "cnt", "n", "num", "number"])


@dataclass(frozen=True)
class Chart:
    """A chart for a result. It names columns by their position, from 0."""

    kind: Literal["number", "bar", "line", "scatter"]
    x: int | None
    y: list[int]
    series: int | None = None


def scales_of(result: Result) -> list[Scale]:
    return [
        scale_of(column, [row[place] for row in result.rows])
        for place, column in enumerate(result.columns)
    ]


def pick_chart(result: Result, scales: Sequence[Scale]) -> Chart | None:
    if result.truncated or not result.rows:
        return None

    def places(*wanted: str) -> list[int]:
        return [place for role in wanted for place, own in enumerate(scales) if own.role == role]

    measures, labels = places("measure"), places("label", "period") or places("key")
    if len(result.rows) == 1:
        is_figure = len(scales) == 1 and (measures or result.columns[0].kind == "number")
        return Chart("number", None, [0]) if is_figure else None
    if len(scales) == len(measures) == 2 and _is_grade(scales[0]):
        return Chart("bar", 0, [1])
    if not (measures and labels):
        return Chart("scatter", measures[0], measures[1:]) if len(measures) == 2 else None
    return _along_labels(result, scales, labels, measures)


def _is_grade(scale: Scale) -> bool:
    """True for small whole numbers that each stand once, such as ratings that were grouped by."""
    numbers = scale.numbers or []
    are_small = all(number is None or number in range(HIGHEST_GRADE + 1) for number in numbers)
    return are_small and len(set(numbers)) == len(numbers)


def _along_labels(
    result: Result, scales: Sequence[Scale], labels: Sequence[int], measures: Sequence[int]
) -> Chart | None:
    def count(*places: int) -> int:
        return len({tuple(row[place] for place in places) for row in result.rows})

    # A label that repeats would have its bars drawn on top of each other.
    x, series = next((x for x in labels if count(x) == len(result.rows)), None), None
    if x is None and len(labels) == 2 and count(*labels) == len(result.rows):
        x, series = sorted(
            labels, key=lambda place: (scales[place].role != "period", -count(place))
        )
    if x is None or (series is not None and count(series) > MOST_SERIES):
        return None
    y = _on_one_scale(result, scales, measures)[: MOST_SERIES if series is None else 1]
    is_period = scales[x].role == "period"
    if is_period and series is None and len(labels) > 1:
        return None  # Another label tells its rows apart, as the year does beside the month.
    if is_period and all(row[x] for row in result.rows):
        return Chart("line", x, y, series)
    return Chart("bar", x, y, series) if count(x) <= MOST_BARS else None


def _on_one_scale(result: Result, scales: Sequence[Scale], measures: Sequence[int]) -> list[int]:
    """Picks the measures for one axis: the main one, and those of like size."""
    values = {m: [number or 0 for number in scales[m].numbers or ()] for m in measures}
    largest = {m: max(map(abs, values[m])) for m in measures}

    def is_like(one: int, other: int) -> bool:
        return largest[one] / WIDEST_RATIO <= largest[other] <= largest[one] * WIDEST_RATIO

    def is_count(place: int) -> bool:
        """A count is what its name says it is, or small whole numbers beside a larger amount."""
        is_named = not _COUNTS.isdisjoint(split_words(result.columns[place].name))
        is_small = not is_like(place, max(measures, key=largest.__getitem__))
        return is_named or (is_small and all(float(value).is_integer() for value in values[place]))

    amounts = [m for m in measures if not is_count(m)] or measures
    main = next((m for m in amounts if values[m] == sorted(values[m], reverse=True)), amounts[0])
    return [main, *(m for m in measures if m != main and is_like(main, m))]
