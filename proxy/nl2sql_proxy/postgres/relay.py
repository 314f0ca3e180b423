"""Joins one client to its server session, and hands claimed messages to an interceptor."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Protocol

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.postgres import messages, shortcuts
from nl2sql_proxy.postgres.framing import Frame
from nl2sql_proxy.postgres.legs import ClientLeg, ServerLeg
from nl2sql_proxy.postgres.state import SessionState
from nl2sql_proxy.statements.recognise import Recogniser
from nl2sql_proxy.wire.buffer import ProtocolError
from nl2sql_proxy.wire.junction import Handling, Junction

MAX_SERVER_FRAME_BYTES = 64 * 1024 * 1024


class Interceptor(Protocol):
    @property
    def watching(self) -> bool:
        """Whether it must see every message, not just those that may hold a question."""

    def claim(self, frame: Frame) -> Handling | None:
        """How to handle the message; None lets it through."""

    def closed(self) -> None: ...


class Relay(Junction):
    client: ClientLeg
    server: ServerLeg
    interceptor: Interceptor

    def __init__(
        self,
        client: asyncio.Transport,
        server: asyncio.Transport,
        state: SessionState,
        recogniser: Recogniser,
        max_statement_bytes: int,
    ) -> None:
        super().__init__()
        self.state = state
        self.client = ClientLeg(self, client, max_statement_bytes)
        self.server = ServerLeg(self, server, MAX_SERVER_FRAME_BYTES)
        self.client.forward, self.server.forward = server.write, client.write
        self.client.is_suspect = recogniser.is_suspect
        self._dropping = False

    def start(self, interceptor: Interceptor, from_client: bytes, from_server: bytes) -> None:
        self.interceptor = interceptor
        for leg in (self.client, self.server):
            leg.transport.set_protocol(leg)
        self.server.data_received(from_server)
        self.divert(from_client)

    def divert(self, data: bytes) -> None:
        self.client.layouts = shortcuts.NONE
        super().divert(data)

    def pass_on(self, frame: Frame) -> None:
        """Send the server a claimed message after all."""
        self._dropping = False
        self.state.client_sent(frame.tag)
        self.server.send(frame.encode())

    async def read(
        self, passing: bytes = b"", send: Callable[[bytes], None] | None = None
    ) -> Frame:
        """The server's next message. Those with a tag in `passing` go to `send`, or the client."""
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
        """The error with which the server ended the session, if we have not read it yet."""
        words = b""
        try:
            while frame := self.server.framer.next_frame():
                words = frame.encode() if frame.tag == b"E" else b""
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
                    return handling
                self.state.client_sent(frame.tag)
                passing.append(frame.encode())
        except ProtocolError as error:
            self.close(error)
        finally:
            self.server.send(b"".join(passing))
        self.client.diverted = bool(len(framer) or framer.remainder or self.interceptor.watching)
        return None

    def _take_over(self) -> None:
        server = self.server
        server.diverted, server.layouts = True, shortcuts.NONE
        server.framer.feed(server.carried)
        server.carried = b""
