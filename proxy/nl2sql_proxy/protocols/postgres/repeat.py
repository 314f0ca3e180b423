"""Runs a guarded query that has a verdict, with that verdict's checks, in one round trip."""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.link.verdicts import Verdict
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.backend import OURS, Backend, Sent
from nl2sql_proxy.protocols.postgres.engine_client import PostgresEngineClient
from nl2sql_proxy.protocols.postgres.executor import Prepared
from nl2sql_proxy.protocols.postgres.framing import HEADER_BYTES, Frame, read_header
from nl2sql_proxy.protocols.postgres.messages import NO_PARAMETERS, PORTAL
from nl2sql_proxy.protocols.postgres.read_only import CheckFailed, ReadOnly
from nl2sql_proxy.protocols.postgres.relay import Relay, Shortcut
from nl2sql_proxy.protocols.postgres.state import IDLE

_RUN = messages.describe(PORTAL, OURS) + messages.execute(OURS)
_DATA_ROW = tags.DATA_ROW[0]
# Our own steps give nothing but acknowledgements and completions.
_OURS = rb"(?:[123]\0\0\0\x04|C\0\0\0.[A-Z 0-9]+\0)*+"
_BEFORE_ROWS = re.compile(_OURS + rb"(?=T.{4})", re.DOTALL).match
_AFTER_ROWS = re.compile(rb"(C\0\0\0.[A-Z 0-9]+\0)%b(Z\0\0\0\x05[IT])" % _OURS, re.DOTALL).fullmatch


@dataclass(slots=True)
class RepeatedRequest:
    """A client's whole request: a Query, or a Bind of the unnamed portal up to its Sync."""

    sql: bytes
    verdict: Verdict
    prepared: Prepared | None = None
    """None for a Query."""
    name: bytes = b""
    arguments: bytes = NO_PARAMETERS
    is_described: bool = True
    acknowledgements: bytes = b""
    following_bytes: int = 0
    """The size of its messages after the first."""


@dataclass(slots=True)
class Repeat(Shortcut):
    """One run of a repeated request."""

    request: RepeatedRequest
    relay: Relay
    backend: Backend
    read_only: ReadOnly
    engine: PostgresEngineClient
    take_long_way: Callable[[], Awaitable[None]]
    """Handles the request's first message as if there were no verdict."""
    _sent: Sent | None = None
    _began: float = 0

    def start(self) -> bool:
        request, kept = self.request, self.read_only.kept
        sql = request.verdict.sql or request.sql
        types = request.prepared.declared_types if request.prepared else ()
        kept.begin()
        if request.name and request.prepared:
            step = kept.bind(sql, request.arguments, types, request.prepared.serial)
        else:
            step = messages.parse(OURS, sql, types) + messages.bind(OURS, OURS, request.arguments)
            self.backend.unnamed_is_stale = True
        self._began = time.monotonic()
        self._sent = self.read_only.send_checked(request.verdict.checks, step + _RUN)
        return len(self.relay.client.framer) == request.following_bytes

    def finish_at_once(self, reply: bytes) -> bool:
        if not (before := _BEFORE_ROWS(reply)):
            return False
        start, last_header = before.end(), len(reply) - HEADER_BYTES
        position = first_row = start + read_header(reply, start)[1] + 1
        while position <= last_header and reply[position] == _DATA_ROW:
            position += read_header(reply, position)[1] + 1
        if not (after := _AFTER_ROWS(reply, position)):
            return False
        request, description = self.request, reply[start + HEADER_BYTES : first_row]
        if request.prepared and request.is_described:
            request.prepared.description = description
        elif request.prepared:
            if not request.prepared.has_shape(description):
                return False
            start = first_row
        self.backend.note_ready(after[2][-1:])
        self.engine.observe_encoded(request.sql)
        self._end(request.acknowledgements + reply[start : after.end(1)] + after[2])
        return True

    async def __call__(self) -> None:
        if self._sent is None:
            self.start()
        assert self._sent
        request, state = self.request, self.relay.state
        try:
            with self.relay.time_limit(self._began + self.read_only.seconds - time.monotonic()):
                await self.read_only.receive_checked(self._sent, self._deliver)
            self.engine.observe_encoded(request.sql)
        except CheckFailed:
            self.engine.drop_verdict(request.sql)
            await self.take_long_way()
            return
        except ProtocolError:
            raise
        except Nl2sqlError as error:
            self._deliver(messages.error(error, state.codec))
        self._end(messages.ready(state.status))

    def _deliver(self, reply: Frame | bytes) -> None:
        request, send = self.request, self.relay.client.send_soon
        if reply and request.acknowledgements:
            send(request.acknowledgements)
            request.acknowledgements = b""
        if isinstance(reply, bytes):
            send(reply)
        elif reply.tag == tags.NO_DATA:
            send(reply.encode() if request.prepared and request.is_described else b"")
        elif reply.tag != tags.ROW_DESCRIPTION:
            send(reply.encode())
        elif request.is_described:
            send(reply.encode())
            if request.prepared:
                request.prepared.description = reply.body
        elif request.prepared:
            request.prepared.require_shape(reply.body)

    def _end(self, last_bytes: bytes) -> None:
        relay = self.relay
        relay.client.framer.skip(self.request.following_bytes)
        relay.state.transactions_ended += relay.state.status == IDLE
        relay.client.send(last_bytes)
