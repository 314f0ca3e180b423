"""The one conversation between the engine and every way in."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

Rows = Sequence[Sequence[Any]]
"""Each value is text, or None."""

GLANCE_SECONDS = 0.5
_REMARKS = {
    "question": "The full question",
    "reading": "The question was read as",
    "definitions": "Definitions used",
    "warning": "Warning",
}


class Caller(Protocol):
    @property
    def database(self) -> str: ...

    @property
    def login(self) -> str:
        """Whom the database let in. No later statement changes it."""

    @property
    def vouched_role(self) -> str | None:
        """Set if the caller could forge what `run` returns. Then only this and `login` are sure."""

    @property
    def connection(self) -> str:
        """Names the caller's connection for as long as it lasts."""

    async def run(self, *queries: str) -> Sequence[Rows]:
        """Run these in order as the caller: read-only, time-limited and rolled back."""

    def report(self, activity: str) -> None:
        """Say what the caller is waiting for."""


class PreparingCaller(Caller, Protocol):
    """A caller on MySQL or SQLite, whose SQL cannot do by itself what these methods do."""

    @property
    def guard_only(self) -> bool:
        """Its runs cannot be made read-only just now."""

    @property
    def strategy(self) -> str:
        """Its `nl2sql.strategy`, where the database keeps no settings."""

    async def columns(self, sql: str) -> list[str]:
        """The names in the query's result. It is checked, but not run."""

    async def glance(self, query: str) -> Rows:
        """Like `run`, within `GLANCE_SECONDS`."""


@dataclass
class OwnConnection:
    """The part of a `Caller` that is the same for every connection which we opened ourselves."""

    database: str
    login: str
    connection = "direct"
    vouched_role = None
    guard_only = False
    strategy = ""

    def __post_init__(self) -> None:
        self.listeners: list[Callable[[str], object]] = []

    def report(self, activity: str) -> None:
        for listener in self.listeners:
            listener(activity)


@dataclass(frozen=True)
class Scope:
    """Callers with equal scopes see the same schema and rows, so they may share SQL."""

    source: str
    database: str
    login: str = ""
    role: str = ""
    search_path: tuple[str, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    policy: str = ""

    @property
    def whole_database(self) -> Scope:
        """The owner of what is published. No caller has this scope."""
        return Scope(self.source, self.database)

    @cached_property
    def json(self) -> str:
        """Stored pins are keyed by this text. Empty fields are left out, so new ones fit in."""
        filled = {name: value for name, value in vars(self).items() if value}
        return json.dumps(filled, sort_keys=True)

    def key(self, *details: str) -> str:
        return hashlib.sha256(json.dumps([self.json, *details]).encode()).hexdigest()


@dataclass(frozen=True)
class Answer:
    sql: str
    explanation: Mapping[str, str]
    """What EXPLAIN ASK shows."""
    audit_id: str = ""
    columns: Sequence[str] = ()
    """Left empty where the way in has no need of them."""
    cache_key: str = ""
    """Set if its rows may be kept for a while, for answers with the same key."""

    @property
    def remarks(self) -> list[str]:
        """What the client is told beside the SQL."""
        told = self.explanation
        return [f"{words}: {told[item]}" for item, words in _REMARKS.items() if item in told]


@dataclass(frozen=True)
class Screened:
    """A guarded login's statement, as it may go to the database."""

    sql: str
    is_read: bool
    """If not, it only steers the session, and must not be rolled back."""
