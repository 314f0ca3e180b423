"""Remembers which SQL answered a question, so that it always does."""

from collections import OrderedDict
from dataclasses import dataclass

from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.question import canonical

PASSING_PINS = 10_000
_CURRENT = "SELECT id, sql FROM nl2sql.pins WHERE key = $1 AND retired_at IS NULL"


@dataclass(frozen=True)
class Pin:
    id: int
    sql: str


class Pins:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def find(self, scope: Scope, question: str) -> Pin | None:
        async with self._store.connection() as connection:
            row = await connection.fetchrow(_CURRENT, scope.key(canonical(question)))
        return Pin(*row) if row else None

    async def pin(
        self, scope: Scope, question: str, sql: str, stale: tuple[Pin, str] | None
    ) -> str:
        """The SQL that is now pinned: of two racing pins, the first. `stale` says what and why."""
        key = scope.key(canonical(question))
        async with self._store.connection() as connection, connection.transaction():
            if stale:
                await connection.execute(
                    """UPDATE nl2sql.pins SET retired_at = now(), retired_because = $2
                    WHERE id = $1 AND retired_at IS NULL""",
                    stale[0].id,
                    stale[1],
                )
            winner: str = await connection.fetchval(
                """INSERT INTO nl2sql.pins AS first (key, scope, question, sql)
                VALUES ($1, $2, $3, $4)
                ON CONFLICT (key) WHERE retired_at IS NULL DO UPDATE SET sql = first.sql
                RETURNING sql""",
                key,
                scope.json,
                question,
                sql,
            )
        return winner


class PassingPins:
    """SQL shaped by rows that another caller of the same scope might not see.

    It is kept in memory for one connection, under a key that includes those rows' values, since
    a pool may hand the connection to another tenant.
    """

    def __init__(self) -> None:
        self._sql: OrderedDict[tuple[str, str], str] = OrderedDict()

    def find(self, connection: str, key: str) -> str | None:
        return self._sql.get((connection, key))

    def pin(self, connection: str, key: str, sql: str) -> None:
        self._sql[connection, key] = sql
        if len(self._sql) > PASSING_PINS:
            self._sql.popitem(last=False)

    def forget(self, connection: str) -> None:
        for entry in [entry for entry in self._sql if entry[0] == connection]:
            del self._sql[entry]
