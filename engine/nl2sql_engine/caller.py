"""What the engine and every way in pass each other: the caller, its scope and the answer."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, Protocol

from nl2sql_engine.parameters import Parameter, Value

Rows = Sequence[Sequence[Any]]
"""Each value is text, or None."""

WHO_AND_WHERE = (
    "SELECT session_user, current_user, pg_catalog.to_json(pg_catalog.current_schemas(false))"
)
"""Asks a PostgreSQL session for its login, its role and its search path."""
HAS_FIXED_SNAPSHOT = """SELECT WHERE pg_catalog.current_setting('transaction_isolation')
    OPERATOR(pg_catalog.=) ANY('{repeatable read,serializable}'::pg_catalog.text[])"""
"""Gives a row if a PostgreSQL transaction does not see what others commit meanwhile."""
SHORT_QUERY_SECONDS = 0.5
_REMARKS = {
    "question": "The full question",
    "template": "Verified template",
    "values": "Values",
    "reading": "The question was read as",
    "other readings": "It could also mean",
    "model": "Written by another model",
    "definitions": "Definitions used",
    "warning": "Warning",
}


class Use(Enum):
    """What a caller does with an answer's SQL."""

    ALONE = "runs it by itself"
    WITHIN = "runs it within SQL of its own"
    TEXT = "only shows it"
    PROMPTS = "shows it with the prompts behind it"
    COLUMNS = "learns its columns, and gives a template's values later"


@dataclass(frozen=True)
class Origin:
    """Where a caller comes from, for the audit log. It names its own application."""

    address: str = ""
    application: str = ""


@dataclass(frozen=True)
class RunOutcome:
    """How the run of an answer's SQL has ended."""

    sqlstate: str | None = None
    """It is None for a run that succeeded."""
    message: str | None = None
    rows: int | None = None
    seconds: float | None = None


class Caller(Protocol):
    """Whoever asks a question, with a connection on which the engine can run queries as them."""

    @property
    def database(self) -> str: ...

    @property
    def login(self) -> str:
        """The login that the database let in. No later statement changes it."""

    @property
    def roles(self) -> frozenset[str]:
        """Those roles named by policies that the login had when it connected."""

    @property
    def origin(self) -> Origin: ...

    @property
    def verified_role(self) -> str | None:
        """The caller's role, if the caller could forge what `run` returns.

        That is so for the extension, where only this and `login` can be trusted.
        """

    @property
    def connection(self) -> str:
        """A name for the caller's connection, which stays the same while it lasts."""

    @property
    def guard_only(self) -> bool:
        """True if its queries cannot be made read-only now, as in an open MySQL transaction."""

    @property
    def strategy(self) -> str:
        """The caller's `nl2sql.strategy` on SQLite, where the database keeps no settings."""

    async def run(self, *queries: str) -> Sequence[Rows]:
        """Runs the queries in order as the caller: read-only, time-limited and rolled back."""

    def report(self, activity: str) -> None:
        """Tells the caller what it is waiting for."""


class PreparingCaller(Caller, Protocol):
    """A caller on MySQL or SQLite, whose SQL cannot do by itself what these methods do."""

    async def columns(self, sql: str) -> list[str]:
        """Returns the names in a query's result. The query is checked, but not run."""

    async def run_with_timeout(self, query: str) -> Rows:
        """Runs one query as `run` does, within `SHORT_QUERY_SECONDS`."""


@dataclass
class OwnConnection:
    """The part of a `Caller` that is the same for every connection which we opened ourselves."""

    database: str
    login: str
    roles = frozenset[str]()
    origin = Origin(application="nl2sql")
    connection = "direct"
    verified_role = None
    guard_only = False
    strategy = ""

    def __post_init__(self) -> None:
        self.listeners: list[Callable[[str], object]] = []

    def report(self, activity: str) -> None:
        for listener in self.listeners:
            listener(activity)


@dataclass(frozen=True)
class Scope:
    """All that decides which schema and rows a caller sees. Callers of a scope may share SQL."""

    source: str
    database: str
    login: str = ""
    role: str = ""
    search_path: tuple[str, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    policy: str = ""

    @property
    def whole_database(self) -> Scope:
        """The scope that owns published answers. No caller has it."""
        return Scope(self.source, self.database)

    @cached_property
    def json(self) -> str:
        """The text by which pins are keyed. Empty fields are left out, so new ones fit in."""
        filled = {name: value for name, value in vars(self).items() if value}
        return json.dumps(filled, sort_keys=True)

    def key(self, *details: str) -> str:
        return hashlib.sha256(json.dumps([self.json, *details]).encode()).hexdigest()


@dataclass(frozen=True)
class FilledTemplate:
    """The template behind an answer, with the values that were put into it."""

    question: str
    sql: str
    values: Mapping[str, Value]


@dataclass(frozen=True)
class Answer:
    """The SQL that answers a question, with what its caller is told about it."""

    sql: str
    explanation: Mapping[str, str]
    """The items that EXPLAIN ASK shows."""
    audit_id: str = ""
    columns: Sequence[str] = ()
    """The names of its columns. They are left out where the way in does not need them."""
    cache_key: str = ""
    """The key under which its rows may be cached, or "" if they must not be."""
    parameters: Sequence[Parameter] = ()
    """Those of its template, in the order of the arguments."""
    listed: Rows | None = None
    """The rows, if the engine has them, and the SQL only lists them."""
    warnings: Sequence[str] = ()
    template: FilledTemplate | None = None

    @property
    def remarks(self) -> list[str]:
        """The notices that the client gets beside the SQL."""
        told = self.explanation
        return [f"{words}: {told[item]}" for item, words in _REMARKS.items() if item in told]


@dataclass(frozen=True)
class GuardedStatement:
    """A guarded login's statement, as it may go to the database."""

    sql: str
    is_read: bool
    """True for a query. Any other statement steers the session, and must not be rolled back."""
