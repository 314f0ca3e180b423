"""Lets questions do their heavy catalog work one at a time, so that they take about one core."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

LONGEST_TURN = 0.5


class Throttle:
    """A lock for heavy catalog work, which each holder gives up after `LONGEST_TURN` seconds."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        """Waits for the lock. It frees itself, so one stalled caller cannot hold up the others."""
        await self._lock.acquire()
        ended = False

        def end() -> None:
            nonlocal ended
            if not ended:
                ended = True
                self._lock.release()

        timer = asyncio.get_running_loop().call_later(LONGEST_TURN, end)
        try:
            yield
        finally:
            timer.cancel()
            end()
