"""A record of every question. It is written behind the answer, and kept while the store is down."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import asyncpg

from nl2sql_catalog.errors import Cancelled, Nl2sqlError
from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Caller
from nl2sql_engine.options import AuditOptions
from nl2sql_engine.trace import Trace

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.1
RETRY_SECONDS = 2
CLOSE_SECONDS = 10
PRUNE_SECONDS = 3600
MOST_UNWRITTEN = 100_000
PROBE_BYTES = 256 * 1024
_REFUSALS = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
)

_WRITE = """INSERT INTO nl2sql.audit SELECT * FROM json_populate_recordset(NULL::nl2sql.audit, $1)
ON CONFLICT (id) DO UPDATE
SET (role, sql, outcome, sqlstate, prompt_tokens, reply_tokens, seconds) = (
    excluded.role, excluded.sql, excluded.outcome, excluded.sqlstate,
    excluded.prompt_tokens, excluded.reply_tokens, excluded.seconds)"""
_WRITE_RUNS = """UPDATE nl2sql.audit
SET sqlstate = run.sqlstate, outcome = CASE WHEN run.sqlstate IS NULL THEN 'ran' ELSE 'failed' END
FROM json_each_text($1) run(id, sqlstate) WHERE audit.id = run.id"""


@dataclass
class AuditRecord:
    """One question in the audit log: who asked what, and how it ended."""

    source: str
    database: str
    login: str
    question: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    asked_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    role: str | None = None
    sql: str | None = None
    outcome: str = "asked"
    sqlstate: str | None = None
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float | None = None


def _storable(record: dict[str, Any]) -> dict[str, Any]:
    """Removes what the store would refuse, since that would hold up every record behind it."""
    return {
        key: value.replace("\0", " ").encode(errors="replace").decode()
        if type(value) is str
        else value
        for key, value in record.items()
    }


async def try_writing(store: Store) -> None:
    """Writes a record and rolls it back. It is large, so that a full disk refuses it."""
    record = AuditRecord("", "", "", secrets.token_urlsafe(PROBE_BYTES))
    async with store.connection() as connection:
        transaction = connection.transaction()
        await transaction.start()
        try:
            await connection.execute(_WRITE, json.dumps([vars(record)]))
        finally:
            await transaction.rollback()


class AuditLog:
    """The writer of audit records. It gathers them, so that no answer waits for the store."""

    def __init__(self, store: Store, source: str, options: AuditOptions) -> None:
        self._store = store
        self._source = source
        self._kept_for = timedelta(days=min(options.keep_days, 100_000))
        self._records: dict[str, AuditRecord] = {}
        self._runs: dict[str, str | None] = {}
        self._writer: asyncio.Task[None] | None = None
        self._prune_at = 0.0
        self.lost = 0
        """The number of records that could not be kept."""
        self.is_failing = False
        self.on_question: list[Callable[[AuditRecord, Trace], object]] = []
        """The listeners that are told once a question has its SQL, or has failed."""
        self.on_run: list[Callable[[str, str | None], object]] = []

    @contextmanager
    def recording(self, question: str, caller: Caller, trace: Trace) -> Iterator[AuditRecord]:
        record = AuditRecord(self._source, caller.database, caller.login, question)
        self._queue(record)
        try:
            yield record
            record.outcome = "answered"
        except BaseException as error:
            stopped = Cancelled if isinstance(error, asyncio.CancelledError) else Nl2sqlError
            record.sqlstate = (error if isinstance(error, Nl2sqlError) else stopped).sqlstate
            record.outcome = "unanswered"
            raise
        finally:
            record.role, record.seconds = trace.role, round(trace.elapsed, 4)
            record.prompt_tokens, record.reply_tokens = trace.prompt_tokens, trace.reply_tokens
            self._queue(record)
            for listener in self.on_question:
                listener(record, trace)

    def ran(self, id: str, sqlstate: str | None) -> None:
        """Records how the run of an answer's SQL ended."""
        if len(self._runs) < MOST_UNWRITTEN:
            self._runs[id] = sqlstate
        for listener in self.on_run:
            listener(id, sqlstate)
        self._wake()

    async def latest(self, count: int, id: str | None) -> list[dict[str, Any]]:
        async with self._store.connection() as connection:
            rows = await connection.fetch(
                """SELECT to_json(audit) FROM nl2sql.audit WHERE $2::text IS NULL OR id = $2
                ORDER BY asked_at DESC LIMIT $1""",
                count,
                id,
            )
        return [json.loads(row[0]) for row in reversed(rows)]

    async def close(self) -> None:
        if self._writer:
            self._writer.cancel()
        if self._records or self._runs:
            with suppress(Nl2sqlError, TimeoutError):
                await asyncio.wait_for(self._write(), CLOSE_SECONDS)
        if self._records:
            log.warning("%d audit records are lost: the store is down", len(self._records))

    def _queue(self, record: AuditRecord) -> None:
        self._records[record.id] = record
        if len(self._records) > MOST_UNWRITTEN:
            self._lose(next(iter(self._records)), "too many are waiting for the store")
        self._wake()

    def _lose(self, id: str, reason: str) -> None:
        log.warning("audit record %s is lost: %s", id, reason)
        self._records.pop(id, None)
        self.lost += 1

    def _wake(self) -> None:
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_until_done())

    async def _write_until_done(self) -> None:
        while self._records or self._runs:
            await asyncio.sleep(GATHER_SECONDS)
            try:
                await self._write()
            except Nl2sqlError as error:
                if not self.is_failing:
                    log.warning("audit records wait to be written: %s", error.message)
                self.is_failing = True
                await asyncio.sleep(RETRY_SECONDS)
            else:
                if self.is_failing:
                    log.info("audit records are written again")
                self.is_failing = False

    async def _insert(self, connection: "StoreConnection", records: list[dict[str, Any]]) -> None:
        """Writes the records, halving a batch that is refused until only the culprit is left."""
        try:
            await connection.execute(_WRITE, json.dumps(records, default=str))
        except _REFUSALS as refusal:
            if len(records) == 1:
                self._lose(records[0]["id"], f"the store refuses it ({refusal.sqlstate})")
            elif records:
                await self._insert(connection, records[: len(records) // 2])
                await self._insert(connection, records[len(records) // 2 :])

    async def _write(self) -> None:
        records = {id: dict(vars(record)) for id, record in self._records.items()}
        runs = dict(self._runs)
        async with self._store.connection(is_bulk=True) as connection:
            await self._insert(connection, [_storable(record) for record in records.values()])
            if runs:
                await connection.execute(_WRITE_RUNS, json.dumps(runs))
            if time.monotonic() > self._prune_at:
                self._prune_at = time.monotonic() + PRUNE_SECONDS
                await connection.execute(
                    """DELETE FROM nl2sql.audit
                    WHERE source = $1 AND asked_at < now() - $2::interval""",
                    self._source,
                    self._kept_for,
                )
        # What changed in the meantime is written again.
        self._records = {id: r for id, r in self._records.items() if vars(r) != records.get(id)}
        self._runs = dict(self._runs.items() - runs.items())
