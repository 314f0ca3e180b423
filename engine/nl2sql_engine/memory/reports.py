"""Keeps people's reports of wrong answers, for the admins and for the model's next attempt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.caller import Scope
from nl2sql_engine.memory.pins import (
    FIELDS,
    FOLLOWED,
    FORGOT,
    REPORTED,
    Pin,
    PinStore,
    insert,
    locked,
    retire,
)
from nl2sql_engine.question import canonical

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

LONGEST_FLAG = 2000
_WRONG = "it was reported as wrong"
_UNSHARED = "it was never pinned"
_ADD = f"""UPDATE nl2sql.pins SET reviewed_by = '',
    flag = left($2 || coalesce('; ' || nullif(flag, ''), ''), {LONGEST_FLAG}) WHERE id = $1"""
_LAST = f"""SELECT {FIELDS}, retired_because FROM nl2sql.pins WHERE key = $1
    ORDER BY pinned_at DESC LIMIT 1"""
_LENDER = f"""SELECT {FIELDS}, retired_because FROM nl2sql.pins
    WHERE (scope, gist, sql) = (SELECT scope, gist, sql FROM nl2sql.pins WHERE id = $1)
    AND retired_because <> '{FOLLOWED}' ORDER BY retired_at DESC LIMIT 1"""


@dataclass(frozen=True)
class Reports:
    """The flags that callers put on pins."""

    pins: PinStore

    async def add(self, scope: Scope, pin: Pin, reason: str) -> None:
        """Flags a pin. The model's is also retired, but a verified one is for an admin to judge."""
        flag = f"{REPORTED}{scope.login}: {reason}"
        async with self.pins.store.connection() as connection, connection.transaction():
            why = _WRONG
            if not pin.id:
                if await locked(connection, scope, pin.question):
                    return  # Another answer has taken its place.
                pin, why = await insert(connection, scope, replace(pin, origin="model")), _UNSHARED
            await connection.execute(_ADD, pin.id, flag)
            if not pin.is_verified:
                await retire(connection, pin, why)

    async def last_rejected(self, scope: Scope, question: str) -> tuple[Pin, str] | None:
        """Returns the question's last pin and any reason, if a person flagged it or forgot it."""
        async with self.pins.store.connection() as connection:
            row = await connection.fetchrow(_LAST, scope.key(canonical(question)))
            if row and row["retired_because"] == FOLLOWED and row["origin"] == "paraphrase":
                row = await connection.fetchrow(_LENDER, row["id"])
        why = (row and row["retired_because"]) or ""
        if row is None or not (why == _WRONG or why.endswith(FORGOT)):
            return None
        pin = Pin.from_row(row)
        return pin, pin.flag.partition(": ")[2] if why == _WRONG else ""


async def require_shareable(connection: StoreConnection, pin: Pin) -> None:
    """Refuses a reported answer that was kept for one connection, as another tenant may differ."""
    why = await connection.fetchval("SELECT retired_because FROM nl2sql.pins WHERE id = $1", pin.id)
    if why == _UNSHARED:
        raise NotPermitted(
            "this answer may rest on rows that others with the same login may not see",
            hint="Reject it, or publish SQL that quotes nothing of those rows.",
        )
