"""Reads rows in batches of about a megabyte, however wide they turn out to be."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

R = TypeVar("R", bound=Iterable[Any])

BATCH_BYTES = 1_000_000
MOST_ROWS = 1000
GROWTH = 10


async def in_batches(fetch: Callable[[int], Awaitable[Iterable[R]]]) -> AsyncIterator[R]:
    count = 2
    while rows := list(await fetch(count)):
        for row in rows:
            yield row
        size = sum(len(cell) for row in rows for cell in row if isinstance(cell, str | bytes))
        count = max(1, min(MOST_ROWS, GROWTH * count, len(rows) * BATCH_BYTES // (size + 1)))
