"""Checks a question before any work is spent on it."""

import re

from nl2sql_catalog.errors import BadInput, NotReadOnly, OverLimit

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
_SPACE_OR_QUOTED = re.compile(r"""((?<!\w)'[^'\n]*'|"[^"\n]*")|\s+""")
_FINAL_MARK = re.compile(r"""(?<=[\w'")])[?!.]$""")


def clean_question(text: str, longest: int, *, is_addition: bool = False) -> str:
    if len(text.strip()) > longest:
        raise OverLimit(
            f"the question has {len(text.strip())} characters; the limit is {longest}",
            hint="Shorten it, or raise [limits] question_characters.",
        )
    question = _SPACE_OR_QUOTED.sub(lambda found: found[1] or " ", text).strip().rstrip("; ")
    if not any(character.isalnum() for character in question):
        raise BadInput("the question is empty", hint="Ask, for example, how many orders there are.")
    require_text(question, "question")
    change = _ASKS_FOR_CHANGE.match(question)
    if change and (not is_addition or _STILL_A_CHANGE.search(change[0])):
        raise NotReadOnly(
            "the question asks for a change, and a question can only read",
            hint="To change data, write the SQL yourself.",
        )
    return question


def require_text(text: str, what: str) -> None:
    if re.search("[\0\ud800-\udfff]", text):
        raise BadInput(f"the {what} is not valid text", hint="Check the client's encoding.")


def is_vague(question: str) -> bool:
    """It ranks or filters by a word that names no measure."""
    return bool(_VAGUE.search(question))


def is_complex(question: str, tables: int) -> bool:
    """By how many tables it seems to need, and how many kinds of operation."""
    return tables + sum(bool(sign.search(question)) for sign in _SIGNS_OF_COMPLEXITY) > 3


def canonical(question: str) -> str:
    """Ignores only what cannot change the answer: letter case may matter in a value."""
    return question[:1].lower() + without_final_mark(question[1:])


def without_final_mark(question: str) -> str:
    return _FINAL_MARK.sub("", question)
