"""What is kept for one connection, and forgotten with it or when room runs out."""

from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")

MOST_IN_MEMORY = 10_000


class ConnectionMemory(Generic[T]):
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], T] = OrderedDict()

    def find(self, connection: str, key: str = "") -> T | None:
        return self._kept.get((connection, key))

    def keep(self, connection: str, key: str, value: T) -> None:
        self._kept[connection, key] = value
        self._kept.move_to_end((connection, key))
        if len(self._kept) > MOST_IN_MEMORY:
            self._kept.popitem(last=False)

    def forget(self, connection: str) -> None:
        for entry in [entry for entry in self._kept if entry[0] == connection]:
            del self._kept[entry]
