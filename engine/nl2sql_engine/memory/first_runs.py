"""Retires a model's pin whose SQL fails before it has ever run to its end."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from nl2sql_catalog.errors import Cancelled, QueryError, Unavailable
from nl2sql_catalog.system.background import detach
from nl2sql_engine.caller import RunOutcome, Scope, Use
from nl2sql_engine.databases.trial import Trial
from nl2sql_engine.memory.pins import FIELDS, Pin, PinStore, retire
from nl2sql_engine.question import canonical

MOST_WATCHED = 10_000
MOST_UNCLEAR_FAILURES = 3
_FAILED = "its first run failed: "
_TOO_SLOW = "it does not finish in time"

_PROVE = "UPDATE nl2sql.pins SET failed_runs = NULL WHERE id = $1"
_COUNT = "UPDATE nl2sql.pins SET failed_runs = failed_runs + 1 WHERE id = $1 RETURNING failed_runs"
_LAST = f"""SELECT {FIELDS}, retired_because FROM nl2sql.pins WHERE key = $1
    ORDER BY pinned_at DESC LIMIT 1"""


@dataclass
class _Run:
    pin: Pin
    use: Use
    drop_from_memory: Callable[[], object]
    began: float


class FirstRuns:
    """The watch on runs of SQL that has yet to prove itself."""

    def __init__(self, pins: PinStore, statement_timeout: float) -> None:
        self._pins = pins
        self._statement_timeout = statement_timeout
        self._runs: LRUCache[str, _Run] = LRUCache(MOST_WATCHED)
        self._writes: dict[asyncio.Task[None], str | None] = {}
        """The outcomes that are being stored, each with its SQLSTATE."""

    def watch(self, audit_id: str, pin: Pin, use: Use, drop: Callable[[], object]) -> None:
        """Notes an answer. `drop` forgets its pin, if that is kept for one connection only."""
        if pin.failed_runs is not None and use in (Use.ALONE, Use.WITHIN):
            self._runs[audit_id] = _Run(pin, use, drop, time.monotonic())

    def ended(self, audit_id: str, outcome: RunOutcome) -> None:
        """Takes the outcome of a run. One that is fetched in batches has an outcome for each."""
        if run := self._runs.get(audit_id):
            write = detach(self._judge(run, outcome.sqlstate))
            self._writes[write] = outcome.sqlstate
            write.add_done_callback(self._writes.pop)

    async def settled_failures(self) -> None:
        """Waits a moment for the failures so far to be stored, so that a question sees them."""
        if failures := [write for write, sqlstate in self._writes.items() if sqlstate]:
            await asyncio.wait(failures, timeout=1)

    async def close(self) -> None:
        if self._writes:
            await asyncio.wait(self._writes)

    async def last_failure(self, scope: Scope, question: str) -> tuple[Pin, str] | None:
        """Returns the question's last pin and how it failed, if it was retired for that."""
        async with self._pins.store.connection() as connection:
            row = await connection.fetchrow(_LAST, scope.key(canonical(question)))
        reason = (row and row["retired_because"]) or ""
        if row is None or not reason.startswith(_FAILED):
            return None
        return Pin.from_row(row), reason.removeprefix(_FAILED)

    async def _judge(self, run: _Run, sqlstate: str | None) -> None:
        failure = Trial.ended_by(sqlstate or "").failure
        if sqlstate == QueryError.sqlstate:  # MySQL and SQLite have no finer code for these.
            failure = "it fails on a stored value"
        is_clear = run.use is Use.ALONE  # Otherwise the client's own SQL may be at fault.
        if sqlstate == Cancelled.sqlstate:  # A cancel request ends a run in the same way.
            failure = _TOO_SLOW
            is_clear &= time.monotonic() - run.began >= self._statement_timeout
        if sqlstate and not failure:
            return  # A lock or a lost connection says nothing against the SQL.
        if not run.pin.id:
            if failure and is_clear:
                run.drop_from_memory()
            return
        with suppress(Unavailable):
            async with self._pins.store.connection() as connection:
                if not failure:
                    await connection.execute(_PROVE, run.pin.id)
                    return
                count = await connection.fetchval(_COUNT, run.pin.id)
                # It is None if another run has succeeded in the meantime.
                if count is not None and (is_clear or count >= MOST_UNCLEAR_FAILURES):
                    await retire(connection, run.pin, _FAILED + failure)
