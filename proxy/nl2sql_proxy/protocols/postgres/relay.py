"""Joins one client to its server session, and hands claimed messages to an interceptor.

Plain SQL passes through the two sides' `data_received` and nothing else, so those are written for
speed. Whatever is unusual, such as a possible question, is diverted to the relay.
"""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.link.traffic import Tap
from nl2sql_proxy.protocols.common.base_relay import BUFFER_BYTES, BaseRelay, Handling, Side
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.postgres import fast_path, messages, tags
from nl2sql_proxy.protocols.postgres.fast_path import has_plain_sql
from nl2sql_proxy.protocols.postgres.framing import HEADER_BYTES, Frame, Framer, read_header
from nl2sql_proxy.protocols.postgres.state import SessionState
from nl2sql_proxy.statements.recognise import Recogniser

MAX_SERVER_FRAME_BYTES = 64 * 1024 * 1024
_QUERY, _PARSE, _COPY_DATA = tags.QUERY + tags.PARSE + tags.COPY_DATA
_WATCHED = frozenset(
    tags.READY_FOR_QUERY
    + tags.COMMAND_COMPLETE
    + tags.ERROR_RESPONSE
    + tags.PARAMETER_STATUS
    + tags.COPY_IN_RESPONSE
    + tags.BIND_COMPLETE
)
_TAGS = [bytes([tag]) for tag in range(256)]


class Interceptor(Protocol):
    """The session that decides which of a client's messages do not go straight to the server."""

    @property
    def watching(self) -> bool:
        """True if it must see every message, and not just those that may hold a question."""

    def claim(self, frame: Frame) -> Handling | None:
        """Returns how to handle the message, or None to let it through."""

    def closed(self) -> None: ...


class Shortcut(ABC):
    """A handling that mostly needs no task, which would cost more than the rest of its work.

    It is called like any other handling, started or not, unless it has finished at once.
    """

    __slots__ = ()

    @abstractmethod
    def start(self) -> bool:
        """Sends its request. Returns False if the client has sent more than that."""

    @abstractmethod
    def finish_at_once(self, reply: bytes) -> bool:
        """Answers the client if this is the server's whole reply, and has nothing unusual."""

    @abstractmethod
    async def __call__(self) -> None: ...


class PostgresSide(Side[Framer]):
    """The part that the client's and the server's connection have in common."""

    relay: Relay

    def __init__(self, relay: Relay, transport: asyncio.Transport, max_frame_bytes: int) -> None:
        super().__init__(relay, transport, Framer(max_frame_bytes=max_frame_bytes))
        self.state = relay.state
        self.layouts = fast_path.NONE
        """The layouts for the fast path. There are none while it would miss something."""


class ClientSide(PostgresSide):
    """The connection to the client, which forwards plain SQL at once."""

    is_suspect: Callable[[bytes], bool]

    def data_received(self, data: bytes) -> None:
        layout = self.layouts.get(len(data))
        if (
            layout
            and layout.read_headers(data) == layout.headers
            and (not layout.has_sql or has_plain_sql(data))
        ):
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
        began_at_rest, last_header, tag = not position, size - HEADER_BYTES, _COPY_DATA
        tap = self.relay.tap
        while position <= last_header:
            tag, length = read_header(data, position)
            if length < 4:
                break
            if tag != _COPY_DATA:
                if tag in (_QUERY, _PARSE) and self._needs_a_look(data, position, length):
                    break
                state.client_sent(_TAGS[tag])
                if tap.allowance and position + length < size:
                    self.relay.show(
                        _TAGS[tag], data[position + HEADER_BYTES : position + length + 1]
                    )
            position += length + 1
        self.framer.remainder = max(0, position - size)
        self.relay.server.send(data[:position])
        self._pace(size, streaming=tag == _COPY_DATA)
        if position < size:
            self.relay.divert(data[position:])
        elif position > size or state.batch or tap.allowance:
            self.layouts = fast_path.NONE
        else:
            self.layouts = fast_path.REQUESTS
            if began_at_rest:
                fast_path.learn_request(data)

    def _needs_a_look(self, data: bytes, position: int, length: int) -> bool:
        start, end = position + HEADER_BYTES, position + length + 1
        if data[position] == _PARSE:
            start = data.find(0, start, end) + 1
        return end > len(data) or self.is_suspect(data[start:end])


class ServerSide(PostgresSide):
    """The connection to the server, which forwards replies and notes the session's state."""

    carried = b""
    """The start of a message that we must see more of."""

    def data_received(self, data: bytes) -> None:
        layout = self.layouts.get(len(data))
        if layout and layout.read_headers(data) == layout.headers:
            self.state.unanswered -= 1
            try:  # noqa: SIM105
                self.forward(data)
            except RuntimeError:
                pass
        elif self.relay.shortcut:
            self.relay.end_shortcut(data)
        elif self.diverted:
            self.framer.feed(data)
            self.relay.wake_reader()
        else:
            self._scan(data)

    def _scan(self, data: bytes) -> None:
        if self.carried:
            data, self.carried = self.carried + data, b""
        state, size, position = self.state, len(data), self.framer.remainder
        began_at_rest, last_header, tag = not position, size - HEADER_BYTES, _COPY_DATA
        header, watched, tap = read_header, _WATCHED, self.relay.tap
        while position <= last_header:
            tag, length = header(data, position)
            if length < 4:
                self.relay.close()
                return
            if tag in watched:
                if position + length >= size and length < BUFFER_BYTES:
                    break
                if state.failed:
                    tap.pending.clear()
                state.server_sent(_TAGS[tag], data[position + HEADER_BYTES : position + length + 1])
            position += length + 1
        self.framer.remainder, self.carried = max(0, position - size), data[position:]
        self.relay.client.send(data[:position])
        self._pace(size, streaming=tag in tags.ROWS)
        if state.count_in_doubt:
            self.relay.client.layouts = fast_path.NONE
        if tap.pending and not (state.unanswered or state.batch):
            tap.succeeded()
        unusual = state.failed or state.bound or state.count_in_doubt or tap.pending
        if position != size or unusual or self.relay.interceptor.watching:
            self.layouts = fast_path.NONE
        else:
            self.layouts = fast_path.REPLIES.get(state.status, fast_path.NONE)
            if began_at_rest:
                fast_path.learn_reply(data)


class Relay(BaseRelay):
    """One PostgreSQL client joined to its own server session."""

    client: ClientSide
    server: ServerSide
    interceptor: Interceptor

    def __init__(
        self,
        client: asyncio.Transport,
        server: asyncio.Transport,
        state: SessionState,
        recogniser: Recogniser,
        max_statement_bytes: int,
        tap: Tap,
    ) -> None:
        super().__init__()
        self.state = state
        self.tap = tap
        tap.on_allowance = self._leave_fast_path
        self.client = ClientSide(self, client, max_statement_bytes)
        self.server = ServerSide(self, server, MAX_SERVER_FRAME_BYTES)
        self.client.forward, self.server.forward = server.write, client.write
        self.client.is_suspect = recogniser.is_suspect
        self.shortcut: Shortcut | None = None
        """The handling that waits for its reply without a task."""
        self._dropping = False

    def start(self, interceptor: Interceptor, from_client: bytes, from_server: bytes) -> None:
        self.interceptor = interceptor
        for side in (self.client, self.server):
            side.transport.set_protocol(side)
        self.server.data_received(from_server)
        self.divert(from_client)

    def divert(self, data: bytes) -> None:
        self.client.layouts = fast_path.NONE
        if self.shortcut:
            self.end_shortcut(b"")
        super().divert(data)

    def end_shortcut(self, reply: bytes) -> None:
        shortcut, self.shortcut = self.shortcut, None
        assert shortcut
        if not shortcut.finish_at_once(reply):
            self._take_over()
            self.server.framer.feed(reply)
            super()._handle(shortcut)

    def _handle(self, handling: Handling) -> None:
        # Only a task can time a reply that the client does not read.
        is_held_up = self.client.full or self.server.carried
        if isinstance(handling, Shortcut) and not is_held_up and handling.start():
            self.shortcut = handling
        else:
            self._take_over()  # The reply may come before the task begins.
            super()._handle(handling)

    def show(self, tag: bytes, body: bytes) -> None:
        """Shows the tap a message that is on its way to the server."""
        if tag not in (tags.QUERY, tags.PARSE, tags.BIND):
            return
        first, second, *_ = [*body.split(b"\0", 2), b""]
        if tag == tags.QUERY:
            self.tap.sent(first)
        elif tag == tags.PARSE:
            self.tap.prepared(first, second)
        else:
            self.tap.executed(second)
        self.server.layouts = fast_path.NONE

    def _leave_fast_path(self) -> None:
        self.client.layouts = fast_path.NONE

    def pass_on(self, frame: Frame) -> None:
        """Sends the server a claimed message after all."""
        self._dropping = False
        self.state.client_sent(frame.tag)
        self.server.send(frame.encode())

    async def read(
        self, passing: bytes = b"", send: Callable[[bytes], None] | None = None
    ) -> Frame:
        """Returns the server's next message, after forwarding any with a tag in `passing`."""
        framer = self.server.framer
        while True:
            if passing or framer.remainder:
                (send or self.client.send_soon)(framer.next_run(passing))
            if frame := framer.next_frame():
                if frame.missing:
                    raise ProtocolError("the server sent a message too large to look into")
                return frame
            await self.wait_for_data()

    def _closing(self, error: Nl2sqlError | None) -> None:
        if not self.server.framer.remainder:
            self.client.send(messages.fatal(error) if error else self._last_words())
        self.interceptor.closed()

    def _last_words(self) -> bytes:
        """Returns the error with which the server ended the session, if it is still unread."""
        words = b""
        try:
            while frame := self.server.framer.next_frame():
                words = frame.encode() if frame.tag == tags.ERROR_RESPONSE else b""
        except ProtocolError:
            pass
        return words

    def _pump(self) -> Handling | None:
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
                    self.tap.pending.clear()  # Their replies will not pass through the scan.
                    return handling
                self.state.client_sent(frame.tag)
                if self.tap.allowance and not frame.missing:
                    self.show(frame.tag, frame.body)
                passing.append(frame.encode())
        except ProtocolError as error:
            self.close(error)
        finally:
            self.server.send(b"".join(passing))
        self.client.diverted = bool(len(framer) or framer.remainder or self.interceptor.watching)
        return None

    def _take_over(self) -> None:
        server = self.server
        server.diverted, server.layouts = True, fast_path.NONE
        server.framer.feed(server.carried)
        server.carried = b""
