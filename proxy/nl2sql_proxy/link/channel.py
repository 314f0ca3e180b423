"""Length-prefixed JSON messages between the relay and the engine.

Each message names its `kind` and the `id` of the question that it belongs to.

    relay to engine:  ask, teach, forget, screen, verifier, rows or failed (the reply to a run),
                      cancel, ran (how an answer's SQL ended), closed (a connection), ping,
                      cancel_elsewhere (a key that it does not know), load, retire
    engine to relay:  ready, run (or columns, or glance), activity, done or failed,
                      cancel_here (from another replica), http_ended
"""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from typing import Any, Self

from nl2sql_catalog.errors import Nl2sqlError, revive

Message = dict[str, Any]


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, connected: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=connected))

    def send(self, kind: str, id: int, **fields: Any) -> None:
        if not self._writer.is_closing():
            body = json.dumps({"kind": kind, "id": id, **fields}).encode()
            self._writer.write(len(body).to_bytes(4) + body)

    def send_failure(self, id: int, error: Nl2sqlError) -> None:
        self.send("failed", id, error=[error.sqlstate, error.message, error.hint])

    async def messages(self) -> AsyncIterator[Message]:
        """Ends when the other process is gone."""
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(4))
                yield json.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return

    def close(self) -> None:
        self._writer.close()


def failure_in(message: Message) -> Nl2sqlError:
    return revive(*message["error"])
