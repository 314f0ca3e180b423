"""Tells from an English question's words whether it asks for a change, is vague, or is hard."""

import re

_ASKS_FOR_CHANGE = re.compile(
    r"""(please,?\s+|(can|could|would)\s+you\s+(please\s+)?)?
    ( (delete|erase|truncate|purge|wipe|rename|revoke)\s
    | (drop|alter|create)\s+((the|a|an|all|every)\s+)?(\w+\s+)?(tables?|views?|index|database)\s*$
    | (drop|alter)\s+(table|view|index|database|schema)\s
    | add\s+(a|an|new|another)\s
    | (set|change(?!\s+(in|of|over|from)\b))\s.*\bto\b
    | (raise|increase|decrease|lower|reduce)\s+(all|every|each|the)\b.*\bby\s+\d
    | remove\s+(?!duplicate)
    | insert\s.*\binto\b
    | update\s+(?!me\b|us\b|on\b).*\b(set|to)\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# "Remove the cancelled ones" and "add a total" change only the answer before them.
_STILL_A_CHANGE = re.compile(r"\b(delete|erase|truncate|purge|wipe|revoke|insert|update)\b", re.I)
_VAGUE = re.compile(
    r"""\b(best|worst|top|biggest|popular|important|valuable|successful|loyal|(in)?active|recent(ly)?
    |good|bad|lately)\b(?!.*\b(by|in\ terms\ of|based\ on)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_SIGNS_OF_COMPLEXITY = [
    re.compile(rf"\b({words})\b", re.IGNORECASE)
    for words in (
        r"(than|above|below) (the |their |its )?(average|mean|median|any|all|every|that|those)",
        r"not|never|without|no|except|neither",
        r"both|as well as|also",
        r"each|per|every",
        r"most|least|fewest|highest|lowest|largest|smallest|top",
        r"ratio|percent\w*|share|proportion|growth|change|difference|compar\w+|rank\w*|running",
    )
]
_FINAL_MARK = re.compile(r"""(?<=[\w'")])[?!.]$""")


def asks_for_change(question: str, *, is_follow_up: bool) -> bool:
    """True if the question opens like an order to change data."""
    change = _ASKS_FOR_CHANGE.match(question)
    return bool(change and (not is_follow_up or _STILL_A_CHANGE.search(change[0])))


def is_vague(question: str) -> bool:
    """True if the question ranks or filters by a word that names no measure."""
    return bool(_VAGUE.search(question))


def is_complex(question: str, tables: int) -> bool:
    """True if the question seems to need many tables, or many kinds of operation."""
    return tables + sum(bool(sign.search(question)) for sign in _SIGNS_OF_COMPLEXITY) > 3


def without_final_mark(question: str) -> str:
    return _FINAL_MARK.sub("", question)
