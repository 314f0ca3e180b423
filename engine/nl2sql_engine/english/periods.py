"""Reads English words for a day, a month or a year.

Quarters, weeks and dates such as 1/2/2031 are not read, since companies differ on what they mean.
"""

import calendar
import re
from contextlib import suppress
from datetime import date, timedelta

Period = tuple[date, date]
"""The first day, and the day after the last."""

_MONTHS = """january february march april may june july august september october november
    december""".split()  # noqa: SIM905
_MONTH = rf"(?P<month>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)})\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>[12]\d{3})"
_FORMS = [
    re.compile(form, re.ASCII).fullmatch
    for form in (
        rf"{_YEAR}(?:-(?P<month>\d\d)(?:-(?P<day>\d\d))?)?",
        rf"(?:{_DAY} )?{_MONTH},? {_YEAR}",
        rf"{_MONTH} {_DAY},? {_YEAR}",
    )
]
RELATIVE = ("today", "yesterday", "this month", "last month", "this year", "last year")


def period_of(words: str, today: date | None = None) -> Period | None:
    """Returns the period that the words name and nothing else. `RELATIVE` ones need `today`."""
    words = " ".join(words.lower().split())
    if today and words in RELATIVE:
        return _relative(words, today)
    for found in filter(None, (form(words) for form in _FORMS)):
        month, day = found["month"], found["day"]
        if month and not month.isdigit():
            month = str(1 + [name[:3] for name in _MONTHS].index(month[:3]))
        with suppress(ValueError):
            first = date(int(found["year"]), int(month or 1), int(day or 1))
            return _day(first) if day else _month(first) if month else _year(first)
    return None


def _relative(words: str, today: date) -> Period:
    is_last = words.startswith(("last", "yesterday"))
    around = _month if words.endswith("month") else _year if words.endswith("year") else _day
    return around(around(today)[0] - timedelta(days=1)) if is_last else around(today)


def _day(day: date) -> Period:
    return day, day + timedelta(days=1)


def _month(day: date) -> Period:
    first = day.replace(day=1)
    return first, first + timedelta(days=calendar.monthrange(day.year, day.month)[1])


def _year(day: date) -> Period:
    return date(day.year, 1, 1), date(day.year + 1, 1, 1)
