"""A snapshot of one database, with the in-memory structures that retrieval searches."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from nl2sql_catalog.index.copies import base_name, stale_copies
from nl2sql_catalog.index.joins import with_joins
from nl2sql_catalog.index.meanings import find_meanings
from nl2sql_catalog.index.polymorphism import discriminator
from nl2sql_catalog.index.terms import Scores, Terms
from nl2sql_catalog.index.value_words import ValueWords
from nl2sql_catalog.index.values import ValueIndex
from nl2sql_catalog.schema import Place, Table, TableName
from nl2sql_catalog.store.index import Snapshot
from nl2sql_catalog.words import split_words, stem

LARGE_TABLES = 1000


@dataclass(frozen=True)
class SemanticScores:
    """The similarity of a question to a schema's tables and words, by their embeddings."""

    tables: Scores
    synonyms: Mapping[str, Mapping[str, float]]
    """For the stem of each of its words, the schema's nearest stems, with a strength up to 1."""


@dataclass(frozen=True)
class Vectors:
    """The embeddings that are kept in memory, in the order of the catalog's tables and words."""

    tables: Scores | None
    """None if the schema is small enough for the store to search it quickly."""
    words: Scores


class Catalog:
    """The index of one database as it is searched in memory.

    A table's number is its position in `names`.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.copies = stale_copies(snapshot.tables)
        self.discriminators = _discriminators(snapshot.tables)
        self.tables = with_joins(snapshot.tables, self.copies, self.discriminators)
        self.meanings = find_meanings(self.tables)
        self.coded_by: dict[tuple[TableName, str], list[Place]] = defaultdict(list)
        """For each label of a lookup table, the columns that may hold its code."""
        for place, own in self.meanings.items():
            for meanings in own:
                for label in meanings.labels.values():
                    self.coded_by[meanings.origin, label].append(place)
        self.value_words = ValueWords(self.tables.values())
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

    def with_alike(self, places: Collection[Place]) -> set[Place]:
        """Adds the same columns in the tables' copies, versions and relatives by inheritance."""
        return set(places) | {
            (other, own.name)
            for name, column in places
            if name in self.tables
            for kinship in self._kinships(self.tables[name])
            for other in self._alike[kinship]
            for own in self.tables[other].columns
            if own.name.lower() == column.lower()
        }

    def _kinships(self, table: Table) -> list[tuple[str, ...]]:
        """Returns the keys that a table shares with those that are alike."""
        copy, root = self.copies.get(table.name), table
        while root.inherits in self.tables:
            root = self.tables[root.inherits]
        return list(filter(None, [base_name(table), root.name, copy and copy.original]))

    @cached_property
    def _alike(self) -> dict[tuple[str, ...], list[TableName]]:
        found = defaultdict(list)
        for name, table in self.tables.items():
            for kinship in self._kinships(table):
                found[kinship].append(name)
        return dict(found)


def _discriminators(tables: Mapping[TableName, Table]) -> dict[Place, str]:
    """Returns each polymorphic column, with the column that says which table it refers to."""
    table_words = {stem(word) for name in tables for word in split_words(name.name)[-1:]}
    return {
        (name, column.name): found.name
        for name, table in tables.items()
        for column in table.columns
        if (found := discriminator(table, column, table_words))
    }


def embedding_text(table: Table) -> str:
    name = " ".join(split_words(table.name.name))
    columns = ", ".join(" ".join(split_words(column.name)) for column in table.columns)
    return f"{name}: {table.comment} {columns}" if table.comment else f"{name}: {columns}"
