"""Tells when two English questions surely ask the same.

Embeddings cannot: to them January is next to February, and "from A to B" is "from B to A". So
only wording that carries no meaning is evened out. Every other word must agree, in its order.
"""

import re

from nl2sql_catalog.words import STOP_WORDS
from nl2sql_engine.english.phrasing import without_final_mark

_TOKEN = re.compile(r"""(?<!\w)'[^']*'(?!\w)|"[^"]*"|\d[\d.,:/-]*\d|\w+(?:['\u2019]\w+)?|\S""")
_TEXT_IN_SQL = re.compile(r"'((?:[^']|'')*)'")
_NUMBERS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
_SINGLES_OUT = re.compile(r"\b(top|bottom|first|last|next|past|most|least|worst|\w+est)\b")
_NOUN = rf"(?!(?:{'|'.join(sorted(STOP_WORDS))}) )[a-z]+"
# "The number of orders" is a count, but "the number of order 17" is not.
_PLURAL = rf"(?:{_NOUN} ){{0,2}}(?:{_NOUN}(?<![sui])s|people|children|men|women) "
_REWORDINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^ (please |(can|could|would) you |i (want|need|would like) to (know|see) )+", " "),
        (r"^ ((show|give|find|tell|get)( me| out)? )", " "),
        # "List price" and "return date" are nouns.
        (r"^ (list|return|display) (?=(the|all|each|every|how|a|an) )", " "),
        (r"^ (what's|(what|which|who) (is|are)|what|which) ", " "),
        (r"(^| of) all( of)? (?=[^\W\d])", r"\1 "),
        (rf"(^| and| the) ((total )?number of (?={_PLURAL})|count of )", r"\1 # "),
        (r" how many |^ count( the)? (# )?", " # "),
        (r"( (are there|is there|there are|do we have|exist|please))+ $", " "),
        (r" # (.*?)( are there)? in total $", r" # \1 "),
        (r" # (.*) are there ", r" # \1 "),
        (r"^ an? ", " any "),  # One, where the plural asks for all.
        (r" (the|a|an|do|does)(?= [\w#])", ""),
        (r" ((that|which|who) )?(has|have|having) (?!.*\b(is|are|was|were|has|have) )", " with "),
        # After "with", a verb tells whom the rest is about.
        (r"^((?:(?! with ).)*?)( that| which| who)? (is|are) ", r"\1 "),
        (r" were ", " was "),
        (r" have ", " has "),
        (r" (for|in|of) each ", " per "),
        (r"(^| #) (different|unique) (?!from|to|than)", r"\1 distinct "),
        (r" (mean|avg) (?=\w)", " average "),
        (r" (max|min) ", r" \1imum "),
        (r" ((greater|higher|larger|bigger) than|above) (?=\d)", " more than "),
        (r" ((fewer|lower|smaller) than|below) (?=\d)", " less than "),
        (r" (ordered|sorted) (in )?(?=(ascending|descending|alphabetical)\b)", " sorted "),
        (r" ordered by (?=\w+ (ascending|descending))", " sorted by "),
        (r" , and ", " and "),
    )
]


def gist(question: str) -> str:
    """Returns a form of the question that is equal for its paraphrases."""
    first, *others = _TOKEN.findall(without_final_mark(question)) or [""]
    words = [first.lower() if first[1:].islower() or first == "I" else first, *others]
    # A quoted value is sealed, so that no rule reaches into it.
    sealed = (f"'{word[1:-1].encode().hex()}'" if word[:1] in "'\"" else word for word in words)
    text = f" {' '.join(str(_NUMBERS.index(w)) if w in _NUMBERS else w for w in sealed)} "
    for pattern, replacement in _REWORDINGS:
        text = pattern.sub(replacement, text)
    if _SINGLES_OUT.search(text):  # "The top customer" is not "the top customers".
        return text.strip()
    return " ".join(map(_singular, text.split()))


def is_paraphrase(question: str, other: str, its_sql: str) -> bool:
    """True if both have one gist, and spell alike what the other's SQL took for a value."""
    words = [without_final_mark(text).lower() for text in (question, other)]
    is_alike = gist(question) == gist(other) or words[0] == words[1]
    return is_alike and spells_values_alike(question, other, its_sql)


def spells_values_alike(question: str, other: str, its_sql: str) -> bool:
    """True if two questions have the same words of the SQL's texts, in the same letter case."""
    values = {w.lower() for text in _TEXT_IN_SQL.findall(its_sql) for w in re.findall(r"\w+", text)}
    ours, theirs = (
        [word for word in re.findall(r"\w+", text[:1].lower() + text[1:]) if word.lower() in values]
        for text in (question, other)
    )
    return ours == theirs and _codes(question) == _codes(other)


def _codes(question: str) -> list[str]:
    """Returns the common words that stand out by their capitals, as IT in "staff in IT"."""
    words = ["", *re.findall(r"\w+", question), ""]
    return [
        word
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
        if word[1:].isupper() and word.lower() in STOP_WORDS
        if not (before[1:].isupper() or after[1:].isupper())
    ]


def _singular(word: str) -> str:
    if not (word.islower() and word.isalpha() and word[3:]) or word.endswith(("ss", "us", "is")):
        return word
    return word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")
