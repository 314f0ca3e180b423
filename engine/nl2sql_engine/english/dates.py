"""Keeps fixed dates out of the SQL for a question about "last month", which is pinned for good."""

import re
from collections.abc import Sequence

from nl2sql_catalog.errors import QueryError

_UNIT = r"""(hour|day|week|weekend|month|quarter|year|\w+day|spring|summer|autumn|fall|winter
    |january|february|march|april|may|june|july|august|september|october|november|december)s?"""
_RELATIVE = re.compile(
    rf"""\b( today | yesterday | tomorrow | [ymq]td | {_UNIT}[ -](ago|to[ -]date)
    | (this|last|past|next|previous|prior|current|coming)\ (\w+\ ){{0,2}}{_UNIT} )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ABOUT_NOW = re.compile(r"\b(now|current|recent|overdue|upcoming|how old|so far)", re.IGNORECASE)
_STATED_YEAR = re.compile(r"\b(19|20)\d\d\b|('|\bFY ?)\d\d\b", re.IGNORECASE)
_YEAR = re.compile(r"(')?(?<![\w.])((?:19|20)\d\d)(?:\d{4})?(?![\w.])")
_FIXED_MONTH = re.compile(r"(month|quarter|%m)\b[^=]{0,40}\) *= *'?\d", re.IGNORECASE)
_CLOCK = re.compile(r"\b(current_(date|time)|now\b|curdate|localtime|sysdate|max\b)", re.IGNORECASE)
YEARS_AS_TEXT, YEARS_AS_NUMBER = 50, 10


def needs_today(question: str) -> bool:
    """True if an English question refers to the current date."""
    return bool(_RELATIVE.search(question) or _ABOUT_NOW.search(question))


def refuse_frozen_dates(sql: str, question: str, today: Sequence[str]) -> None:
    if today and not _STATED_YEAR.search(question) and _is_frozen(sql, question, today[0]):
        raise QueryError(
            "the SQL has a fixed date where the question has one relative to today",
            hint="Compute it from CURRENT_DATE.",
        )


def _is_frozen(sql: str, question: str, date: str) -> bool:
    has_year = any(
        abs(int(year) - int(date[:4])) <= (YEARS_AS_TEXT if is_text else YEARS_AS_NUMBER)
        for is_text, year in _YEAR.findall(sql)
    )
    has_month = _FIXED_MONTH.search(sql) and _RELATIVE.search(question) and not _CLOCK.search(sql)
    return date in sql or bool(has_month) or (has_year and needs_today(question))
