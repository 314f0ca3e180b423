"""Finds a question's words among the stored values, despite case, accents, padding and typos."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.words import fold, phrases, stems

SHORTEST_MISTYPED = 5
MOST_NEAR = 5
LONGEST_CODE = 3


class StoredValue(NamedTuple):
    """A value as it is stored, with the table and column that hold it."""

    table: TableName
    column: str
    value: str
    path: tuple[str, ...] = ()
    """Where it stands within the column's JSON or array, if it is nested."""


class ValueIndex:
    """An index of the sampled values of all columns, which finds them despite typos."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self._exact: dict[str, list[StoredValue]] = defaultdict(list)
        # One slip leaves either the first two letters or the last two as they were.
        self._by_ends: dict[tuple[str, int], list[str]] = defaultdict(list)
        # A large schema is searched twice: for a shortlist, and among what is visible.
        self._near = lru_cache(maxsize=1000)(self._find_near)
        for table in tables:
            for column in table.columns:
                for value in (column.values if column.is_text else ()) + column.labels:
                    if not value.strip().isdigit():  # Numbers in questions are rarely stored text.
                        self._exact[fold(value)].append(StoredValue(table.name, column.name, value))
        for folded in filter(_may_be_mistyped, self._exact):
            for ends in _ends(folded):
                self._by_ends[ends, len(folded)].append(folded)

    def exact(self, question: str, known: Container[str]) -> Iterator[StoredValue]:
        """Yields the values that the question has, but for short ones that are `known` stems.

        Beside columns named id, the word "id" does not mean Indonesia.
        """
        for phrase in dict.fromkeys(map(fold, phrases(question))):
            if len(phrase) > LONGEST_CODE or phrase not in known:
                yield from self._exact.get(phrase, ())

    def mistyped(
        self, question: str, found: Iterable[StoredValue], known: Container[str]
    ) -> Iterator[StoredValue]:
        """Yields the values that are one typo away from a phrase of the question.

        A phrase is skipped if it is part of a value that was `found`, or consists of `known` stems.
        """
        taken = {word for value in found for word in fold(value.value).split()}
        for phrase in dict.fromkeys(map(fold, phrases(question))):
            is_explained = taken.issuperset(phrase.split()) or all(
                s in known for s in stems(phrase)
            )
            # "based" is a word, and no mistake for Basel.
            is_inflected = phrase.endswith(("ed", "ing")) and phrase in question
            if _may_be_mistyped(phrase) and not (is_explained or is_inflected):
                for folded in self._near(phrase):
                    if folded not in fold(question):
                        yield from self._exact[folded]

    def _find_near(self, phrase: str) -> list[str]:
        sizes = range(len(phrase) - 1, len(phrase) + 2)
        buckets = (self._by_ends.get((ends, size), ()) for ends in _ends(phrase) for size in sizes)
        found = {
            value
            for bucket in buckets
            for value, *_ in process.extract(phrase, bucket, scorer=OSA.distance, score_cutoff=1)
        }
        return sorted(found)[:MOST_NEAR]


def _may_be_mistyped(text: str) -> bool:
    """False for codes and dates, where one changed digit means another thing."""
    return len(text) >= SHORTEST_MISTYPED and not any(map(str.isdigit, text))


def _ends(text: str) -> tuple[str, str]:
    return text[:2] + "*", "*" + text[-2:]
