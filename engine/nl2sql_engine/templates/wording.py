"""Compares a question's words with a template's fixed words, and cuts out what fills its slots."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from nl2sql_catalog.words import fold
from nl2sql_engine.templates.placeholders import SLOT

ANCHOR_WORDS = 4
MOST_WORDS = 60
MOST_SPLITS = 10
_FINAL_MARKS = "?!. "
_TOKEN = re.compile(r"\w+|[^\w\s]")


def fixed_words(template: str) -> list[str]:
    return sorted({word for run in _runs(template) for word in run})


def anchor(template: str) -> str:
    """Returns the run of fixed words by which a template is looked up. The longest is rarest."""
    return max((text for run in _runs(template) for text in _windows(run)), key=len, default="")


@lru_cache(maxsize=1000)
def words_and_anchors(question: str) -> tuple[list[str], list[str]]:
    """Returns a question's words, and the anchors of all the templates that it could match."""
    words = _words(question)
    return words, list(set(_windows(words))) if len(words) <= MOST_WORDS else []


def splits(template: str, question: str) -> list[dict[str, str]]:
    """Returns each way to fill the slots. If there are very many, none is to be trusted."""
    names, runs = SLOT.findall(template), _runs(template)
    tokens = list(_TOKEN.finditer(question.rstrip(_FINAL_MARKS)))
    words = [fold(token[0]) for token in tokens]

    def fillings(slot: int, place: int) -> Iterator[list[str]]:
        """Matches the run before a slot, and yields the texts for that slot and the later ones."""
        start = place + len(runs[slot])
        if words[place:start] != runs[slot]:
            return
        if slot == len(names):
            yield from [[]] if start == len(words) else []
            return
        for end in range(start + 1, len(words) + 1):
            text = question[tokens[start].start() : tokens[end - 1].end()]
            yield from ([text, *rest] for rest in fillings(slot + 1, end))

    if not all(runs[1:-1]) and len(names) > 3:  # Slots side by side can be split in countless ways.
        return []
    found = []
    for texts in fillings(0, 0):
        filled = dict(zip(names, texts, strict=True))
        if [filled[name] for name in names] == texts:  # A name that stands twice has one value.
            found.append(filled)
        if len(found) > MOST_SPLITS:
            return []
    return found


def filled_in(template: str, texts: Mapping[str, str]) -> str:
    return SLOT.sub(lambda slot: texts[slot[1]], template)


def _words(text: str) -> list[str]:
    return [fold(word) for word in _TOKEN.findall(text)]


def _runs(template: str) -> list[list[str]]:
    """Returns the fixed words before each slot, and after the last."""
    *others, last = SLOT.split(template.rstrip(_FINAL_MARKS))[::2]
    return list(map(_words, [*others, last]))


def _windows(words: Sequence[str]) -> Iterator[str]:
    for start in range(len(words)):
        for end in range(start + 1, min(start + ANCHOR_WORDS, len(words)) + 1):
            yield " ".join(words[start:end])
