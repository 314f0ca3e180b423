"""Puts a client's questions to the engine, and runs the engine's trials on the client's session."""

import asyncio
import secrets
import time
from collections.abc import Sequence

from nl2sql_catalog.errors import Cancelled, Nl2sqlError
from nl2sql_engine.caller import Answer, Rows
from nl2sql_proxy.link.supervisor import Inquiry, Supervisor
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.backend import command
from nl2sql_proxy.postgres.encodings import encode_sql
from nl2sql_proxy.postgres.read_only import ReadOnly, aborted_transaction
from nl2sql_proxy.postgres.relay import Relay
from nl2sql_proxy.postgres.state import FAILED

FIRST_NOTICE_SECONDS = 2
NOTICE_SECONDS = 5


class Asker:
    """The engine's `Caller` for one connection."""

    def __init__(
        self, relay: Relay, read_only: ReadOnly, engine: Supervisor, database: str
    ) -> None:
        self.database = database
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
        self._inquiry = Inquiry()
        self._activity = "starting"
        self._tick_in(FIRST_NOTICE_SECONDS, time.monotonic())
        try:
            return await self._engine.answer(question, self, self._inquiry)
        finally:
            self._inquiry = None
            if self._ticker:
                self._ticker.cancel()

    def cancel(self) -> None:
        if self._inquiry:
            self._inquiry.stop(Cancelled("canceling statement due to user request"))

    def close(self) -> None:
        if self._ticker:  # It has asked something.
            self._engine.connection_closed(self.connection)

    async def run(self, *queries: str) -> Sequence[Rows]:
        codec = self._relay.state.codec
        steps = [command(encode_sql(query, codec)) for query in queries]
        try:
            replies = await self._read_only.run(steps, before_wait=True)
        except messages.ServerError as error:
            # Details and hints stay behind: they may name what the caller cannot read.
            raise Nl2sqlError(error.message, sqlstate=error.sqlstate) from None
        return [[_row(f.body, codec) for f in frames if f.tag == b"D"] for frames in replies]

    def report(self, activity: str) -> None:
        self._activity = activity

    def notify(self, text: str) -> None:
        self._relay.client.send(messages.notice(text.encode(self._relay.state.codec, "replace")))

    def _tick_in(self, seconds: float, began: float) -> None:
        self._ticker = asyncio.get_running_loop().call_later(seconds, self._tick, began)

    def _tick(self, began: float) -> None:
        self.notify(f"nl2sql: {self._activity} ({time.monotonic() - began:.0f} s)")
        self._tick_in(NOTICE_SECONDS, began)


def _row(body: bytes, codec: str) -> list[str | None]:
    values = messages.Reader(body).values()
    return [None if value is None else value.decode(codec, "replace") for value in values]
