"""What is kept for one connection, and forgotten with it or when room runs out."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

MOST_IN_MEMORY = 10_000


class ConnectionMemory(Generic[T]):
    """A bounded map whose entries each belong to one connection."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], T] = OrderedDict()

    def find(self, connection: str, key: str = "") -> T | None:
        return self._kept.get((connection, key))

    def take(self, connection: str, key: str) -> T | None:
        return self._kept.pop((connection, key), None)

    def keep(self, connection: str, key: str, value: T) -> None:
        self._kept[connection, key] = value
        self._kept.move_to_end((connection, key))
        if len(self._kept) > MOST_IN_MEMORY:
            self._kept.popitem(last=False)

    def forget(self, connection: str, is_meant: Callable[[T], bool] = lambda _: True) -> bool:
        """Drops a connection's entries, and returns whether there were any."""
        found = [key for key, kept in self._kept.items() if key[0] == connection and is_meant(kept)]
        for key in found:
            del self._kept[key]
        return bool(found)
