"""Remembers which SQL answered a question, so that it always does."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from nl2sql_catalog.schema import TableName, digest
from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.english.paraphrase import gist
from nl2sql_engine.question import canonical

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

EVERYONE = "public"
FIELDS = """question, sql, tables, origin, author, published_to, confidence, reading, definitions,
    flag, id, doubts, failed_runs, stands_in, broken_since"""
_NEWEST_FIRST = "ORDER BY pinned_at DESC, id DESC"
_CURRENT = f"SELECT {FIELDS} FROM nl2sql.pins WHERE retired_at IS NULL"


@dataclass(frozen=True)
class Pin:
    """The SQL that is stored for a question in one scope, so that its answer stays the same."""

    question: str
    sql: str
    tables: Sequence[TableName]
    origin: Literal["model", "paraphrase", "taught", "published", "knowledge"] = "model"
    author: str = ""
    published_to: str = ""
    confidence: float | None = None
    reading: str = ""
    definitions: Mapping[str, bool] = field(default_factory=dict)
    """The definitions that bear on the question, each with whether the SQL follows it."""
    flag: str = ""
    """What has changed since it was pinned, for a person to look into."""
    id: int = 0
    """Its number in the store, or 0 if it is not stored."""
    doubts: Sequence[str] = ()
    failed_runs: int | None = None
    """How many of its runs have failed, or None if it needs none to prove itself."""
    stands_in: bool = False
    """True if it took the place of a pin that no longer fitted the schema."""
    broken_since: datetime | None = None

    @property
    def is_verified(self) -> bool:
        return self.origin not in ("model", "paraphrase")

    @staticmethod
    def from_row(row: Iterable[Any]) -> Pin:
        fields = dict(zip(Pin.__dataclass_fields__, row, strict=False))
        tables = [TableName(*name) for name in json.loads(fields["tables"])]
        fields.update(tables=tables, definitions=json.loads(fields["definitions"]))
        return Pin(**fields | {"doubts": json.loads(fields["doubts"])})


def open_to(pins: Iterable[Pin], roles: Collection[str]) -> list[Pin]:
    return [pin for pin in pins if pin.published_to in ("", EVERYONE, *roles)]


class PinStore:
    """The store's table of pins."""

    def __init__(self, store: Store) -> None:
        self.store = store

    async def find(self, scope: Scope, question: str) -> list[Pin]:
        """Returns a question's pins in this scope and those published to any role, newest first."""
        keys = [owner.key(canonical(question)) for owner in (scope, scope.whole_database)]
        return await self._fetch(f"{_CURRENT} AND key IN ($1, $2) {_NEWEST_FIRST}", *keys)

    async def verified_anywhere(self, database: Scope) -> list[Pin]:
        """Returns the verified pins of all the scopes in a database, newest first."""
        return await self._fetch(
            f"{_CURRENT} AND origin NOT IN ('model', 'paraphrase') AND scope @> $1 {_NEWEST_FIRST}",
            database.json,
        )

    async def paraphrases(self, scope: Scope, question: str) -> list[Pin]:
        """Returns the pins of questions with the same gist.

        A question that has had a pin gets none, since whoever dropped that wants other SQL.
        """
        return await self._fetch(
            f"""{_CURRENT} AND gist = $1 AND (scope = $2 OR scope = $3)
            AND NOT EXISTS (SELECT FROM nl2sql.pins WHERE key = $4 AND retired_at IS NOT NULL)
            {_NEWEST_FIRST}""",
            digest(gist(question)),
            scope.json,
            scope.whole_database.json,
            scope.key(canonical(question)),
        )

    async def pin(self, scope: Scope, new: Pin, stale: tuple[Pin, str] | None) -> Pin:
        """Stores a pin, and returns the one now in force: of two that race, the first.

        `stale` is a pin to retire in its favour, with the reason.
        """
        async with self.store.connection() as connection, connection.transaction():
            current = await locked(connection, scope, new.question)
            if current and stale and current.id == stale[0].id:
                await retire(connection, current, stale[1])
            elif current:
                return current
            return await _insert(connection, scope, new)

    async def replace(self, scope: Scope, new: Pin, why: str) -> Pin:
        async with self.store.connection() as connection, connection.transaction():
            return await put(connection, scope, new, why)

    async def forget(self, scope: Scope, question: str, why: str) -> bool:
        async with self.store.connection() as connection, connection.transaction():
            if current := await locked(connection, scope, question):
                await retire(connection, current, why)
        return current is not None

    async def _fetch(self, query: str, *arguments: str) -> list[Pin]:
        async with self.store.connection() as connection:
            return [Pin.from_row(row) for row in await connection.fetch(query, *arguments)]


async def locked(
    connection: StoreConnection, scope: Scope, question: str, published_to: str = ""
) -> Pin | None:
    """Returns the current pin, which nobody else can change until the transaction ends."""
    # One lock a scope, since an import would otherwise hold one for each of its examples.
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", scope.json)
    row = await connection.fetchrow(
        f"{_CURRENT} AND key = $1 AND published_to = $2",
        scope.key(canonical(question)),
        published_to,
    )
    return Pin.from_row(row) if row else None


async def put(connection: StoreConnection, scope: Scope, new: Pin, why: str) -> Pin:
    """Makes it the current pin. `why` goes on the record of the one that it replaces."""
    current = await locked(connection, scope, new.question, new.published_to)
    wanted = new.sql, new.origin, new.definitions, ""
    if current and (current.sql, current.origin, current.definitions, current.flag) == wanted:
        return current
    if current:
        await retire(connection, current, why, is_outdated=current.sql != new.sql)
    return await _insert(connection, scope, new)


async def retire(
    connection: StoreConnection, pin: Pin, why: str, *, is_outdated: bool = True
) -> None:
    """Takes a pin out of use but keeps it as history, and flags the pins copied from it."""
    await connection.execute(
        """WITH old AS (
            UPDATE nl2sql.pins SET retired_at = clock_timestamp(), retired_because = $2
            WHERE id = $1 AND retired_at IS NULL RETURNING *)
        UPDATE nl2sql.pins copy SET flag = format('it has the SQL of pin %s, now gone', old.id)
        FROM old
        WHERE $3 AND copy.retired_at IS NULL AND copy.origin = 'paraphrase' AND copy.id <> old.id
          AND (copy.gist, copy.sql) = (old.gist, old.sql)
          AND (copy.scope = old.scope OR old.published_to <> '' AND copy.scope @> old.scope)""",
        pin.id,
        why,
        is_outdated,
    )


async def _insert(connection: StoreConnection, scope: Scope, pin: Pin) -> Pin:
    (row,) = await connection.fetch(
        f"""INSERT INTO nl2sql.pins (key, scope, gist, question, sql, tables, origin, author,
            published_to, confidence, reading, definitions, flag, doubts, failed_runs, stands_in,
            pinned_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
            clock_timestamp())
        RETURNING {FIELDS}""",
        scope.key(canonical(pin.question)),
        scope.json,
        digest(gist(pin.question)),
        pin.question,
        pin.sql,
        json.dumps(pin.tables),
        pin.origin,
        pin.author,
        pin.published_to,
        pin.confidence,
        pin.reading,
        json.dumps(pin.definitions),
        pin.flag,
        json.dumps(pin.doubts),
        pin.failed_runs,
        pin.stands_in,
    )
    return Pin.from_row(row)
