"""Finds a date that the SQL writes out though the question does not, in whatever language.

Such a date was worked out from today's, and a pin would keep it for good.
"""

import re
from collections.abc import Iterator
from datetime import date, timedelta

import sqlglot
from sqlglot.tokenizer_core import TokenType

from nl2sql_engine.doubts.doubt import Doubt
from nl2sql_engine.english.dates import names_relative_period

# Dates further from today stand for "always" or "never", and such numbers are rarely years.
YEARS_AS_TEXT, YEARS_AS_NUMBER = 50, 10
_DATE = re.compile(r"((?:19|20)\d\d)(?:[-/]\d\d?\b.*|-[QW]\d+|-?%|[01]\d(?:[0-3]\d)?)?", re.DOTALL)
_STATED_YEAR = re.compile(r"(?<!\d)(\d{4})(?:\d\d|\d{4})?(?!\d)")
_SHORT_YEAR = re.compile(r"(?:(?<=['\u2019/.A-Za-z-])|(?<=FY )|(?<=Q\d ))\d\d(?!\d)|\d\d(?=年)")
_FIXED_MONTH = re.compile(r"(month|quarter|%m)\b[^=]{0,40}\) {0,9}= {0,9}'?\d+'?", re.IGNORECASE)
_CLOCK = re.compile(r"\b(current_(date|time)|now\b|curdate|localtime|sysdate|max\b)", re.IGNORECASE)


def may_have_dates(sql: str) -> bool:
    """A quick test, which spares most queries the asking for today's date."""
    return bool(re.search(r"(19|20)\d\d", sql) or _FIXED_MONTH.search(sql))


def frozen_date(
    sql: str, dialect: str, question: str, today: date, given: str = ""
) -> Doubt | None:
    """Returns a doubt about the first such date. Those in the text `given` are accounted for."""
    # Where "last month" is not computed from the clock, a year in the question excuses nothing.
    lacks_clock = names_relative_period(question) and not _CLOCK.search(sql)
    unstated = _unstated(sql, dialect, question, today, trusts_years=not lacks_clock)
    written = next((text for text in unstated if text not in given), "")
    if not written and lacks_clock and _FIXED_MONTH.search(sql):
        written = "the number of a month or quarter"
    if not written:
        return None
    return Doubt(
        f"the SQL writes out {written[:40]}, which the question does not, so it may go out of date",
        "Compute any date that is relative to today from CURRENT_DATE.",
        outdates=True,
    )


def _unstated(
    sql: str, dialect: str, question: str, today: date, *, trusts_years: bool
) -> Iterator[str]:
    stated = {int(year) for year in _STATED_YEAR.findall(question)}
    short = [int(year) for year in _SHORT_YEAR.findall(question)]
    stated |= {century + year for year in short for century in (1900, 2000)}
    numbers = {int(number) for number in re.findall(r"\d{1,8}", question)}
    around_now = {str(today + timedelta(days)) for days in (-1, 0, 1)}
    for text, is_string in _literals(sql, dialect):
        if not (found := _DATE.fullmatch(text)) or text in question:
            continue
        year = int(found[1])
        if not is_string and len(text) == len("203101"):
            continue
        is_near = abs(year - today.year) <= (YEARS_AS_TEXT if is_string else YEARS_AS_NUMBER)
        # A period of one year can end in the next, or as a fiscal year begin in the last.
        is_stated = bool(stated & {year - 1, year, year + 1})
        if not trusts_years:
            is_stated = year in stated and year != today.year
            is_stated |= year in stated and text[4:] in ("", "-01-01")
        if text[:10] in around_now and text[5:10] not in ("01-01", "12-31"):
            day = int(text[8:10])
            is_stated &= day == 1 or day >= 30 or bool(numbers & {day - 1, day, day + 1})
        if is_near and not is_stated:
            yield text


def _literals(sql: str, dialect: str) -> list[tuple[str, bool]]:
    try:
        tokens = sqlglot.tokenize(sql, dialect)
    except sqlglot.TokenError:
        return []
    kinds = (TokenType.STRING, TokenType.NUMBER)
    return [(t.text, t.token_type is TokenType.STRING) for t in tokens if t.token_type in kinds]
