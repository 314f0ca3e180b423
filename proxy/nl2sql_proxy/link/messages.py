"""The messages that the relay and the worker send each other.

A job is one request in progress. While the worker serves it, it may have the relay run queries on
the client's own connection. Every message about a job carries the job's id.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from nl2sql_catalog.errors import Nl2sqlError, revive
from nl2sql_engine.caller import Caller, Origin, RunOutcome
from nl2sql_proxy.link.requests import Request


@dataclass(frozen=True)
class Message:
    """The base class of everything that crosses the link."""


@dataclass(frozen=True)
class JobMessage(Message):
    """The base class of the messages that belong to one job."""

    job_id: int


@dataclass(frozen=True)
class CallerInfo:
    """The facts of a `Caller`, which travel to the worker while its connection stays behind."""

    database: str
    login: str
    roles: frozenset[str]
    origin: Origin
    verified_role: str | None
    connection: str
    guard_only: bool
    strategy: str

    @classmethod
    def of(cls, caller: Caller) -> Self:
        return cls(
            database=caller.database,
            login=caller.login,
            roles=caller.roles,
            origin=caller.origin,
            verified_role=caller.verified_role,
            connection=caller.connection,
            guard_only=caller.guard_only,
            strategy=caller.strategy,
        )


# In both directions: the end of a job, or of a query that the worker asked for.


@dataclass(frozen=True)
class Done(JobMessage):
    """The result of a job or of a query."""

    result: Any


@dataclass(frozen=True)
class Failed(JobMessage):
    """The error that ended a job or a query."""

    sqlstate: str
    message: str
    hint: str

    @classmethod
    def of(cls, job_id: int, error: Nl2sqlError) -> Self:
        return cls(job_id, error.sqlstate, error.message, error.hint)

    def as_error(self) -> Nl2sqlError:
        return revive(self.sqlstate, self.message, self.hint)


# From the relay to the worker.


@dataclass(frozen=True)
class Submit(JobMessage):
    """The start of a job."""

    request: Request[Any]
    caller: CallerInfo


@dataclass(frozen=True)
class Cancel(JobMessage):
    """The news that nobody waits for a job any more."""


@dataclass(frozen=True)
class Ping(Message):
    """A check that the worker still responds. It replies with `Ready`."""


@dataclass(frozen=True)
class RunsEnded(Message):
    """The outcome of running answers' SQL, for the audit log."""

    outcomes: Mapping[str, RunOutcome]
    """Each under its audit id."""


@dataclass(frozen=True)
class ConnectionClosed(Message):
    """The news that a client has left, so that its history can be dropped."""

    connection: str


@dataclass(frozen=True)
class CancelElsewhere(Message):
    """A client's cancel request whose key this relay does not know, for the other replicas."""

    key: bytes


@dataclass(frozen=True)
class Load(Message):
    """The relay's figures for the metrics, which the worker serves."""

    connections: int
    cpu_seconds: float


@dataclass(frozen=True)
class Traffic(Message):
    """A sample of the clients' own statements that have succeeded, to be learnt from."""

    statements: Sequence[tuple[str, str, bytes]]
    """The database, the login and the text of each."""


@dataclass(frozen=True)
class Retire(Message):
    """The order to take no more HTTP requests, and to finish those in progress."""


# From the worker to the relay.


@dataclass(frozen=True)
class Ready(Message):
    """The news that the worker takes jobs."""


@dataclass(frozen=True)
class Run(JobMessage):
    """A call of `Caller.run` on the client's connection."""

    queries: tuple[str, ...]


@dataclass(frozen=True)
class RunWithTimeout(JobMessage):
    """A call of `PreparingCaller.run_with_timeout` on the client's connection."""

    query: str


@dataclass(frozen=True)
class Columns(JobMessage):
    """A call of `PreparingCaller.columns` on the client's connection."""

    sql: str


@dataclass(frozen=True)
class Activity(JobMessage):
    """A few words on what a job is doing, for the notices that a waiting client gets."""

    text: str


@dataclass(frozen=True)
class CancelHere(Message):
    """A client's cancel request that reached another replica."""

    key: bytes


@dataclass(frozen=True)
class HttpEnded(Message):
    """The news that a retired worker has finished its last HTTP request."""
