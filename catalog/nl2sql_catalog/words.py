"""Turns identifiers, questions and stored values into words that can be compared."""

import re
import unicodedata
from functools import lru_cache

import snowballstemmer

LONGEST_PHRASE = 6

STOP_WORDS = frozenset(
    """a about all an and any are as at be been by can did do does each every find for from give
    had has have how i in is it its list many me much no not of on or our please return show tell
    than that the their them there these they this those to us was we were what when where which
    who whose why with""".split()  # noqa: SIM905
)

_WORD = re.compile(r"[^\W\d_]+|\d+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]+")
_POSSESSIVE = re.compile("['\u2019]s$")
_PUNCTUATION = "\"'`\u2018\u2019\u201c\u201d.,;:?!()[]"


def fold(text: str) -> str:
    """Returns the text without letter case, accents and padding."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(text.casefold().split())


def split_words(text: str) -> list[str]:
    """Splits a name or a text into words: `OrderLine_ID2` gives order, line, id and 2."""
    return list(_split_words(text))


def content_words(text: str) -> list[str]:
    return [word for word in _split_words(text) if word not in STOP_WORDS]


def stems(text: str) -> list[str]:
    return [stem(word) for word in content_words(text)]


@lru_cache(maxsize=50_000)
def _split_words(text: str) -> tuple[str, ...]:
    """Chinese and Japanese have no spaces, so each pair of their characters counts as a word."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} ", text)
    return tuple(_WORD.findall(fold(_CAMEL_HUMP.sub(" ", spaced))))


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(max(1, len(run) - 1))]


def phrases(question: str) -> list[str]:
    """Returns every short run of the question's words that could be a value, in lower case."""
    words = question.split()
    found: dict[str, None] = {}
    for start in range(len(words)):
        for end in range(start + 1, min(start + LONGEST_PHRASE, len(words)) + 1):
            typed = " ".join(words[start:end])
            bare = typed.strip(_PUNCTUATION)
            # "US" and "IT" are values; "us" and "it" are not.
            if bare and (bare.lower() not in STOP_WORDS or (bare.isupper() and start > 0)):
                forms = (bare, typed.rstrip("?,"), _POSSESSIVE.sub("", bare))
                found.update(dict.fromkeys(form.lower() for form in forms if form))
    for run in _UNSPACED.findall(question):
        spans = (run[start : start + size] for start in range(len(run)) for size in range(2, 7))
        found.update(dict.fromkeys(spans))
    return list(found)


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    # A stemmer keeps state while it works, so threads must not share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def overlap(one: str, other: str) -> float:
    """Returns the share of their stems that two texts have in common."""
    own, theirs = set(stems(one)), set(stems(other))
    return len(own & theirs) / (len(own | theirs) or 1)


def has_name(text: str, name: str) -> bool:
    """True if the name stands in the text as a whole word, in any letter case."""
    text, name = text.lower(), name.lower()
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
