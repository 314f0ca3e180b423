"""An admin's decisions on stored answers, each of which can be undone."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import digest
from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.english.paraphrase import gist
from nl2sql_engine.memory.pin_admin import SIMILAR
from nl2sql_engine.memory.pins import FORGOT, REPORTED, Pin, locked, lower_gist, put, retire
from nl2sql_engine.memory.reports import require_shareable
from nl2sql_engine.question import canonical

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

States = dict[str, dict[str, Any]]
"""The columns that a decision may change, by the number of the pin."""

# A decision touches only the pins of its question, and of that question's paraphrases.
_STATES = """SELECT json_object_agg(id, json_build_object(
    'id', id, 'retired_at', extract(epoch FROM retired_at)::text,
    'retired_because', retired_because, 'flag', flag, 'reviewed_by', reviewed_by))
FROM nl2sql.pins WHERE id = ANY($1) OR (scope @> $2 AND (
    lower_gist = ANY($3) OR gist = ANY($3) OR key = ANY($4)))"""
_COLUMNS = ("id", "retired_at", "retired_because", "flag", "reviewed_by")
_PUT_BACK = """UPDATE nl2sql.pins SET retired_at = to_timestamp($2::text::float8),
    retired_because = $3, flag = $4, reviewed_by = $5 WHERE id = $1"""
_REVIEW = """UPDATE nl2sql.pins SET reviewed_by = $2,
    flag = CASE WHEN retired_at IS NULL AND $3 THEN '' ELSE flag END WHERE id = $1"""
_HAS_RIVAL = """SELECT true FROM nl2sql.pins old JOIN nl2sql.pins new USING (key, published_to)
WHERE old.id = $1 AND new.id <> $1 AND new.retired_at IS NULL"""


@dataclass
class Decision:
    """A decision that has been taken."""

    id: int = 0
    pin: Pin | None = None
    """The pin that it has put in force, if any."""


@dataclass(frozen=True)
class Decisions:
    """The decisions of one admin on the pins of one source."""

    store: Store
    source: str
    admin: str

    async def approve(self, scope: Scope, pin: Pin, corrected: Pin | None) -> Decision:
        """Makes the pin, or its correction, the verified answer for those who had it."""
        new = replace(self._verified(corrected or pin), published_to=pin.published_to)
        new = replace(new, origin="published" if pin.published_to else "taught")
        async with self._deciding(scope, pin.question, pin) as (connection, decision):
            await require_shareable(connection, pin)
            current = await locked(connection, scope, pin.question, pin.published_to)
            if current and current.is_verified and current.id != pin.id:
                raise _changed(f"the question has a verified answer by now, pin {current.id}")
            if corrected or not pin.is_verified:
                decision.pin = await put(connection, scope, new, f"{self.admin} verified other SQL")
                await connection.execute(_REVIEW, decision.pin.id, self.admin, True)
            await connection.execute(_REVIEW, pin.id, self.admin, True)
        return decision

    async def reject(self, scope: Scope, pin: Pin) -> Decision:
        async with self._deciding(scope, pin.question, pin) as (connection, decision):
            await retire(connection, pin, self.admin + FORGOT)
            await connection.execute(_REVIEW, pin.id, self.admin, False)
        return decision

    async def publish(self, scope: Scope, new: Pin, role: str, old: Pin | None) -> Decision:
        """Gives SQL to all members of a role. `old` is the pin that it comes from or corrects."""
        published = replace(self._verified(new), origin="published", published_to=role)
        async with self._deciding(scope, new.question, old) as (connection, decision):
            if old and old.sql == new.sql:
                await require_shareable(connection, old)
            why = f"{self.admin} published other SQL"
            decision.pin = await put(connection, scope.whole_database, published, why)
            if old and old.sql != new.sql:
                await retire(connection, old, why)
            if old:
                await connection.execute(_REVIEW, old.id, self.admin, True)
        return decision

    async def undo(self, id: int) -> None:
        async with self.store.connection() as connection, connection.transaction():
            await connection.execute("LOCK nl2sql.pins IN EXCLUSIVE MODE")  # Readers go on.
            row = await connection.fetchrow(
                """DELETE FROM nl2sql_live.decisions WHERE id = $1 AND source = $2
                RETURNING before, after""",
                id,
                self.source,
            )
            if row is None:
                raise _changed("that decision has been undone already, or is over a day old")
            before, after = map(json.loads, row)
            if await _states(connection, list(map(int, after))) != after:
                raise _changed("these pins have changed since that decision")
            for made in after.keys() - before.keys():
                await retire(connection, Pin("", "", (), id=int(made)), f"{self.admin} undid it")
                clear = "UPDATE nl2sql.pins SET flag = '' WHERE flag LIKE $1"
                await connection.execute(clear, f"{SIMILAR}{made},%")
            for state in before.values():
                if not state["retired_at"] and await connection.fetchval(_HAS_RIVAL, state["id"]):
                    raise _changed("the question has been given other SQL since that decision")
                await connection.execute(_PUT_BACK, *map(state.get, _COLUMNS))

    def _verified(self, pin: Pin) -> Pin:
        return Pin(
            pin.question,
            pin.sql,
            pin.tables,
            author=self.admin,
            definitions={label: True for label, is_used in pin.definitions.items() if is_used},
            parameters=pin.parameters,
        )

    @asynccontextmanager
    async def _deciding(
        self, scope: Scope, question: str, pin: Pin | None
    ) -> AsyncIterator[tuple[StoreConnection, Decision]]:
        """Records what the block changes. It refuses a pin that is out of use by now."""
        database, decision = scope.whole_database, Decision()
        keys = [owner.key(canonical(question)) for owner in (scope, database)]
        alike = database.json, [lower_gist(question), digest(gist(question))], keys
        async with self.store.connection() as connection, connection.transaction():
            await locked(connection, database, question)
            current = await locked(connection, scope, question, pin.published_to if pin else "")
            before = await _states(connection, [], *alike)
            if pin and not (current and current.id == pin.id):
                state = before[str(pin.id)]
                is_open_report = state["flag"].startswith(REPORTED) and not state["reviewed_by"]
                if not is_open_report:
                    raise _changed(f"pin {pin.id} is no longer in use")
            yield connection, decision
            after = await _states(connection, [], *alike)
            after = {id: state for id, state in after.items() if before.get(id) != state}
            if not after:
                raise _changed("that has been decided already")
            decision.id = await connection.fetchval(
                """WITH old AS (
                    DELETE FROM nl2sql_live.decisions WHERE decided_at < now() - interval '1 day')
                INSERT INTO nl2sql_live.decisions (source, before, after)
                VALUES ($1, $2, $3) RETURNING id""",
                self.source,
                json.dumps({id: before[id] for id in after if id in before}),
                json.dumps(after),
            )


async def _states(
    connection: StoreConnection,
    ids: list[int],
    database: str | None = None,
    gists: list[str] | None = None,
    keys: list[str] | None = None,
) -> States:
    return dict(json.loads(await connection.fetchval(_STATES, ids, database, gists, keys) or "{}"))


def _changed(message: str) -> Nl2sqlError:
    return Nl2sqlError(message, hint="Load the page again.", sqlstate="55000")
