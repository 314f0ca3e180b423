"""Carries cancel requests between the replicas of one source, through their store."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from nl2sql_catalog.databases.postgres.connect import CONNECTION_ERRORS
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import digest
from nl2sql_catalog.store.store import Store

MOST_WAITING = 100
CHECK_SECONDS = 10
RETRY_SECONDS = 2


class Replicas:
    """The other proxies of this source, which are reached by NOTIFY in their shared store."""

    def __init__(self, store: Store, source: str) -> None:
        self._store = store
        self._topic = f"nl2sql_cancel_{digest(source)}"
        self._waiting: asyncio.Queue[str] = asyncio.Queue(MOST_WAITING)

    def cancel(self, key: bytes) -> None:
        """Forwards a cancel request. Anyone may send those, so a flood of them is dropped."""
        with suppress(asyncio.QueueFull):
            self._waiting.put_nowait(key.hex())

    async def run(self, on_cancel: Callable[[bytes], None]) -> None:
        while True:
            with suppress(Nl2sqlError, *CONNECTION_ERRORS):
                await self._converse(on_cancel)
            await asyncio.sleep(RETRY_SECONDS)
            while not self._waiting.empty():  # By now it might hit a later question.
                self._waiting.get_nowait()

    async def _converse(self, on_cancel: Callable[[bytes], None]) -> None:
        async with self._store.own_connection() as connection:

            def on_notification(_connection: object, _pid: int, _topic: str, key: object) -> None:
                on_cancel(bytes.fromhex(str(key)))

            await connection.add_listener(self._topic, on_notification)
            while True:
                try:
                    key = await asyncio.wait_for(self._waiting.get(), CHECK_SECONDS)
                except TimeoutError:
                    await connection.execute("SELECT", timeout=CHECK_SECONDS)
                else:
                    notify = "SELECT pg_notify($1, $2)"
                    await connection.execute(notify, self._topic, key, timeout=CHECK_SECONDS)
