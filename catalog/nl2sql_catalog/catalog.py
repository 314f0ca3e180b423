"""A snapshot of one database, with the in-memory structures that retrieval searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nl2sql_catalog.joins import with_joins
from nl2sql_catalog.schema import Table
from nl2sql_catalog.store.index import Snapshot
from nl2sql_catalog.terms import Scores, Terms
from nl2sql_catalog.values import ValueIndex
from nl2sql_catalog.words import split_words, stem

SYNONYMS_A_WORD = 6
LEAST_LIKENESS = 0.45


@dataclass(frozen=True)
class Meaning:
    """What embeddings say of a question."""

    tables: Scores
    synonyms: Mapping[str, Mapping[str, float]]
    """For the stem of each of its words, the schema's nearest stems, with a strength up to 1."""


@dataclass(frozen=True)
class Vectors:
    """Of unit length, in the order of the catalog's tables and of its words."""

    tables: Scores
    words: Scores


class Catalog:
    """Tables go by number here: their place in `names`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.tables = with_joins(snapshot.tables)
        self.names = list(self.tables)
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.terms = Terms(list(self.tables.values()))
        self.values = ValueIndex(self.tables.values())
        self.vectors: Vectors | None = None
        self.parents = [
            {self.numbers[key.parent] for key in table.foreign_keys if key.parent != table.name}
            for table in self.tables.values()
        ]
        declared = [(t.name, k.parent) for t in snapshot.tables.values() for k in t.foreign_keys]
        self.with_declared_keys = {name for pair in declared for name in pair}
        self.neighbours = [set(parents) for parents in self.parents]
        for child, parents in enumerate(self.parents):
            for parent in parents:
                self.neighbours[parent].add(child)

    def meaning(self, question: Scores, words: Mapping[str, Scores]) -> Meaning | None:
        if self.vectors is None:
            return None
        synonyms: dict[str, dict[str, float]] = {}
        for word, vector in words.items() if self.terms.words else ():
            likeness = self.vectors.words @ vector
            close = np.flatnonzero(likeness > LEAST_LIKENESS)
            synonyms[stem(word)] = {
                stem(self.terms.words[n]): float(likeness[n] - LEAST_LIKENESS)
                / (1 - LEAST_LIKENESS)
                for n in close[np.argsort(-likeness[close])][:SYNONYMS_A_WORD]
            }
        return Meaning(self.vectors.tables @ question, synonyms)


def embedding_text(table: Table) -> str:
    name = " ".join(split_words(table.name.name))
    columns = ", ".join(" ".join(split_words(column.name)) for column in table.columns)
    return f"{name}: {table.comment} {columns}" if table.comment else f"{name}: {columns}"


def unit_rows(vectors: Sequence[Sequence[float] | Scores]) -> Scores:
    matrix = np.asarray(vectors, np.float32)
    return matrix / np.maximum(np.linalg.norm(matrix, axis=-1, keepdims=True), 1e-9)  # type: ignore[no-any-return]
