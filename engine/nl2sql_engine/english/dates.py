"""Tells from an English question's words whether it speaks of the present."""

import re

_UNIT = r"""(hour|day|week|weekend|month|quarter|year|\w+day|spring|summer|autumn|fall|winter
    |january|february|march|april|may|june|july|august|september|october|november|december)s?"""
# "The last quarter of any year" and "the previous day in each month" are not relative to today.
_RELATIVE = re.compile(
    rf"""\b( today | yesterday | tomorrow | [ymq]td | {_UNIT}[ -]ago | to[ -]date
    | (this|last|past|next|previous|prior|current|coming)\ (\w+\ ){{0,2}}{_UNIT}
      (?!\ (of|(in|for)\ (each|every|any|a)|before|after)\b) )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ABOUT_NOW = re.compile(r"\b(now|current|recent|overdue|upcoming|how old|so far)", re.IGNORECASE)


def names_relative_period(question: str) -> bool:
    """True for words such as "last month" or "two days ago"."""
    return bool(_RELATIVE.search(question))


def needs_today(question: str) -> bool:
    """True if the question may refer to the current date."""
    return names_relative_period(question) or bool(_ABOUT_NOW.search(question))
