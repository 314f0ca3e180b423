"""The entries of a knowledge file, with their names resolved, and which bear on a question."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, Literal

from nl2sql_catalog.schema import Place, TableName, digest
from nl2sql_catalog.words import split_words, stem
from nl2sql_engine.databases.dialect import CheckedQuery, Dialect
from nl2sql_engine.knowledge.metric_check import follows


@dataclass(frozen=True)
class KnowledgeEntry:
    """One description, metric or join of a knowledge file, with its names resolved."""

    kind: Literal["table", "column", "metric", "join"]
    name: str
    tables: tuple[TableName, ...]
    """The tables that it is about. For a join, they are the child and then the parent."""
    columns: tuple[tuple[str, ...], ...] = ()
    """For a column or a join, the columns of each table."""
    description: str = ""
    synonyms: tuple[str, ...] = ()
    sql: str = ""
    personal: bool | None = None
    """For a column, whether it holds personal data, if that is not left to be recognised."""

    @staticmethod
    def from_json(stored: dict[str, Any]) -> KnowledgeEntry:
        typed: dict[str, Any] = {
            "tables": tuple(TableName(*name) for name in stored["tables"]),
            "columns": tuple(map(tuple, stored["columns"])),
            "synonyms": tuple(stored["synonyms"]),
        }
        return KnowledgeEntry(**stored | typed)

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    @cached_property
    def terms(self) -> list[tuple[str, ...]]:
        """The phrases by which a question means it."""
        phrases = ([self.name] if self.kind == "metric" else []) + [*self.synonyms]
        return list(filter(None, map(stemmed, phrases)))


def stemmed(text: str) -> tuple[str, ...]:
    return tuple(map(stem, split_words(text)))


def mentions(entry: KnowledgeEntry, words: tuple[str, ...]) -> list[range]:
    return [
        range(start, start + len(term))
        for term in entry.terms
        if term[0] in words
        for start in range(len(words))
        if words[start : start + len(term)] == term
    ]


@dataclass(frozen=True)
class Knowledge:
    """All the entries of one database's knowledge file."""

    entries: Sequence[KnowledgeEntry] = ()

    @cached_property
    def revision(self) -> str:
        """A text that changes whenever the entries do."""
        return digest([astuple(entry) for entry in self.entries]) if self.entries else ""

    @cached_property
    def personal_columns(self) -> set[Place]:
        return {(e.tables[0], e.columns[0][0]) for e in self.entries if e.personal}

    def mentioned(self, question: str) -> list[KnowledgeEntry]:
        words = stemmed(question)
        return [entry for entry in self.entries if mentions(entry, words)]

    def definitions(
        self, bearing: Iterable[KnowledgeEntry], checked: CheckedQuery, dialect: Dialect
    ) -> dict[str, bool]:
        """Returns the labels of what the SQL uses, and of metrics that it should but does not."""
        of_schema = [entry for entry in self.entries if entry.kind != "metric"]
        used = {entry: _is_used(entry, checked, dialect) for entry in (*bearing, *of_schema)}
        return {e.label: is_used for e, is_used in used.items() if is_used or e.kind == "metric"}

    def for_example(
        self, question: str, checked: CheckedQuery, dialect: Dialect
    ) -> dict[str, bool]:
        return self.definitions(
            longest_mentions(self.mentioned(question), question), checked, dialect
        )


def longest_mentions(entries: Sequence[KnowledgeEntry], question: str) -> list[KnowledgeEntry]:
    """Drops entries mentioned only within a longer term, as "revenue" in "net revenue"."""
    words = stemmed(question)
    spans = {entry: list(map(set, mentions(entry, words))) for entry in entries}
    every = [span for own in spans.values() for span in own]
    return [e for e in entries if any(not any(own < span for span in every) for own in spans[e])]


def _is_used(entry: KnowledgeEntry, checked: CheckedQuery, dialect: Dialect) -> bool:
    if not set(entry.tables) <= set(checked.tables):
        return False
    if entry.kind == "metric":
        return follows(checked.sql, entry.sql, dialect.sqlglot)
    words = f" {' '.join(split_words(checked.sql))} "
    return all(f" {' '.join(split_words(c))} " in words for own in entry.columns for c in own)
