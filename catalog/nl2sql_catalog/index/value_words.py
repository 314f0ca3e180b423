"""Finds stored values by some of their words, also within JSON and arrays."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator

from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.schema import Table
from nl2sql_catalog.words import content_words, stem, stems

MOST_WORDS = 6
SHORTEST_WORD = 3
MOST_HOLDERS = 1000
MOST_PARTIAL_MATCHES = 5


class ValueWords:
    """An index from the stem of a word to the sampled values that have it."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self._holders: dict[str, list[StoredValue]] = defaultdict(list)
        for table in tables:
            for column in table.columns:
                for value in column.values + column.labels:
                    self._add(StoredValue(table.name, column.name, value))
                for part in column.parts:
                    for value in part.values if part.path else ():
                        self._add(StoredValue(table.name, column.name, value, part.path))

    def find(
        self, question: str, may_see: Callable[[StoredValue], bool], known: Container[str]
    ) -> Iterator[StoredValue]:
        """Yields the values whose words the question all has, and then those with a rare word.

        A word that is `known` from the schema's names does not single out a value.
        """
        asked, partial = set(stems(question)), []
        for word in dict.fromkeys(content_words(question)):
            holders = list(filter(may_see, self._holders.get(stem(word), ())))
            for found in holders:
                own = set(stems(found.value))
                if own <= asked and (len(own) > 1 or found.path):
                    yield found
            spelled = [f for f in holders if word in content_words(f.value) and _is_name(f.value)]
            if stem(word) not in known and len(spelled) <= MOST_PARTIAL_MATCHES:
                partial += spelled
        yield from partial

    def _add(self, found: StoredValue) -> None:
        words = content_words(found.value)
        if len(words) <= MOST_WORDS and (len(words) > 1 or found.path):
            for own in {stem(w) for w in words if len(w) >= SHORTEST_WORD and w.isalpha()}:
                if len(holders := self._holders[own]) < MOST_HOLDERS:
                    holders.append(found)


def _is_name(value: str) -> bool:
    """False for a phrase or a sentence, any of whose words a question may have by chance."""
    words = [word for word in value.split() if content_words(word)]
    return len(words) <= 2 or not any(word[0].islower() for word in words)
