"""Finds what the codes in a column mean, from a lookup table or from a view's CASE."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from nl2sql_catalog.index.personal_columns import PersonalColumns
from nl2sql_catalog.index.views import read_view
from nl2sql_catalog.profiling.code_tables import label_column
from nl2sql_catalog.schema import Column, Place, Table, TableName
from nl2sql_catalog.words import split_words

MOST_CODES = 60
WIDEST_PARENT = 6
"""A wider table describes things, such as products, rather than codes."""
SHORTEST_WORD = 3
LEAST_COVERED = 0.8
MOST_CANDIDATES = 200


@dataclass(frozen=True)
class Meanings:
    """The labels of one column's codes."""

    labels: Mapping[str, str]
    origin: TableName
    """The lookup table or view that gives them."""
    names: tuple[Place, ...]
    rows_of: tuple[TableName, ...]
    group: tuple[str, str] | None = None
    """In a shared lookup table, the column and the value that single out these codes."""


def find_meanings(tables: Mapping[TableName, Table]) -> dict[Place, list[Meanings]]:
    found: dict[Place, list[Meanings]] = defaultdict(list)
    lookups = {
        name: label
        for name, table in tables.items()
        if any(column.cells for column in table.columns) and (label := label_column(table))
    }
    groups = _Groups()
    for name, label in lookups.items():
        groups.add(tables[name], label)
    for name, table in tables.items():
        keys = {key.columns[0]: key for key in table.foreign_keys if len(key.columns) == 1}
        for column in table.columns:
            meanings = None
            if (key := keys.get(column.name)) and key.parent in lookups and key.parent != name:
                parent = tables[key.parent]
                code = parent.column(key.parent_columns[0])
                meanings = code and _by_key(table, column, parent, code, lookups[key.parent])
            elif not key and table.primary_key != (column.name,):
                meanings = groups.fitting(table, column)
            if meanings:
                found[name, column.name].append(meanings)
        has_case = table.definition and "case" in table.definition.sql.lower()
        if has_case and (view := read_view(table, PersonalColumns(tables))):
            whole_view = ((name, column.name) for column in table.columns)
            names = (*view.names, *whole_view)
            for place, labels in view.labels.items():
                found[place].append(Meanings(labels, name, names, rows_of=()))
    return dict(found)


def _labelled(code: Column, label: Column) -> Iterator[tuple[int, str, str]]:
    for row, (own, text) in enumerate(zip(code.cells, label.cells, strict=False)):
        if own and text:
            yield row, own, text


def _by_key(
    table: Table, column: Column, parent: Table, code: Column, label: Column
) -> Meanings | None:
    labels = {own: text for _, own, text in _labelled(code, label)}
    rows_of: tuple[TableName, ...] = (parent.name,)
    if len(labels) > MOST_CODES:
        labels = {value: labels[value] for value in column.values if value in labels}
        rows_of += (table.name,)
    if code is label or len(parent.columns) > WIDEST_PARENT or not 0 < len(labels) <= MOST_CODES:
        return None
    return Meanings(
        labels, parent.name, ((parent.name, code.name), (parent.name, label.name)), rows_of
    )


class _Groups:
    """The groups of codes in the shared lookup tables of a schema."""

    def __init__(self) -> None:
        self._by_word: dict[tuple[str | None, str], list[Meanings]] = defaultdict(list)
        """Each group, by its table's schema or None, and by the start of each word in its name."""

    def add(self, table: Table, label: Column) -> None:
        if (pair := _group_and_code(table, label)) is None:
            return
        group, code = pair
        labels: dict[str, dict[str, str]] = defaultdict(dict)
        for row, own, text in _labelled(code, label):
            labels[group.cells[row] or ""][own] = text
        names = tuple((table.name, column.name) for column in (group, code, label))
        for name, own_labels in labels.items():
            meanings = Meanings(own_labels, table.name, names, (table.name,), (group.name, name))
            for start in {word[:SHORTEST_WORD] for word in split_words(name)}:
                for schema in (table.name.schema, None):
                    self._by_word[schema, start].append(meanings)

    def fitting(self, table: Table, column: Column) -> Meanings | None:
        """Returns the one group that is named after the column, and has its values."""
        if not self._by_word or (column.profile and column.profile.sketch and not column.values):
            return None
        own = split_words(column.name)
        words = own + split_words(table.name.name)
        for schema in (table.name.schema, None):
            scored = {}
            for word in own:
                for meanings in self._by_word.get((schema, word[:SHORTEST_WORD]), [])[
                    :MOST_CANDIDATES
                ]:
                    score = _score(meanings, column, own, words)
                    if score and meanings.origin != table.name:
                        scored[meanings.origin, meanings.group] = score, meanings
            best = max((score for score, _ in scored.values()), default=0)
            winners = [meanings for score, meanings in scored.values() if score == best]
            if len(winners) == 1:
                return (
                    replace(winners[0], rows_of=(winners[0].origin, table.name))
                    if column.values
                    else winners[0]
                )
            if winners:
                break
        return None


def _group_and_code(table: Table, label: Column) -> tuple[Column, Column] | None:
    """Returns a text column that sorts the rows into groups, and one that is unique in each."""
    others = [column for column in table.columns if column.cells and column is not label]
    key = [name for key in (table.primary_key, *table.unique_keys) if len(key) > 1 for name in key]
    # A declared pair goes first, and a surrogate key or a position last.
    others.sort(key=lambda c: (c.name not in key, (c.name,) == table.primary_key, not _is_code(c)))
    for group in others:
        is_group = group.is_text and group.profile and not group.profile.format
        if is_group and 1 < len(set(group.cells)) <= len(group.cells) // 2:
            for code in others:
                if code is not group and len(set(zip(group.cells, code.cells, strict=True))) == len(
                    code.cells
                ):
                    return group, code
    return None


def _is_code(column: Column) -> bool:
    return not {"code", "cd", "key", "value", "val"}.isdisjoint(split_words(column.name))


def _score(meanings: Meanings, column: Column, own: list[str], words: list[str]) -> int:
    """Returns how many words of the group's name fit, or 0 unless all do and its codes fit too."""
    assert meanings.group
    name = split_words(meanings.group[1])
    if not (all(_is_among(word, words) for word in name) and any(_is_among(w, own) for w in name)):
        return 0
    if not column.values:  # Then the name must say both which column it is, and of what.
        return len(name) if len(name) > 1 and all(_is_among(word, name) for word in own[-1:]) else 0
    covered = sum(value in meanings.labels for value in column.values) / len(column.values)
    return len(name) if covered >= LEAST_COVERED else 0


def _is_among(word: str, words: list[str]) -> bool:
    return any(_abbreviates(word, other) or _abbreviates(other, word) for other in words)


def _abbreviates(short: str, word: str) -> bool:
    """True for the word itself, its start (`ord` for `orders`) or its consonants (`clm`)."""
    consonants = word[:1] + re.sub("[aeiou]", "", word[1:])
    is_shortened = len(short) >= SHORTEST_WORD and short in (
        word[: len(short)],
        consonants[: len(short)],
    )
    return short == word or is_shortened
