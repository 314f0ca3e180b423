"""An immutable description of what a database holds."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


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

    @staticmethod
    def from_json(stored: dict[str, Any]) -> Table:
        columns = tuple(map(_column_from_json, stored["columns"]))
        keys = tuple(
            ForeignKey(
                tuple(key["columns"]), TableName(*key["parent"]), tuple(key["parent_columns"])
            )
            for key in stored["foreign_keys"]
        )
        typed: dict[str, Any] = {
            "name": TableName(*stored["name"]),
            "columns": columns,
            "primary_key": tuple(stored["primary_key"]),
            "foreign_keys": keys,
        }
        return Table(**stored | typed)


def _column_from_json(stored: dict[str, Any]) -> Column:
    typed: dict[str, Any] = {key: tuple(stored[key]) for key in ("labels", "values")}
    if profile := stored["profile"]:
        typed["profile"] = Profile._make([*profile[:-1], tuple(profile[-1])])
    return Column(**stored | typed)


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
