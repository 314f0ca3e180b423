"""The entries of a knowledge file, with their names resolved, and which bear on a question."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import TypeAdapter

from nl2sql_catalog.schema import Place, TableName, digest
from nl2sql_catalog.words import split_words, stem
from nl2sql_engine.databases.dialect import CheckedQuery, Dialect
from nl2sql_engine.knowledge.metric_check import follows


@dataclass(frozen=True)
class KnowledgeEntry:
    """One entry of a knowledge file, with its names resolved."""

    kind: Literal["table", "column", "metric", "join", "term", "instruction"]
    name: str
    tables: tuple[TableName, ...]
    """The tables that it is about. For a join, they are the child and then the parent."""
    columns: tuple[tuple[str, ...], ...] = ()
    """For a column or a join, the columns of each table."""
    description: str = ""
    synonyms: tuple[str, ...] = ()
    sql: str = ""
    """A metric's whole query, in which any metrics that it builds on are written out."""
    personal: bool | None = None
    """For a column, whether it holds personal data, if that is not left to be recognised."""
    values: tuple[tuple[str, str], ...] = ()
    """A column's codes, each with its meaning."""
    deprecated: str | None = None
    """If a table or column is deprecated, what to use instead. That may be blank."""
    advice_names: tuple[Place, ...] = ()
    """The tables and columns that this advice names."""
    filters: tuple[str, ...] = ()
    """The conditions of a table's default filter."""
    formula: str = ""
    """A metric's SQL as it was written, if that names other metrics in braces."""
    parts: tuple[str, ...] = ()
    """The names of those metrics."""
    date: Place | None = None
    """The column that puts a metric's rows in a period."""
    names: tuple[Place, ...] = ()
    """The tables and columns that its filter, or a term's or instruction's text, names."""
    ambiguous_names: tuple[tuple[Place, ...], ...] = ()
    """For each name in that text which several tables have, all that it could mean."""

    @staticmethod
    def from_json(stored: dict[str, Any]) -> KnowledgeEntry:
        return _STORED_ENTRY.validate_python(stored)

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def is_definition(self) -> bool:
        return self.kind in ("metric", "term")

    @property
    def is_of_schema(self) -> bool:
        return self.kind in ("table", "column", "join")

    @property
    def has_rule(self) -> bool:
        """True for a table or column about which it says more than a description."""
        return bool(self.filters or self.values) or self.deprecated is not None

    @cached_property
    def terms(self) -> list[tuple[str, ...]]:
        """The phrases by which a question means it."""
        phrases = ([self.name] if self.is_definition else []) + [*self.synonyms]
        return list(filter(None, map(stemmed, phrases)))


_STORED_ENTRY = TypeAdapter(KnowledgeEntry)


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

    @cached_property
    def by_table(self) -> dict[TableName, list[KnowledgeEntry]]:
        """The entries about each table, its columns and its joins."""
        found = defaultdict(list)
        for entry in self.entries:
            if entry.is_of_schema:
                found[entry.tables[0]].append(entry)
        return dict(found)

    def of_kind(self, *kinds: str) -> list[KnowledgeEntry]:
        return [entry for entry in self.entries if entry.kind in kinds]

    def parts_of(self, metric: KnowledgeEntry) -> list[KnowledgeEntry]:
        """Returns the metrics that one builds on, directly or through others."""
        direct = [entry for entry in self.of_kind("metric") if entry.name in metric.parts]
        return list(dict.fromkeys(e for part in direct for e in (*self.parts_of(part), part)))

    def mentioned(self, question: str) -> list[KnowledgeEntry]:
        words = stemmed(question)
        return [entry for entry in self.entries if mentions(entry, words)]

    def definitions(
        self, bearing: Iterable[KnowledgeEntry], checked: CheckedQuery, dialect: Dialect
    ) -> dict[str, bool]:
        """Returns the labels of what the SQL uses, and of metrics that it should but does not."""
        found = {}
        for entry in bearing:
            if entry.kind == "metric":
                is_used = set(entry.tables) <= set(checked.tables) and follows(
                    checked.sql, entry.sql, dialect.sqlglot
                )
                if is_used or not _is_named_as_its_table(entry):
                    found[entry.label] = is_used
            elif entry.kind == "term":
                found[entry.label] = True
        of_schema = (entry for table in checked.tables for entry in self.by_table.get(table, ()))
        return found | {e.label: True for e in of_schema if is_read(e, checked.sql, checked.tables)}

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


def is_read(entry: KnowledgeEntry, sql: str, tables: Collection[TableName]) -> bool:
    """True if SQL that reads these tables uses the table, column or join of the entry."""
    if not set(entry.tables) <= set(tables):
        return False
    words = f" {' '.join(split_words(sql))} "
    return all(f" {' '.join(split_words(c))} " in words for own in entry.columns for c in own)


def _is_named_as_its_table(metric: KnowledgeEntry) -> bool:
    """A question about orders need not mean the metric "orders"."""
    return any(stemmed(table.name) in metric.terms for table in metric.tables)
