"""An immutable description of what a database holds."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


def digest(facts: object) -> str:
    """A short text that changes whenever the facts do."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class TableName(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


class Profile(NamedTuple):
    """Of a column's sample."""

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
    """The sample repeats a few values, so they tell how the column is coded."""
    personal: bool = False
    readable: bool = True
    """By the login that builds the index."""
    profile: Profile | None = None


@dataclass(frozen=True, slots=True)
class ForeignKey:
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    inferred: bool = False
    one_to_one: bool = False
    """Otherwise many rows may have one parent."""


@dataclass(frozen=True, slots=True)
class Table:
    name: TableName
    columns: tuple[Column, ...]
    kind: Literal["table", "view", "materialized view", "foreign table"] = "table"
    comment: str = ""
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    protected: bool = False
    """Callers may see different rows, so no value or count of it is ever kept."""
    rows: int | None = None
    is_whole: bool = False
    """Its sample had all its rows."""
    revision: str = ""
    """Changes whenever an earlier sample of the table must not be reused."""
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
    """What one caller may read of one table, right now."""

    columns: frozenset[str] | None = None
    """None: all of them."""
    protected: bool = False
    on_path: bool = True
    """Its bare name finds it."""

    def allows(self, column: str) -> bool:
        return self.columns is None or column in self.columns
