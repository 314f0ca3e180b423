"""Remembers which SQL answered a question, so that it always does."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Generic, TypeVar

from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.question import canonical

T = TypeVar("T")

MOST_IN_MEMORY = 10_000
_FIELDS = "sql, confidence, reading, id"
_CURRENT = f"SELECT {_FIELDS} FROM nl2sql.pins WHERE key = $1 AND retired_at IS NULL"


@dataclass(frozen=True)
class Pin:
    sql: str
    confidence: float | None
    reading: str
    id: int = 0
    """Given by the store."""


class Pins:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def find(self, scope: Scope, question: str) -> Pin | None:
        async with self._store.connection() as connection:
            row = await connection.fetchrow(_CURRENT, scope.key(canonical(question)))
        return Pin(*row) if row else None

    async def pin(
        self, scope: Scope, question: str, new: Pin, stale: tuple[Pin, str] | None
    ) -> Pin:
        """What is now pinned: of two racing pins, the first. `stale` says what goes, and why."""
        key = scope.key(canonical(question))
        async with self._store.connection() as connection, connection.transaction():
            if stale:
                await connection.execute(
                    """UPDATE nl2sql.pins SET retired_at = now(), retired_because = $2
                    WHERE id = $1 AND retired_at IS NULL""",
                    stale[0].id,
                    stale[1],
                )
            (winner,) = await connection.fetch(
                f"""INSERT INTO nl2sql.pins AS first
                    (key, scope, question, sql, confidence, reading)
                VALUES ($1, $2, $3, $4, $5, $6)
                ON CONFLICT (key) WHERE retired_at IS NULL DO UPDATE SET sql = first.sql
                RETURNING {_FIELDS}""",
                *(key, scope.json, question, new.sql, new.confidence, new.reading),
            )
        return Pin(*winner)


class ConnectionMemory(Generic[T]):
    """What is kept for one connection, and forgotten with it or when room runs out."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], T] = OrderedDict()

    def find(self, connection: str, key: str) -> T | None:
        return self._kept.get((connection, key))

    def keep(self, connection: str, key: str, value: T) -> None:
        self._kept[connection, key] = value
        if len(self._kept) > MOST_IN_MEMORY:
            self._kept.popitem(last=False)

    def forget(self, connection: str) -> None:
        for entry in [entry for entry in self._kept if entry[0] == connection]:
            del self._kept[entry]
