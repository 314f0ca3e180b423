"""An immutable description of what a database holds."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple


def digest(facts: object) -> str:
    """Returns a short text that changes whenever the facts do."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class TableName(NamedTuple):
    """The name of a table or view, with its schema."""

    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


class Profile(NamedTuple):
    """A summary of the values in a column's sample."""

    null_share: float
    format: str
    """What all its values look like, if anything: a number, money, a date and so on."""
    low: str
    high: str
    is_unique: bool
    sketch: tuple[int, ...]
    """The smallest hashes of its values, by which two columns' overlap is estimated."""
    distinct: int = 0
    """How many different values were seen."""
    filled: int = 0
    """How many cells of the sample had a value."""
    has_blanks: bool = False


Place = tuple[TableName, str]
"""A column, or with no name the table itself."""

EACH_ELEMENT, ANY_KEY = "[]", "*"


@dataclass(frozen=True, slots=True)
class Part:
    """One place within a JSON document, an array or a composite value."""

    path: tuple[str, ...]
    """The keys that lead to it. `ANY_KEY` stands for keys that are themselves data."""
    type: str
    values: tuple[str, ...] = ()
    """Its values, most frequent first, if they are few."""
    personal: bool = False


@dataclass(frozen=True, slots=True)
class Fact:
    """One thing that a prompt can say of a table or column, with all that it gives away.

    Whatever its source, `Visibility.allows` decides who may be told.
    """

    table: TableName
    column: str
    text: str
    source: str
    """Where it comes from, as EXPLAIN VERBOSE ASK words it."""
    names: tuple[Place, ...] = ()
    """The other tables and columns that it names or rests on."""
    rows_of: tuple[TableName, ...] = ()
    """The tables from whose rows it was drawn."""
    quotes_values: bool = False
    longer_text: str = ""
    """What it says if the question turns on its table, and there is room."""
    is_essential: bool = False
    """True if the table must not be shown without it."""


@dataclass(frozen=True, slots=True)
class Column:
    """A column of a table, with what its sample showed."""

    name: str
    type: str
    is_text: bool = False
    comment: str = ""
    labels: tuple[str, ...] = ()
    """The members of its enum type."""
    values: tuple[str, ...] = ()
    """Sampled values, most frequent first."""
    sampled: bool = False
    categorical: bool = False
    """True if the sample repeats a few values, which then tell how the column is coded."""
    personal: bool = False
    readable: bool = True
    """True if the login that builds the index may read it."""
    profile: Profile | None = None
    is_cleared: bool = False
    """True if an admin has declared that it holds no personal data."""
    base_type: str = ""
    """The type beneath its domain, if it has one."""
    nesting: Literal["", "json", "array", "composite"] = ""
    parts: tuple[Part, ...] = ()
    has_all_values: bool = False
    """True if its sample missed no row, and `values` or `parts` leave out no value for length."""
    cells: tuple[str | None, ...] = ()
    """In a small table that may explain codes, its value in each row."""

    def without_sample(self) -> Column:
        return replace(
            self,
            values=(),
            sampled=False,
            categorical=False,
            profile=None,
            parts=(),
            has_all_values=False,
            cells=(),
        )


class ViewText(NamedTuple):
    """A view's definition as the database gives it, with sqlglot's name for its dialect."""

    sql: str
    dialect: str


@dataclass(frozen=True, slots=True)
class ForeignKey:
    """A reference from columns of one table to those of its parent, declared or inferred."""

    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    inferred: bool = False


@dataclass(frozen=True, slots=True)
class Table:
    """A table or view, with its columns and keys."""

    name: TableName
    columns: tuple[Column, ...]
    kind: Literal["table", "view", "materialized view", "foreign table"] = "table"
    comment: str = ""
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    protected: bool = False
    """True if callers may see different rows. No value or count of it is then ever kept."""
    rows: int | None = None
    is_whole: bool = False
    """True if its sample had all its rows."""
    revision: str = ""
    """A text that changes whenever an earlier sample of the table must not be reused."""
    unsampled: str = ""
    """Why sampling failed, if it did."""
    sample_reaches_end: bool = False
    """True if its sample had some of its newest rows."""
    is_idle: bool | None = None
    """True if the server has counted no write to it, and None if the server does not count."""
    unique_keys: tuple[tuple[str, ...], ...] = ()
    partition_key: tuple[str, ...] = ()
    inherits: TableName | None = None
    checks: tuple[str, ...] = ()
    """The conditions of its CHECK constraints, and of those of its columns' domains."""
    definition: ViewText | None = None
    facts: tuple[Fact, ...] = ()
    """What one prompt says of it. The index keeps none."""

    @property
    def is_empty(self) -> bool:
        return self.is_whole and self.rows == 0

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name == name), None)


@dataclass(frozen=True, slots=True)
class Access:
    """The part of one table that one caller may read right now."""

    columns: frozenset[str] | None = None
    """The readable columns, or None if all of them are."""
    protected: bool = False
    on_path: bool = True
    """True if the table's name finds it without a schema."""

    def allows(self, column: str) -> bool:
        return self.columns is None or column in self.columns
