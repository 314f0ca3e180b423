"""The pins of all scopes, as an admin sees and changes them."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.memory.pins import FIELDS, Pin, locked, put, retire

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

PinRecord = dict[str, Any]

_RECORDS = "SELECT to_jsonb(pins) - 'key' - 'gist' FROM nl2sql.pins"
_REVIEW = "UPDATE nl2sql.pins SET reviewed_by = $2 WHERE id = $1"


@dataclass(frozen=True)
class PinAdmin:
    """An admin's view of the pins of all scopes, to list, forget, restore and publish them."""

    store: Store
    admin: str
    source: str | None = None
    """The one source whose pins this admin may touch, or None for all of them."""

    async def latest(
        self, count: int, text: str, *, retired: bool, flagged: bool, unreviewed: bool = False
    ) -> list[PinRecord]:
        """Returns the latest pins whose question, SQL or scope holds the text, oldest first."""
        records = await self._read(
            f"""{_RECORDS} WHERE ($3 OR retired_at IS NULL) AND (flag <> '' OR NOT $4)
            AND strpos(lower(concat_ws(' ', question, sql, published_to, scope)), lower($2)) > 0
            AND (origin = 'taught' AND reviewed_by = '' OR NOT $5) AND scope @> $6
            ORDER BY pinned_at DESC, id DESC LIMIT $1""",
            count,
            text,
            retired,
            flagged,
            unreviewed,
            self._within,
        )
        return records[::-1]

    async def history(self, id: int) -> list[PinRecord]:
        """Returns all the pins that this one's question has had in its scope."""
        records = await self._read(
            f"""{_RECORDS}
            WHERE (key, published_to) = (SELECT key, published_to FROM nl2sql.pins WHERE id = $1)
            AND scope @> $2 ORDER BY pinned_at, id""",
            id,
            self._within,
        )
        if not records:
            raise _unknown(id)
        return records

    async def forget(self, id: int) -> None:
        async with self._changing(id) as (connection, scope, pin):
            current = await locked(connection, scope, pin.question, pin.published_to)
            if not current or current.id != id:
                raise _not_in_use(id)
            await retire(connection, pin, f"{self.admin} forgot it")

    async def restore(self, id: int) -> Pin:
        """Makes a copy of the pin, without any flag, the current one."""
        async with self._changing(id) as (connection, scope, pin):
            why = f"{self.admin} restored pin {id}"
            origin = "published" if pin.published_to else pin.origin  # The file may lack it now.
            restored = replace(pin, origin=origin, flag="", failed_runs=None, stands_in=False)
            return await put(connection, scope, restored, why)

    async def publish(self, id: int, role: str) -> Pin:
        async with self._changing(id) as (connection, scope, pin):
            if not pin.is_verified:
                raise Nl2sqlError(
                    f"nobody has verified pin {id}",
                    hint="Check its SQL, teach it with nl2sql_teach, and publish the new pin.",
                    sqlstate="55000",
                )
            current = await locked(connection, scope, pin.question, pin.published_to)
            if not current or current.id != id:
                raise _not_in_use(id)
            new = replace(pin, origin="published", author=self.admin, published_to=role, flag="")
            why = f"{self.admin} published pin {id}"
            await connection.execute(_REVIEW, id, self.admin)
            return await put(connection, scope.whole_database, new, why)

    async def approve(self, id: int) -> None:
        """Marks a pin as reviewed, and leaves it in its own scope."""
        async with self._changing(id) as (connection, _, _):
            await connection.execute(_REVIEW, id, self.admin)

    @property
    def _within(self) -> str:
        return json.dumps({"source": self.source} if self.source else {})

    @asynccontextmanager
    async def _changing(self, id: int) -> AsyncIterator[tuple[StoreConnection, Scope, Pin]]:
        async with self.store.connection() as connection, connection.transaction():
            query = f"SELECT {FIELDS}, scope FROM nl2sql.pins WHERE id = $1 AND scope @> $2"
            if not (row := await connection.fetchrow(query, id, self._within)):
                raise _unknown(id)
            yield connection, Scope(**json.loads(row["scope"])), Pin.from_row(row)

    async def _read(self, query: str, *arguments: object) -> list[PinRecord]:
        async with self.store.connection() as connection:
            return [json.loads(row[0]) for row in await connection.fetch(query, *arguments)]


def _not_in_use(id: int) -> Nl2sqlError:
    hint = f"See nl2sql pins show {id}."
    return Nl2sqlError(f"pin {id} is not in use", hint=hint, sqlstate="55000")


def _unknown(id: int) -> Nl2sqlError:
    return Nl2sqlError(
        f"there is no pin {id}",
        hint="Use the home or [store] url of the proxy that made it.",
        sqlstate="02000",
    )
