"""Puts a client's questions to the engine."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from nl2sql_catalog.errors import Cancelled, OverLimit
from nl2sql_catalog.schema import digest
from nl2sql_engine.caller import Answer, Rows, Screened
from nl2sql_engine.options import PolicyOptions
from nl2sql_proxy.link.child import Inquiry, Texts
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.statements.statement import Form, Hole, Statement, known_question, text_of
from nl2sql_proxy.wire.result_cache import NO_SHELF, Shelf

FIRST_NOTICE_SECONDS = 2
NOTICE_SECONDS = 5
_CONNECTION_LOST = "08006"


@dataclass(frozen=True)
class Client:
    database: str
    login: str
    policy: PolicyOptions | None
    is_guarded: bool
    """Its own SQL goes through the guard too."""


def too_long(limit: int) -> OverLimit:
    return OverLimit(
        f"a question or guarded statement may have at most {limit} bytes",
        hint="Shorten it, or raise [limits] statement_bytes.",
    )


def label(audit_ids: Sequence[str]) -> bytes:
    """For the server's list of running queries."""
    return f"/* nl2sql {' '.join(audit_ids)} */ ".encode() if audit_ids else b""


class Asker(ABC):
    """The engine's `Caller` for one connection."""

    vouched_role = None

    def __init__(self, engine: Supervisor, who: Client) -> None:
        self.database = who.database
        self.login = who.login
        self.is_guarded = who.is_guarded
        self.connection = secrets.token_hex(8)
        self._engine = engine
        self._inquiry: Inquiry | None = None
        self._activity = ""
        self._ticker: asyncio.TimerHandle | None = None

    @abstractmethod
    async def run(self, *queries: str) -> Sequence[Rows]: ...

    @abstractmethod
    def notify(self, text: str) -> None:
        """Tell the waiting client, if its protocol has a way."""

    @property
    def is_asking(self) -> bool:
        return self._inquiry is not None

    async def answers(
        self, statement: Statement, values: Sequence[bytes | None], codec: str
    ) -> dict[Hole, Answer]:
        answers = {}
        for hole in dict.fromkeys(statement.holes):
            question, sql = (text_of(text, values, codec) for text in (hole.question, hole.sql))
            if hole.form in (Form.TEACH, Form.FORGET):
                done = await self.inquire(hole.form.name.lower(), question, sql)
                answers[hole] = Answer(done["outcome"], {})  # Shown as nl2sql() shows SQL.
            else:
                answers[hole] = await self._ask(hole.opening + (question or ""))
        return answers

    async def inquire(self, job: str, *texts: str | None) -> dict[str, Any]:
        self._activity = "starting"
        self._tick_in(FIRST_NOTICE_SECONDS, time.monotonic())
        try:
            return await self._consult(job, texts)
        finally:
            if self._ticker:
                self._ticker.cancel()

    async def _ask(self, question: str) -> Answer:
        return Answer(**await self.inquire("ask", question))

    def shelf(self, statement: Statement, answers: Mapping[Hole, Answer], *form: object) -> Shelf:
        """`form` is all that the protocol adds to what decides the result."""
        if self._engine.results is None or not statement.is_one_answer:
            return NO_SHELF
        key = answers[statement.holes[0]].cache_key
        return Shelf(self._engine.results, key + digest(form)) if key else NO_SHELF

    async def shapes(self, statement: Statement) -> dict[Hole, Answer]:
        """Answers that give the statement its columns, for which not every question is asked."""
        answers = {}
        for hole in statement.holes:
            if hole.form in (Form.ASK, Form.ROWS) and not any(kind for _, kind in hole.columns):
                answers[hole] = await self._ask(known_question(hole))
            else:
                names = [str(place) for place in range(len(hole.columns) or 1)]
                nulls = f"SELECT {', '.join('NULL' for _ in names)}"
                answers[hole] = Answer(nulls, {"": ""}, columns=names)
        return answers

    async def screen(self, sql: str) -> Screened:
        return Screened(**await self._consult("screen", [sql]))

    @contextmanager
    def reporting_failure(self, audit_ids: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.report_run(audit_ids, getattr(error, "sqlstate", _CONNECTION_LOST))
            raise

    def report_run(self, audit_ids: Sequence[str], sqlstate: str | None) -> None:
        if audit_ids:
            self._engine.ran(audit_ids, sqlstate)

    async def _consult(self, job: str, texts: Texts) -> dict[str, Any]:
        self._inquiry = Inquiry()
        try:
            return await self._engine.consult(job, texts, self, self._inquiry)
        finally:
            self._inquiry = None

    def cancel(self) -> None:
        if self._inquiry:
            self._inquiry.stop(Cancelled("canceling statement due to user request"))

    def close(self) -> None:
        if self._ticker:  # It has asked something.
            self._engine.tell("closed", connection=self.connection)

    def report(self, activity: str) -> None:
        self._activity = activity

    def _tick_in(self, seconds: float, began: float) -> None:
        self._ticker = asyncio.get_running_loop().call_later(seconds, self._tick, began)

    def _tick(self, began: float) -> None:
        self.notify(f"nl2sql: {self._activity} ({time.monotonic() - began:.0f} s)")
        self._tick_in(NOTICE_SECONDS, began)
