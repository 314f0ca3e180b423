"""The requests that the relay can make of the engine.

The relay creates a request and sends it over the link. The worker calls its `serve` method, and
sends back what that returns. A new request needs nothing but a class here.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from nl2sql_engine.caller import Answer, Caller, GuardedStatement, Use
from nl2sql_engine.parameters import Value

if TYPE_CHECKING:  # The relay's process does without the engine's libraries.
    from nl2sql_engine.engine import Engine

T = TypeVar("T")


class Request(ABC, Generic[T]):
    """A piece of work for the engine, whose result is a `T`."""

    @abstractmethod
    async def serve(self, engine: Engine, caller: Caller) -> T:
        """Does the work. This runs in the worker's process."""


@dataclass(frozen=True)
class Ask(Request[Answer]):
    """A request for the SQL that answers a question."""

    question: str
    use: Use
    arguments: tuple[Value, ...] = ()

    async def serve(self, engine: Engine, caller: Caller) -> Answer:
        return await engine.answer(self.question, caller, use=self.use, arguments=self.arguments)


@dataclass(frozen=True)
class ListExamples(Request[Answer]):
    """A call of `nl2sql_examples`."""

    words: str | None = None

    async def serve(self, engine: Engine, caller: Caller) -> Answer:
        return await engine.discovery.examples(self.words or "", caller)


@dataclass(frozen=True)
class ListTables(Request[Answer]):
    """A call of `nl2sql_tables`."""

    words: str | None

    async def serve(self, engine: Engine, caller: Caller) -> Answer:
        return await engine.discovery.tables(self.words or "", caller)


@dataclass(frozen=True)
class GuardStatement(Request[GuardedStatement]):
    """A request to check one statement with the guard, and to apply the caller's policy to it."""

    sql: str

    async def serve(self, engine: Engine, caller: Caller) -> GuardedStatement:
        return await engine.dialect.guard_statement(self.sql, caller)


@dataclass(frozen=True)
class Teach(Request[str]):
    """A call of `nl2sql_teach`. What it leaves out comes from the connection's last answer."""

    question: str | None = None
    sql: str | None = None

    async def serve(self, engine: Engine, caller: Caller) -> str:
        return await engine.teacher.teach(self.question, self.sql, caller)


@dataclass(frozen=True)
class Forget(Request[str]):
    """A call of `nl2sql_forget`."""

    question: str | None

    async def serve(self, engine: Engine, caller: Caller) -> str:
        return await engine.teacher.forget(self.question or "", caller)


@dataclass(frozen=True)
class Flag(Request[str]):
    """A call of `nl2sql_flag`."""

    question: str | None
    reason: str | None

    async def serve(self, engine: Engine, caller: Caller) -> str:
        return await engine.teacher.flag(self.question or "", self.reason or "", caller)


@dataclass(frozen=True)
class ExtensionVerifier(Request[str | None]):
    """A request for the SCRAM verifier against which an installed extension logs in."""

    user: str

    async def serve(self, engine: Engine, caller: Caller) -> str | None:
        return await engine.extensions.verifier(caller.database, self.user)


@dataclass(frozen=True)
class EngineStatus(Request[dict[str, Any]]):
    """A request for the engine's part of `nl2sql status`."""

    async def serve(self, engine: Engine, caller: Caller) -> dict[str, Any]:
        questions = [
            {
                "id": record.id,
                "login": record.login,
                "database": record.database,
                "stage": trace.activity,
                "seconds": round(trace.elapsed, 1),
                "question": record.question,
            }
            for record, trace in engine.audit.in_flight.values()
        ]
        models = [
            {
                "model": calls.name,
                "state": "up" if calls.is_up else "down",
                "queue": calls.in_flight,
                "limit": engine.limits.model_queue,
            }
            for calls in filter(None, [engine.calls, engine.fallback])
        ]
        indexes = [{"database": name} | each.status() for name, each in engine.indexers.items()]
        return {"questions": questions, "models": models, "indexes": indexes}
