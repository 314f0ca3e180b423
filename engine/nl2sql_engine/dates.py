"""A question about last month is pinned for good, so its SQL must read the clock."""

import re
from collections.abc import Sequence

from nl2sql_catalog.errors import QueryError

_UNIT = r"(hour|day|week|weekend|month|quarter|year|\w+day)s?"
_RELATIVE = re.compile(
    rf"""\b( today | yesterday | tomorrow | [ymq]td | {_UNIT}[ -](ago|to[ -]date)
    | (this|last|past|next|previous|prior|current|coming)\ (\w+\ ){{0,2}}{_UNIT} )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ABOUT_NOW = re.compile(r"\b(now|current|recent|overdue|upcoming|how old|so far)", re.IGNORECASE)
_YEAR = re.compile(r"(?<![\w.])((?:19|20)\d\d)(?:\d{4})?(?![\w.])")
NEAR_YEARS = 30


def needs_today(question: str) -> bool:
    """As far as English tells."""
    return bool(_RELATIVE.search(question) or _ABOUT_NOW.search(question))


def refuse_frozen_dates(sql: str, question: str, today: Sequence[str]) -> None:
    if not today:
        return
    date, said = today[0], set(re.findall(r"\d+", question))
    unsaid = {year for year in _YEAR.findall(sql) if not said & {year, year[2:]}}
    near = {year for year in unsaid if abs(int(year) - int(date[:4])) <= NEAR_YEARS}
    if (near and _RELATIVE.search(question)) or (date in sql and date[:4] in unsaid):
        raise QueryError(
            "the SQL has a fixed date where the question has one relative to today",
            hint="Compute it from CURRENT_DATE.",
        )
