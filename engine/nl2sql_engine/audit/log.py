"""A record of every question. It is written behind the answer, and kept while the store is down."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import asyncpg

from nl2sql_catalog.errors import Cancelled, Nl2sqlError
from nl2sql_catalog.store.store import Store
from nl2sql_engine.audit.record import LONGEST_MESSAGE, AuditRecord
from nl2sql_engine.caller import RunOutcome
from nl2sql_engine.model.base import Reply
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

_REPLACED = (
    *("question", "role", "sql", "rejected_sql", "model", "pin", "seconds", "cost"),
    *("prompt_tokens", "cached_tokens", "reply_tokens", "judge_tokens"),
)
# The judge's tokens may come after the run, whose outcome then stays.
_WRITE = f"""INSERT INTO nl2sql.audit SELECT * FROM json_populate_recordset(NULL::nl2sql.audit, $1)
ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _REPLACED)},
    (outcome, sqlstate, message) = (
        SELECT audit.outcome, audit.sqlstate, audit.message WHERE audit.outcome IN ('ran', 'failed')
        UNION ALL SELECT excluded.outcome, excluded.sqlstate, excluded.message
        WHERE audit.outcome NOT IN ('ran', 'failed'))"""
_WRITE_RUNS = f"""UPDATE nl2sql.audit
SET sqlstate = run.sqlstate, outcome = CASE WHEN run.sqlstate IS NULL THEN 'ran' ELSE 'failed' END,
    message = left(run.message, {LONGEST_MESSAGE}), rows = run.rows, run_seconds = run.seconds
FROM json_populate_recordset(NULL::nl2sql.audit, $1) run WHERE audit.id = run.id"""
_TOKENS_SINCE = """SELECT coalesce(sum(prompt_tokens + reply_tokens + judge_tokens), 0),
    coalesce(sum(prompt_tokens + reply_tokens) FILTER (WHERE login = $3), 0)
FROM nl2sql.audit WHERE source = $1 AND asked_at >= $2 AND prompt_tokens > 0 AND id <> ALL ($4)"""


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
        self._runs: dict[str, RunOutcome] = {}
        self.in_flight: dict[str, tuple[AuditRecord, Trace]] = {}
        """The questions that have no SQL yet, by their id."""
        self._writer: asyncio.Task[None] | None = None
        self._prune_at = 0.0
        self.lost = 0
        """The number of records that could not be kept."""
        self.is_failing = False
        self.on_question: list[Callable[[AuditRecord, Trace], object]] = []
        """The listeners that are told once a question has its SQL, or has failed."""
        self.on_run: list[Callable[[str, RunOutcome], object]] = []

    @contextmanager
    def recording(
        self, question: str, trace: Trace, earlier: AuditRecord | None = None
    ) -> Iterator[AuditRecord]:
        """Records the work inside this block, in a new record or by continuing an earlier one."""
        caller = trace.caller
        record = earlier or AuditRecord(
            source=self._source,
            database=caller.database,
            login=caller.login,
            question=question,
            client_address=caller.origin.address or None,
            application=caller.origin.application or None,
        )
        trace.is_continued = earlier is not None
        self._queue(record)
        self.in_flight[record.id] = record, trace
        try:
            yield record
            record.outcome = "answered"
        except Nl2sqlError as error:
            record.fail(error.sqlstate, error.message, trace)
            error.rejected_sql = record.rejected_sql or ""
            raise
        except asyncio.CancelledError:
            record.fail(Cancelled.sqlstate, "the client left, or cancelled the question", trace)
            raise
        except BaseException as error:
            record.fail(Nl2sqlError.sqlstate, f"internal error ({type(error).__name__})", trace)
            raise
        finally:
            self.in_flight.pop(record.id, None)
            record.add(trace)
            self._queue(record)
            for listener in self.on_question:
                listener(record, trace)

    def ran(self, id: str, outcome: RunOutcome) -> None:
        """Records how the run of an answer's SQL ended."""
        if len(self._runs) < MOST_UNWRITTEN:
            self._runs[id] = outcome
        for listener in self.on_run:
            listener(id, outcome)
        self._wake()

    def judged(self, record: AuditRecord, reply: Reply) -> None:
        """Adds to a record what the judge has spent on it."""
        record.judge_tokens += reply.prompt_tokens + reply.reply_tokens
        record.add_cost(reply.cost)
        self._queue(record)

    async def tokens_today(self, login: str) -> tuple[int, int]:
        """Returns the tokens that all logins, and this one, have used since midnight in UTC."""
        midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        unwritten = [
            record
            for record in self._records.values()
            if record.tokens and record.asked_at >= midnight.isoformat()
        ]
        async with self._store.connection() as connection:
            ((of_all, own),) = await connection.fetch(
                _TOKENS_SINCE, self._source, midnight, login, [record.id for record in unwritten]
            )
        of_all += sum(record.tokens for record in unwritten)
        own += sum(r.prompt_tokens + r.reply_tokens for r in unwritten if r.login == login)
        return of_all, own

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
                ended = [_storable(vars(outcome) | {"id": id}) for id, outcome in runs.items()]
                await connection.execute(_WRITE_RUNS, json.dumps(ended))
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
