"""Joins a client's connection to a server's, with back-pressure, whatever their protocol."""

from __future__ import annotations

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.common.buffer import Buffer, ProtocolError

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Buffer)
Handling = Callable[[], Awaitable[None]]

LINGER_SECONDS = 60
STREAM_BYTES = 4 * 1024 * 1024
SMALL_READ_BYTES, GATHERED_BYTES = 4 * 1024, 64 * 1024
GATHER_SECONDS = 0.001
BUFFER_BYTES = 256 * 1024
OVERDUE_SECONDS = 0.5
OVERDUE_BYTES = 64 * 1024 * 1024


class Side(asyncio.Protocol, Generic[F]):
    """One of a relay's two connections: to the client, or to the server."""

    forward: Callable[[bytes], None]
    """The function that writes to the other side."""

    def __init__(self, relay: BaseRelay, transport: asyncio.Transport, framer: F) -> None:
        self.relay = relay
        self.transport = transport
        self.framer = framer
        self.diverted = False
        """True while its bytes go to `framer`, and not straight to the other side."""
        self.full = False
        self.gathering = False
        self._paused = False
        self._streamed = 0
        self._outbox: list[bytes] = []

    def pause_writing(self) -> None:
        self.full = True
        self.relay.regulate()

    def resume_writing(self) -> None:
        self.full = False
        self.relay.regulate()

    def connection_lost(self, exc: Exception | None) -> None:
        self.relay.close()

    def send(self, data: bytes) -> None:
        if self._outbox:
            data, self._outbox = b"".join([*self._outbox, data]), []
        if data and not self.transport.is_closing():
            self.transport.write(data)

    def send_soon(self, data: bytes) -> None:
        """Sends with whatever else this turn of the loop brings, as each write wakes the peer."""
        if data:
            if not self._outbox:
                asyncio.get_running_loop().call_soon(self.flush)
            self._outbox.append(data)

    def flush(self) -> None:
        self.send(b"")

    def set_paused(self, paused: bool) -> None:
        paused = paused or self.gathering
        if paused != self._paused and not self.transport.is_closing():
            self._paused = paused
            self.transport.pause_reading() if paused else self.transport.resume_reading()

    def _pace(self, size: int, *, streaming: bool) -> None:
        """Lets a long stream gather for a moment, as small reads cost nearly what big ones do."""
        self._streamed = self._streamed + size if streaming else 0
        if self._streamed > STREAM_BYTES and SMALL_READ_BYTES <= size < GATHERED_BYTES:
            self._set_gathering(True)
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._set_gathering, False)

    def _set_gathering(self, gathering: bool) -> None:
        self.gathering = gathering
        self.relay.regulate()


class BaseRelay(ABC):
    """A pair of connections whose bytes pass through, except for messages that we claim."""

    client: Side[Any]
    server: Side[Any]

    def __init__(self) -> None:
        self.task: asyncio.Task[None] | None = None
        """The task that handles a claimed message. Later messages wait for it."""
        self.is_closed = False
        self._reader: asyncio.Future[None] | None = None
        self._is_overdue = False

    @abstractmethod
    def _pump(self) -> Handling | None:
        """Passes on the client's waiting messages, up to the first that is claimed."""

    @abstractmethod
    def _take_over(self) -> None:
        """Prepares for handling the first of a run of claimed messages."""

    @abstractmethod
    def _closing(self, error: Nl2sqlError | None) -> None:
        """Sends the client any last error, and lets the session know."""

    def divert(self, data: bytes) -> None:
        self.client.diverted = True
        self.client.framer.feed(data)
        if self.task is None and (handling := self._pump()):
            self._handle(handling)
        else:
            self.regulate()

    def _handle(self, handling: Handling) -> None:
        self.task = asyncio.create_task(self._intercept(handling))
        self.regulate()

    async def wait_for_data(self) -> None:
        self._reader = asyncio.get_running_loop().create_future()
        self.regulate()
        await self._reader

    def wake_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader is None:
            self.regulate()
        elif not reader.done():
            reader.set_result(None)

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Covers a run that the server is to stop after this time.

        A server that is blocked on a write does not stop, and keeps its locks. So from then on its
        bytes are taken even if the client reads none, and it soon ends the run with an error.
        """
        loop = asyncio.get_running_loop()
        timer = loop.call_later(seconds + OVERDUE_SECONDS, self._set_overdue, True)
        try:
            yield
        finally:
            timer.cancel()
            if self._is_overdue:
                self._set_overdue(False)

    def _set_overdue(self, is_overdue: bool) -> None:
        self._is_overdue = is_overdue
        self.regulate()

    def regulate(self) -> None:
        """Pauses reading from a side that is faster than the other side, or we, can take."""
        client, server = self.client, self.server
        is_ahead = len(client.framer) > client.framer.max_frame_bytes + BUFFER_BYTES
        client.set_paused(server.full or bool(self.task and is_ahead))
        if self._is_overdue and client.transport.get_write_buffer_size() > OVERDUE_BYTES:
            client.transport.abort()
        is_held_up = client.full and not self._is_overdue
        server.set_paused(is_held_up or (not self._reader and len(server.framer) > BUFFER_BYTES))

    def close(self, error: Nl2sqlError | None = None) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        self._closing(error)
        if self.task:
            self.task.cancel()
        for side in (self.client, self.server):
            side.transport.close()
            if side.full:  # A peer that never reads would keep it open for ever.
                asyncio.get_running_loop().call_later(LINGER_SECONDS, side.transport.abort)

    async def _intercept(self, handling: Handling | None) -> None:
        self._take_over()
        try:
            while handling:
                await handling()
                handling = self._pump()
        except ProtocolError as error:
            self.close(error)
        except Exception:
            log.exception("closing a connection whose state is in doubt")
            self.close()
        else:
            self.task = None
            self.server.diverted = False
            self.client.flush()
            self.server.data_received(self.server.framer.drain())
            self.regulate()
