"""Writes tables as the text that a model reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from nl2sql_catalog.schema import Access, Column, ForeignKey, Table, TableName

LONGEST_PLAIN_COMMENT = 300
MOST_LABELS = 40
BYTES_A_TOKEN = 3.5  # As measured on schema text.
CUT_MARK = " [cut]"
_SIZE = re.compile(r".*(?:char|character|varying|numeric|decimal)(\([\d, ]+\))", re.I).fullmatch


class Spelling(Protocol):
    """The way in which one dialect writes names, types and text."""

    def name(self, name: str) -> str: ...

    def literal(self, text: str) -> str: ...

    def type(self, type: str) -> str: ...


def estimate_tokens(text: str) -> int:
    return int(len(text.encode()) / BYTES_A_TOKEN) + 1


@dataclass(frozen=True)
class Renderer:
    """A writer of CREATE TABLE statements. Small models do worse on denser formats."""

    spelling: Spelling
    access: Mapping[TableName, Access]
    is_detailed: bool = False
    """True for a strong model, which gets facts, sizes and whole descriptions."""

    def table_name(self, name: TableName) -> str:
        parts = [name.name] if name in self.access and self.access[name].on_path else name
        return ".".join(map(self.spelling.name, parts))

    def table(self, table: Table) -> str:
        entries = [
            (self.column(table, column), self._note(table, column)) for column in table.columns
        ]
        if len(table.primary_key) > 1:
            entries.append((f"PRIMARY KEY ({self._names(table.primary_key)})", ""))
        for key in table.foreign_keys:
            entries.append((self._key(key), "inferred" if key.inferred else ""))
        remarks = [self._comment(table.comment), _facts(table, "")]
        lines = [f"-- {remark}" for remark in remarks if remark]
        kind = table.kind.upper() if self.is_detailed else "TABLE"
        lines.append(f"CREATE {kind} {self.table_name(table.name)} (")
        for place, (entry, note) in enumerate(entries, 1):
            lines.append(f"  {entry}{',' if place < len(entries) else ''}{note and ' -- ' + note}")
        return "\n".join([*lines, ");"])

    def column(self, table: Table, column: Column) -> str:
        key = " PRIMARY KEY" if table.primary_key == (column.name,) else ""
        size = sized[1] if self.is_detailed and (sized := _SIZE(column.type)) else ""
        return f"{self.spelling.name(column.name)} {self.spelling.type(column.type)}{size}{key}"

    def column_tokens(self, table: Table, column: Column) -> int:
        return estimate_tokens(f"  {self.column(table, column)}, -- {self._note(table, column)}\n")

    def key_tokens(self, key: ForeignKey) -> int:
        return estimate_tokens(f"  {self._key(key)}, -- inferred\n")

    def added_key(self, table: Table, key: ForeignKey) -> str:
        """Writes a key apart from its table."""
        return f"ALTER TABLE {self.table_name(table.name)} ADD {self._key(key)};"

    def _key(self, key: ForeignKey) -> str:
        parent = f"{self.table_name(key.parent)} ({self._names(key.parent_columns)})"
        return f"FOREIGN KEY ({self._names(key.columns)}) REFERENCES {parent}"

    def _names(self, names: tuple[str, ...]) -> str:
        return ", ".join(map(self.spelling.name, names))

    def _note(self, table: Table, column: Column) -> str:
        remarks = _facts(table, column.name) or ("" if self.is_detailed else self._examples(column))
        return "; ".join(filter(None, [self._comment(column.comment), remarks]))

    def _examples(self, column: Column) -> str:
        values = column.labels[:MOST_LABELS] or (column.values if column.categorical else ())
        listed = ", ".join(self.spelling.literal(value) for value in values if value.isprintable())
        return listed and f"e.g. {listed}"

    def _comment(self, comment: str) -> str:
        line = " ".join(comment.split())
        return line if self.is_detailed else cut(line, LONGEST_PLAIN_COMMENT)


def cut(text: str, size: int) -> str:
    """Returns a text of at most `size` bytes, with a mark at its end if that took a cut."""
    if len(text.encode()) <= size:
        return text
    return text.encode()[: size - len(CUT_MARK)].decode(errors="ignore") + CUT_MARK


def _facts(table: Table, column: str) -> str:
    # A line break in a name or a value would end the comment.
    texts = (fact.text for fact in table.facts if fact.column == column and fact.text)
    return " ".join("; ".join(texts).splitlines())
