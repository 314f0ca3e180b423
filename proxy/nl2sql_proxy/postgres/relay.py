"""Joins one client to its server session, and hands claimed messages to an interceptor."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Protocol

from nl2sql_proxy.postgres import messages, shortcuts
from nl2sql_proxy.postgres.framing import Frame, ProtocolError
from nl2sql_proxy.postgres.legs import BUFFER_BYTES, ClientLeg, ServerLeg
from nl2sql_proxy.postgres.recognise import Recogniser
from nl2sql_proxy.postgres.state import SessionState

log = logging.getLogger(__name__)

LINGER_SECONDS = 60
MAX_SERVER_FRAME_BYTES = 64 * 1024 * 1024

Handling = Callable[[], Awaitable[None]]


class Interceptor(Protocol):
    @property
    def watching(self) -> bool:
        """Whether it must see every message, not just those that may hold a question."""

    def claim(self, frame: Frame) -> Handling | None:
        """How to handle the message; None lets it through."""

    def closed(self) -> None: ...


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
        self.client.diverted, self.client.layouts = True, shortcuts.NONE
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
                self.client.send_soon(framer.next_run(passing))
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
        server.diverted, server.layouts = True, shortcuts.NONE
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
            self.client.flush()
            server.data_received(server.framer.drain())
            self.regulate()
