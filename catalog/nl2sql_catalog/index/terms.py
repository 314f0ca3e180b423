"""The words of a schema's names, and which tables have them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25Plus

from nl2sql_catalog.schema import Table
from nl2sql_catalog.words import content_words, split_words, stem, stems

Scores = NDArray[np.float32]

NAME_WEIGHT = 3
SHORTEST_PART = 4
SMALLEST_FAMILY = 3
MOST_WORDS = 20_000


class Terms:
    """The keyword index of a schema, which scores tables by BM25 over the stems of their words."""

    def __init__(self, tables: Sequence[Table]) -> None:
        names = [[t.name.name, *(column.name for column in t.columns)] for t in tables]
        written = Counter(word for own in names for name in own for word in content_words(name))
        parts = {word: _parts(word, written) for word in written}

        def stems_of(name: str) -> list[str]:
            return [stem(part) for word in content_words(name) for part in parts[word]]

        self.in_names = [set(stems_of(own[0])) for own in names]
        self.in_own_names = [
            set(stems_of(name)) for name in _without_prefixes([o[0] for o in names])
        ]
        self.in_columns = [[set(stems_of(name)) for name in own[1:]] for own in names]
        self.in_any_name = {stem(part) for own in parts.values() for part in own}
        commonest = (word for word, _ in written.most_common(MOST_WORDS)[::-1] if len(word) > 2)
        self.words = sorted({stem(word): word for word in commonest if word.isalpha()}.values())
        """One spelling of each stem, to be embedded."""
        documents = []
        for table, name, columns in zip(tables, self.in_names, self.in_columns, strict=True):
            prose = " ".join(
                [table.name.schema, table.comment, *(c.comment for c in table.columns)]
            )
            documents.append([*name] * NAME_WEIGHT + [s for c in columns for s in c] + stems(prose))
        self._count = len(tables)
        self.anywhere = _postings([set(document) for document in documents])
        # This variant's weights stay positive however few the tables are.
        self._bm25 = BM25Plus(documents, delta=0) if any(documents) else None
        if self._bm25:
            self._bm25.doc_len = np.array(self._bm25.doc_len)  # Or it is converted at each use.

    def rarity(self, term: str) -> float:
        """Returns how rare a term is: 0 if every table has it, and up to 1."""
        holders = len(self.anywhere.get(term, ()))
        return math.log((self._count + 1) / max(holders, 1), self._count + 1)

    def of_question(self, question: str) -> list[str]:
        """Returns a question's stems, and those of adjacent words that the schema joins."""
        joined = (stem(one + other) for one, other in pairwise(split_words(question)))
        return list(dict.fromkeys([*stems(question), *(j for j in joined if j in self.anywhere)]))

    def keyword_scores(self, terms: Sequence[str]) -> Scores:
        scores = np.zeros(self._count, np.float32)
        for term in terms:
            if self._bm25 and (holders := self.anywhere.get(term)):
                scores[holders] += self._bm25.get_batch_scores([term], holders)
        return scores


def _without_prefixes(names: Sequence[str]) -> list[str]:
    """In `store_orders`, beside `store_staff` and `store_items`, the table's own name is orders."""
    split = [tuple(split_words(name)) for name in names]
    families = Counter(words[:size] for words in split for size in range(1, len(words)))
    cuts = (
        max((n for n in range(len(w)) if families[w[:n]] >= SMALLEST_FAMILY), default=0)
        for w in split
    )
    return [" ".join(words[cut:]) for words, cut in zip(split, cuts, strict=True)]


def _postings(documents: Sequence[set[str]]) -> dict[str, list[int]]:
    postings = defaultdict(list)
    for number, document in enumerate(documents):
        for term in document:
            postings[term].append(number)
    return dict(postings)


def _parts(word: str, written: Mapping[str, int]) -> list[str]:
    """`securitygroups` also gives security and groups, if the schema has them as words."""
    for cut in range(SHORTEST_PART, len(word) - SHORTEST_PART + 1):
        head, rest = word[:cut], word[cut:]
        if head in written or head + "s" in written:
            parts = _parts(rest, written)
            if parts[1:] or any(
                form in written for form in (rest, rest + "s", rest.removesuffix("s"))
            ):
                return [word, head, *(parts[1:] or parts)]
    return [word]
