"""Execution accuracy: does a query give the rows that the gold query gives?"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal

Result = Sequence[Sequence[object]]
Column = tuple[Hashable, ...]

SIGNIFICANT_DIGITS = 12
_Z_95 = 1.96


def same_result(gold: Result, given: Result, *, ordered: bool) -> bool:
    """Columns may come in any order. Duplicate rows count; row order only if `ordered`."""
    if len(gold) != len(given) or (gold and len(gold[0]) != len(given[0])):
        return False
    wanted, offered = _columns(gold), _columns(given)
    if ordered:
        return Counter(wanted) == Counter(offered)
    return any(True for _ in _arrangements(wanted, offered, []))


def confidence_interval(correct: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for the share of correct answers."""
    share, pull = correct / total, _Z_95**2 / total
    centre = share + pull / 2
    spread = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (centre - spread) / (1 + pull), (centre + spread) / (1 + pull)


def _columns(result: Result) -> list[Column]:
    return [tuple(map(_comparable, column)) for column in zip(*result, strict=True)]


def _comparable(value: object) -> Hashable:
    """Returns a value in a form in which 2, 2.0 and a numeric 2.00 are equal."""
    if isinstance(value, float | Decimal) and not (math.isfinite(value) and value == int(value)):
        value = float(f"{float(value):.{SIGNIFICANT_DIGITS}g}")
        return b"nan" if math.isnan(value) else value
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return value if isinstance(value, Hashable) else repr(value)


def _arrangements(
    wanted: list[Column], offered: list[Column], placed: list[Column]
) -> Iterator[list[Column]]:
    """Orders of the offered columns that give the wanted rows, abandoned at the first misfit."""
    if Counter(zip(*placed, strict=True)) != Counter(zip(*wanted[: len(placed)], strict=True)):
        return
    if not offered:
        yield placed
    for column in dict.fromkeys(offered):
        others = offered.copy()
        others.remove(column)
        yield from _arrangements(wanted, others, [*placed, column])


def row_counts(result: Result) -> Counter[Hashable]:
    """Counts the rows, each as the bag of its values, so that column order does not matter."""
    return Counter(map(_bag, result))


def row_difference(one: Result, other: Result) -> Result:
    left, surplus = row_counts(other), []
    for row in one:
        left[bag := _bag(row)] -= 1
        if left[bag] < 0:
            surplus.append(row)
    return surplus


def _bag(row: Sequence[object]) -> Hashable:
    return frozenset(Counter(map(_comparable, row)).items())
