"""Writes tables as the text that a model reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from nl2sql_catalog.schema import Access, Column, ForeignKey, Table, TableName

LONGEST_COMMENT = 300
MOST_LABELS = 40


class Spelling(Protocol):
    """The way in which one dialect writes names, types and text."""

    def name(self, name: str) -> str: ...

    def literal(self, text: str) -> str: ...

    def type(self, type: str) -> str: ...


def estimate_tokens(text: str) -> int:
    """Estimates the tokens of a text. Schema text has about 3.5 bytes a token."""
    return int(len(text.encode()) / 3.5) + 1


@dataclass(frozen=True)
class Renderer:
    """A writer of plain CREATE TABLE statements. Small models do worse on denser formats."""

    spelling: Spelling
    access: Mapping[TableName, Access]

    def table_name(self, name: TableName) -> str:
        parts = [name.name] if self.access[name].on_path else name
        return ".".join(map(self.spelling.name, parts))

    def table(self, table: Table) -> str:
        entries = [(self.column(table, column), self._note(column)) for column in table.columns]
        if len(table.primary_key) > 1:
            entries.append((f"PRIMARY KEY ({self._names(table.primary_key)})", ""))
        for key in table.foreign_keys:
            entries.append((self._key(key), "inferred" if key.inferred else ""))
        lines = [f"-- {_one_line(table.comment)}"] if table.comment else []
        lines.append(f"CREATE TABLE {self.table_name(table.name)} (")
        for place, (entry, note) in enumerate(entries, 1):
            lines.append(f"  {entry}{',' if place < len(entries) else ''}{note and ' -- ' + note}")
        return "\n".join([*lines, ");"])

    def column(self, table: Table, column: Column) -> str:
        key = " PRIMARY KEY" if table.primary_key == (column.name,) else ""
        return f"{self.spelling.name(column.name)} {self.spelling.type(column.type)}{key}"

    def column_tokens(self, table: Table, column: Column) -> int:
        return estimate_tokens(f"  {self.column(table, column)}, -- {self._note(column)}\n")

    def key_tokens(self, key: ForeignKey) -> int:
        return estimate_tokens(f"  {self._key(key)}, -- inferred\n")

    def _key(self, key: ForeignKey) -> str:
        parent = f"{self.table_name(key.parent)} ({self._names(key.parent_columns)})"
        return f"FOREIGN KEY ({self._names(key.columns)}) REFERENCES {parent}"

    def _names(self, names: tuple[str, ...]) -> str:
        return ", ".join(map(self.spelling.name, names))

    def _note(self, column: Column) -> str:
        values = column.labels[:MOST_LABELS] or (column.values if column.categorical else ())
        if not (values or column.comment):
            return ""
        listed = ", ".join(self.spelling.literal(value) for value in values if value.isprintable())
        return "; ".join(filter(None, [_one_line(column.comment), listed and f"e.g. {listed}"]))


def _one_line(comment: str) -> str:
    return " ".join(comment.split())[:LONGEST_COMMENT]
