"""Tells from an English question's words what kind of question it is."""

import re

# Only orders that can mean nothing else. The model judges all others.
_ASKS_FOR_CHANGE = re.compile(
    r"""(please,?\s+|(can|could|would)\s+you\s+(please\s+)?)?
    ( (delete|erase|purge|wipe)\s+(all|every|from)\s
    | (drop|alter|truncate)\s+table\s
    | drop\s+database\s
    | insert\s+into\s
    | update\s+\S+\s+set\s+\S+\s*=
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_ABOUT_SCHEMA = re.compile(r"\b(tables|columns?|schemas?|(which|what) table)\b", re.IGNORECASE)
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
_ASKS_WHAT_TO_ASK = re.compile(r"what (questions )?(can|could|may) (i|we) ask( you)?\W*", re.I)
_FINAL_MARK = re.compile(r"""(?<=[\w'")])[?!.]$""")


def asks_for_change(question: str) -> bool:
    """True if the question is unmistakably an order to change data."""
    return bool(_ASKS_FOR_CHANGE.match(question))


def asks_what_to_ask(question: str) -> bool:
    return bool(_ASKS_WHAT_TO_ASK.fullmatch(question))


def may_be_about_schema(question: str) -> bool:
    return bool(_ABOUT_SCHEMA.search(question))


def is_vague(question: str) -> bool:
    """True if the question ranks or filters by a word that names no measure."""
    return bool(_VAGUE.search(question))


def is_complex(question: str, tables: int) -> bool:
    """True if the question seems to need many tables, or many kinds of operation."""
    return tables + sum(bool(sign.search(question)) for sign in _SIGNS_OF_COMPLEXITY) > 3


def without_final_mark(question: str) -> str:
    return _FINAL_MARK.sub("", question)
