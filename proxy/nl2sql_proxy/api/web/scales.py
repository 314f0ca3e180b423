"""Reads a result's columns as measures, periods and labels, for charts and for display."""

import calendar
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

from nl2sql_catalog.words import split_words
from nl2sql_proxy.api.runner import Column

Cells = Sequence[str | None]

_KEYS = frozenset(["id", "key", "code", "zip", "phone", "rank", "no", "nr"])
_RECENT_YEARS = range(1980, 2051)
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
_MONEY = re.compile(r"(?P<before>[-(]*)(?:[$€£¥₹] ?(-?[\d.,]+)|([\d.,\s]+?) ?[$€£¥₹])\)?")
_DIGITS = re.compile(r"(?P<whole>-?(?:\d+|[1-9]\d{0,2}(?:[.,\s]\d{3})+))(?:[.,](?P<cents>\d\d?))?")
_QUARTER = re.compile(r"Q(?P<q>[1-4])[ -/]?(?P<y>\d{4})|(?P<year>\d{4})[ -/]?Q(?P<quarter>[1-4])")
_MONTH_FORMATS = ("%Y-%m", "%b %Y", "%B %Y", "%b-%Y", "%Y %b", "%m/%Y", "%Y/%m")


@dataclass(frozen=True)
class Scale:
    """What one column's cells mean."""

    role: Literal["measure", "period", "label", "key"]
    numbers: list[float | None] | None = None
    """A measure's values, or each period's place on an axis, where the next period is 1 further."""
    labels: list[str | None] | None = None
    """Each period, written for reading."""
    is_regular: bool = True
    """False for moments in time, between which no period can be missing."""


def scale_of(column: Column, cells: Cells) -> Scale:
    if column.kind == "number":
        return _of_numbers(column.name, cells)
    if column.kind in ("time", "text") and any(cells):
        with suppress(ValueError, OverflowError):
            return _of_moments([_moment(cell) if cell else None for cell in cells], cells)
        with suppress(ValueError):
            if len({re.sub(r"[\d.,\s()-]", "", cell) for cell in cells if cell}) == 1:
                return Scale("measure", [_amount(cell) if cell else None for cell in cells])
    return Scale("label")


def _of_numbers(name: str, cells: Cells) -> Scale:
    numbers = [float(cell) if cell and math.isfinite(float(cell)) else None for cell in cells]
    *before, last = split_words(name) or [""]
    present = [number for number in numbers if number is not None]
    are_whole = all(number.is_integer() for number in present)
    if last in _PERIODS and are_whole and _SPANS.isdisjoint(before) and present:
        is_period = all(int(number) in _PERIODS[last] for number in present)
        return _of_period_numbers(last, numbers) if is_period else Scale("measure", numbers)
    if are_whole and present[2:] and all(int(number) in _RECENT_YEARS for number in present):
        return _of_period_numbers("year", numbers)
    is_id = last in ("to", "by") or (
        last.endswith("id") and not last.endswith(("paid", "bid", "valid", "void"))
    )
    return Scale("key") if last in _KEYS or (is_id and are_whole) else Scale("measure", numbers)


def _of_period_numbers(unit: str, numbers: list[float | None]) -> Scale:
    """Keeps an order such as October to March, which goes once over the end of the cycle."""
    order = list(dict.fromkeys(number for number in numbers if number is not None))
    falls = sum(later < earlier for earlier, later in pairwise(order))
    is_cyclic = unit not in ("year", "decade") and len(order) > 2
    wraps = is_cyclic and falls == 1 and order[-1] < order[0]
    cycle = max(order) if unit in ("week", "day") else len(_PERIODS[unit])

    def place(number: float) -> float:
        return (
            number / 10
            if unit == "decade"
            else number + (cycle if wraps and number < order[0] else 0)
        )

    def label(number: float) -> str:
        return calendar.month_abbr[int(number)] if unit == "month" else str(int(number))

    return Scale(
        "period",
        [None if number is None else place(number) for number in numbers],
        [None if number is None else label(number) for number in numbers],
    )


def _moment(text: str) -> datetime:
    text = " ".join(text.split())
    if quarter := _QUARTER.fullmatch(text):
        year, number = quarter["y"] or quarter["year"], quarter["q"] or quarter["quarter"]
        return datetime(int(year), 3 * int(number) - 2, 1)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return datetime.fromisoformat(text).replace(tzinfo=None)
    for form in _MONTH_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, form)
    raise ValueError(text)


def _of_moments(moments: Sequence[datetime | None], cells: Cells) -> Scale:
    """Finds the longest period at whose start they all lie."""
    present = [moment for moment in moments if moment]
    are_days = all(moment.time() == datetime.min.time() for moment in present)
    are_months = are_days and all(moment.day == 1 for moment in present)
    are_distinct = len(set(present)) > 2
    says_quarter = any(cell and _QUARTER.fullmatch(cell) for cell in cells)
    if says_quarter or (are_months and are_distinct and all(m.month % 3 == 1 for m in present)):
        months = 12 if not says_quarter and all(m.month == 1 for m in present) else 3
    else:
        months = 1
    seconds = 3600
    if are_days:
        seconds = 86_400 * (7 if are_distinct and len({m.weekday() for m in present}) == 1 else 1)

    def place(moment: datetime) -> float:
        if are_months:
            return (12 * moment.year + moment.month - 1) / months
        return moment.replace(tzinfo=UTC).timestamp() / seconds

    def label(moment: datetime, cell: str) -> str:
        if says_quarter:
            return cell
        # A single date is no month, even if it is the first of one.
        is_month = are_months and (len(set(present)) > 1 or not re.match(r"\d+-\d+-\d+", cell))
        day = "" if is_month else f"{moment.day} "
        return f"{day}{moment:%b %Y}" + ("" if are_days else f", {moment:%H:%M:%S}")

    return Scale(
        "period",
        [place(moment) if moment else None for moment in moments],
        [label(m, cell or "") if m else None for m, cell in zip(moments, cells, strict=True)],
        is_regular=all(not (m.minute or m.second or m.microsecond) for m in present),
    )


def _amount(text: str) -> float:
    """Reads money as a database writes it: with a sign for the currency, and groups of digits."""
    if not (money := _MONEY.fullmatch(text.strip())):
        raise ValueError(text)
    if not (digits := _DIGITS.fullmatch(money[2] or money[3])):
        raise ValueError(text)
    amount = float(f"{re.sub('[^0-9-]', '', digits['whole'])}.{digits['cents'] or 0}")
    return -amount if money["before"] else amount
