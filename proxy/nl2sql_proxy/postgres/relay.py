"""Moves bytes between one client and its server session.

Plain SQL mostly takes the shortcut in each `data_received`, and otherwise the `_scan` beside it.
Whatever is unusual (a possible question, a message split across reads) goes to `Relay._pump`.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Protocol

from nl2sql_proxy.postgres import messages, shortcuts
from nl2sql_proxy.postgres.framing import HEADER_BYTES, Frame, Framer, ProtocolError, read_header
from nl2sql_proxy.postgres.recognise import Recogniser
from nl2sql_proxy.postgres.state import SessionState

log = logging.getLogger(__name__)

LINGER_SECONDS = 60
BUFFER_BYTES = 256 * 1024
MAX_SERVER_FRAME_BYTES = 64 * 1024 * 1024
_QUERY, _PARSE, _COPY_DATA = b"QPd"
_WATCHED = frozenset(b"ZCESG2")
_TAGS = [bytes([tag]) for tag in range(256)]

Handling = Callable[[], Awaitable[None]]


class Interceptor(Protocol):
    @property
    def watching(self) -> bool:
        """Whether it must see every message, not just those that may hold a question."""

    def claim(self, frame: Frame) -> Handling | None:
        """How to handle the message; None lets it through."""

    def closed(self) -> None: ...


class Leg(asyncio.Protocol):
    __slots__ = (
        "diverted", "forward", "framer", "full", "is_plain", "paused", "relay", "state", "transport"
    )  # fmt: skip
    forward: Callable[[bytes], None]
    """Writes to the other leg."""

    def __init__(self, relay: Relay, transport: asyncio.Transport, max_frame_bytes: int) -> None:
        self.relay = relay
        self.state = relay.state
        self.transport = transport
        self.is_plain: shortcuts.Matcher = shortcuts.never
        """`never` while the state is such that the shortcut would miss something."""
        self.framer = Framer(max_frame_bytes=max_frame_bytes)
        self.diverted = False
        """Its bytes go to `framer`, not straight to the other leg."""
        self.full = False
        self.paused = False

    def pause_writing(self) -> None:
        self.full = True
        self.relay.regulate()

    def resume_writing(self) -> None:
        self.full = False
        self.relay.regulate()

    def connection_lost(self, exc: Exception | None) -> None:
        self.relay.close()

    def send(self, data: bytes) -> None:
        if data and not self.transport.is_closing():
            self.transport.write(data)

    def set_paused(self, paused: bool) -> None:
        if paused != self.paused and not self.transport.is_closing():
            self.paused = paused
            self.transport.pause_reading() if paused else self.transport.resume_reading()


class ClientLeg(Leg):
    __slots__ = ("is_suspect",)
    is_suspect: Callable[[bytes], bool]

    def data_received(self, data: bytes) -> None:
        if self.is_plain(data):
            self.state.unanswered += 1
            try:  # noqa: SIM105
                self.forward(data)
            except RuntimeError:
                pass  # The other leg has just closed, which is about to close this one.
        elif self.diverted:
            self.relay.divert(data)
        else:
            self._scan(data)

    def _scan(self, data: bytes) -> None:
        state, size, position = self.state, len(data), self.framer.remainder
        while position < size:
            if size - position < HEADER_BYTES:
                break
            tag, length = read_header(data, position)
            end = position + length + 1
            if length < 4:
                break
            if tag in (_QUERY, _PARSE):
                start = position + HEADER_BYTES
                start = data.find(0, start, end) + 1 if tag == _PARSE else start
                if end > size or self.is_suspect(data[start:end]):
                    break
            if tag == _COPY_DATA:
                end = max(end, shortcuts.end_of_rows(data, position))
            else:
                state.client_sent(_TAGS[tag])
            position = end
        else:
            self.framer.remainder = position - size
            at_rest = position == size and not state.batch
            self.is_plain = shortcuts.is_plain_request if at_rest else shortcuts.never
            self.relay.server.send(data)
            return
        self.framer.remainder = 0
        self.relay.server.send(data[:position])
        self.relay.divert(data[position:])


class ServerLeg(Leg):
    __slots__ = ("carried",)
    carried: bytes
    """The start of a message that we must see more of."""

    def data_received(self, data: bytes) -> None:
        if self.is_plain(data):
            self.state.unanswered -= 1
            try:  # noqa: SIM105
                self.forward(data)
            except RuntimeError:
                pass
        elif self.diverted:
            self.framer.feed(data)
            self.relay.wake_reader()
        else:
            self._scan(data)

    def _scan(self, data: bytes) -> None:
        if self.carried:
            data, self.carried = self.carried + data, b""
        size, position = len(data), self.framer.remainder
        last_header = size - HEADER_BYTES
        while position <= last_header:
            tag, length = read_header(data, position)
            if tag in _WATCHED:
                if position + length >= size and length < BUFFER_BYTES:
                    break
                body = data[position + HEADER_BYTES : position + length + 1]
                self.state.server_sent(_TAGS[tag], body)
            elif length < 4:
                self.relay.close()
                return
            position += length + 1
            if length < shortcuts.SHORT and position < last_header:
                position = shortcuts.end_of_rows(data, position)
        if position < size:
            data, self.carried, size = data[:position], data[position:], position
        self.framer.remainder = position - size
        state = self.state
        unusual = state.failed or state.bound or state.count_in_doubt
        busy = position > size or self.carried or unusual or self.relay.interceptor.watching
        self.is_plain = shortcuts.never if busy else shortcuts.plain_reply(state.status)
        self.relay.client.send(data)


class Relay:
    interceptor: Interceptor

    def __init__(
        self,
        client: asyncio.Transport,
        server: asyncio.Transport,
        state: SessionState,
        recogniser: Recogniser,
        max_statement_bytes: int,
    ) -> None:
        self.state = state
        self.client = ClientLeg(self, client, max_statement_bytes)
        self.server = ServerLeg(self, server, MAX_SERVER_FRAME_BYTES)
        self.client.forward, self.server.forward = server.write, client.write
        self.client.is_suspect = recogniser.is_suspect
        self.server.carried = b""
        self.task: asyncio.Task[None] | None = None
        """Handles a claimed message. Meanwhile later ones wait, and it reads the server's."""
        self.is_closed = False
        self._reader: asyncio.Future[None] | None = None
        self._dropping = False

    def start(self, interceptor: Interceptor, from_client: bytes, from_server: bytes) -> None:
        self.interceptor = interceptor
        for leg in (self.client, self.server):
            leg.transport.set_protocol(leg)
        self.server.data_received(from_server)
        self.divert(from_client)

    def divert(self, data: bytes) -> None:
        self.client.diverted, self.client.is_plain = True, shortcuts.never
        self.client.framer.feed(data)
        if self.task is None and (handling := self._pump()):
            self.task = asyncio.create_task(self._intercept(handling))
        self.regulate()

    def pass_on(self, frame: Frame) -> None:
        """Send the server a claimed message after all."""
        self._dropping = False
        self.state.client_sent(frame.tag)
        self.server.send(frame.encode())

    async def read(self, passing: bytes = b"") -> Frame:
        """The server's next message. Those with a tag in `passing` stream on to the client."""
        framer = self.server.framer
        while True:
            if passing or framer.remainder:
                self.client.send(framer.next_run(passing))
            if frame := framer.next_frame():
                if frame.missing:
                    raise ProtocolError("the server sent a message too large to look into")
                return frame
            self._reader = asyncio.get_running_loop().create_future()
            self.regulate()
            await self._reader

    def wake_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader is None:
            self.regulate()
        elif not reader.done():
            reader.set_result(None)

    def regulate(self) -> None:
        """Back-pressure: read from neither side faster than the other, or we, can take it."""
        client, server = self.client, self.server
        client.set_paused(server.full or bool(self.task and len(client.framer) > BUFFER_BYTES))
        server.set_paused(client.full or (not self._reader and len(server.framer) > BUFFER_BYTES))

    def close(self, farewell: bytes = b"") -> None:
        if self.is_closed:
            return
        self.is_closed = True
        if not self.server.framer.remainder:
            self.client.send(farewell or self._last_words())
        self.interceptor.closed()
        if self.task:
            self.task.cancel()
        for leg in (self.client, self.server):
            leg.transport.close()
            if leg.full:  # A peer that never reads would keep it open for ever.
                asyncio.get_running_loop().call_later(LINGER_SECONDS, leg.transport.abort)

    def _last_words(self) -> bytes:
        """The error with which the server ended the session, if we have not read it yet."""
        words = b""
        try:
            while frame := self.server.framer.next_frame():
                words = frame.encode() if frame.tag == b"E" else b""
        except ProtocolError:
            pass
        return words

    def _pump(self) -> Handling | None:
        """Pass on the client's waiting messages, up to the first that is claimed."""
        framer, passing = self.client.framer, []
        try:
            while True:
                if framer.remainder:
                    remainder = framer.next_run()
                    passing.append(b"" if self._dropping else remainder)
                if (frame := framer.next_frame()) is None:
                    break
                handling = self.interceptor.claim(frame)
                self._dropping = handling is not None
                if handling:
                    return handling
                self.state.client_sent(frame.tag)
                passing.append(frame.encode())
        except ProtocolError as error:
            self.close(messages.error(error, severity=b"FATAL"))
        finally:
            self.server.send(b"".join(passing))
        self.client.diverted = bool(len(framer) or framer.remainder or self.interceptor.watching)
        return None

    async def _intercept(self, handling: Handling | None) -> None:
        server = self.server
        server.diverted, server.is_plain = True, shortcuts.never
        server.framer.feed(server.carried)
        server.carried = b""
        try:
            while handling:
                await handling()
                handling = self._pump()
        except ProtocolError as error:
            self.close(messages.error(error, severity=b"FATAL"))
        except Exception:
            log.exception("closing a connection whose state is in doubt")
            self.close()
        else:
            self.task = None
            server.diverted = False
            server.data_received(server.framer.drain())
            self.regulate()
