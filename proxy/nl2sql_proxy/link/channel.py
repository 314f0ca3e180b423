"""The socket between the relay and the worker, which carries length-prefixed messages."""

import asyncio
import pickle
import socket
from collections.abc import AsyncIterator
from typing import Self

from nl2sql_proxy.link.messages import Message


class Channel:
    """One end of the link.

    Messages are pickled. That is safe because the socket is an unnamed pair that only the relay
    and its own child hold, and a client's bytes cross it only as values inside our messages.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, connected: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=connected))

    @property
    def is_behind(self) -> bool:
        """True if the other process has yet to take what was sent before."""
        return bool(self._writer.transport.get_write_buffer_size())

    def send(self, message: Message) -> None:
        if not self._writer.is_closing():
            body = pickle.dumps(message)
            self._writer.write(len(body).to_bytes(4) + body)

    async def messages(self) -> AsyncIterator[Message]:
        """Yields each message that arrives, until the other process is gone."""
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(4))
                yield pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return

    def close(self) -> None:
        self._writer.close()
