"""Puts a client's questions to the engine, and runs the engine's trials on the client's session."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from nl2sql_catalog.errors import Cancelled, Nl2sqlError, NotSupported
from nl2sql_engine.caller import Answer, Rows, Screened
from nl2sql_engine.options import PolicyOptions
from nl2sql_proxy.link.child import Inquiry
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.backend import command
from nl2sql_proxy.postgres.encodings import encode_sql
from nl2sql_proxy.postgres.framing import ProtocolError
from nl2sql_proxy.postgres.read_only import ReadOnly, aborted_transaction
from nl2sql_proxy.postgres.relay import Relay
from nl2sql_proxy.postgres.state import FAILED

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


class Asker:
    """The engine's `Caller` for one connection."""

    vouched_role = None

    def __init__(self, relay: Relay, read_only: ReadOnly, engine: Supervisor, who: Client) -> None:
        self.database = who.database
        self.login = who.login
        self.is_guarded = who.is_guarded
        self.connection = secrets.token_hex(8)
        self._relay = relay
        self._read_only = read_only
        self._engine = engine
        self._inquiry: Inquiry | None = None
        self._activity = ""
        self._ticker: asyncio.TimerHandle | None = None

    async def ask(self, question: str) -> Answer:
        if self._relay.state.status == FAILED:
            raise aborted_transaction()
        self._activity = "starting"
        self._tick_in(FIRST_NOTICE_SECONDS, time.monotonic())
        try:
            return Answer(**await self._consult("ask", question))
        finally:
            if self._ticker:
                self._ticker.cancel()

    async def screen(self, sql: str) -> Screened:
        if "\\" in sql and not self._relay.state.standard_strings:
            raise NotSupported(
                "a guarded connection cannot check SQL with backslashes under this setting",
                hint="SET standard_conforming_strings = on",
            )
        return Screened(**await self._consult("screen", sql))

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

    async def _consult(self, job: str, text: str) -> dict[str, Any]:
        self._inquiry = Inquiry()
        try:
            return await self._engine.consult(job, text, self, self._inquiry)
        finally:
            self._inquiry = None

    def cancel(self) -> None:
        if self._inquiry:
            self._inquiry.stop(Cancelled("canceling statement due to user request"))

    def close(self) -> None:
        if self._ticker:  # It has asked something.
            self._engine.tell("closed", connection=self.connection)

    async def run(self, *queries: str) -> Sequence[Rows]:
        codec = self._relay.state.codec
        steps = [command(encode_sql(query, codec)) for query in queries]
        try:
            replies = await self._read_only.run(steps, before_wait=True)
        except ProtocolError as error:
            raise ConnectionError(error.message) from error  # No trial can go on after this.
        except messages.ServerError as error:
            # Details and hints stay behind: they may name what the caller cannot read.
            raise Nl2sqlError(error.message, sqlstate=error.sqlstate) from None
        return [[_row(f.body, codec) for f in frames if f.tag == b"D"] for frames in replies]

    def report(self, activity: str) -> None:
        self._activity = activity

    def notify(self, text: str) -> None:
        self._relay.client.send_soon(
            messages.notice(text.encode(self._relay.state.codec, "replace"))
        )

    def _tick_in(self, seconds: float, began: float) -> None:
        self._ticker = asyncio.get_running_loop().call_later(seconds, self._tick, began)

    def _tick(self, began: float) -> None:
        self.notify(f"nl2sql: {self._activity} ({time.monotonic() - began:.0f} s)")
        self._tick_in(NOTICE_SECONDS, began)


def _row(body: bytes, codec: str) -> list[str | None]:
    values = messages.Reader(body).values()
    return [None if value is None else value.decode(codec, "replace") for value in values]
