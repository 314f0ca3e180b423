"""A snapshot of one database, with the in-memory structures that retrieval searches."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rank_bm25 import BM25Plus

from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.store.index import Snapshot
from nl2sql_catalog.words import fold, phrases, split_words, stems

NAME_WEIGHT = 3


class StoredValue(NamedTuple):
    table: TableName
    column: str
    value: str


class Catalog:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.tables = snapshot.tables
        self.neighbours: dict[TableName, set[TableName]] = {name: set() for name in self.tables}
        self._values: dict[str, list[StoredValue]] = defaultdict(list)
        for table in self.tables.values():
            self._link(table)
            self._index_values(table)
        documents = [_keywords(table) for table in self.tables.values()]
        # This variant's weights stay positive however few the tables are.
        self._bm25 = BM25Plus(documents, delta=0) if any(documents) else None

    def keyword_scores(self, question: str) -> dict[TableName, float]:
        if self._bm25 is None:
            return {}
        known = [word for word in dict.fromkeys(stems(question)) if word in self._bm25.idf]
        return dict(zip(self.tables, self._bm25.get_scores(known).tolist(), strict=True))

    def values_in(self, question: str) -> Iterator[StoredValue]:
        for phrase in dict.fromkeys(map(fold, phrases(question))):
            yield from self._values.get(phrase, ())

    def _link(self, table: Table) -> None:
        for key in table.foreign_keys:
            if key.parent != table.name:
                self.neighbours[table.name].add(key.parent)
                self.neighbours[key.parent].add(table.name)

    def _index_values(self, table: Table) -> None:
        for column in table.columns:
            for value in column.values + column.labels:
                if not value.strip().isdigit():  # Numbers in questions are rarely stored text.
                    self._values[fold(value)].append(StoredValue(table.name, column.name, value))


def embedding_text(table: Table) -> str:
    name = " ".join(split_words(table.name.name))
    columns = ", ".join(" ".join(split_words(column.name)) for column in table.columns)
    return f"{name}: {table.comment} {columns}" if table.comment else f"{name}: {columns}"


def _keywords(table: Table) -> list[str]:
    prose = [table.name.schema, table.comment]
    prose += [f"{column.name} {column.comment}" for column in table.columns]
    return stems(table.name.name) * NAME_WEIGHT + stems(" ".join(prose))
