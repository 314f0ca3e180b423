"""The rows of recent answers, as each protocol delivered them."""

import pickle
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from cachetools import TTLCache

T = TypeVar("T")
Deliver = Callable[..., None]

LARGEST_RESULT_BYTES = 2**20
ALL_RESULTS_BYTES = 64 * 2**20
_BYTES_OF_UPKEEP = 500


@dataclass(frozen=True)
class _Result:
    began: float
    parts: list[bytes]
    size: int


class ResultCache(TTLCache[str, _Result]):
    """A cache of results that is bounded in size, and whose entries expire."""

    def __init__(self, seconds: float) -> None:
        super().__init__(ALL_RESULTS_BYTES, seconds, getsizeof=lambda result: result.size)


@dataclass(frozen=True)
class CacheSlot:
    """The place of one statement's result in the cache, or no place if it must not be cached."""

    cache: ResultCache | None
    key: str

    async def serve(
        self,
        run: Callable[[Deliver], Awaitable[T]],
        deliver: Deliver,
        notify: Callable[[str], None],
        is_flawed: Callable[[T], bool] = lambda outcome: False,
    ) -> None:
        """Delivers what an earlier run did, or else what `run` does."""
        began, cache = time.monotonic(), self.cache
        if cache is None:
            await run(deliver)
            return
        if (kept := cache.get(self.key)) and began - kept.began < cache.ttl:
            notify(f"These rows are from the cache, and {began - kept.began:.0f} seconds old.")
            for part in kept.parts:
                deliver(*pickle.loads(part))
            return
        parts, size = [], _BYTES_OF_UPKEEP

        def record(*part: object) -> None:
            nonlocal size
            if size <= LARGEST_RESULT_BYTES:
                parts.append(pickle.dumps(part))
                size += len(parts[-1])
            deliver(*part)

        if not is_flawed(await run(record)) and size <= LARGEST_RESULT_BYTES:
            cache[self.key] = _Result(began, parts, size)


NOT_CACHED = CacheSlot(None, "")
