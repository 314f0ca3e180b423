"""Has a sample of the model's answers judged, one at a time, behind all questions."""

import asyncio
import logging
import random
from contextlib import suppress

from nl2sql_catalog.errors import Nl2sqlError, Unanswerable
from nl2sql_engine.audit.record import AuditRecord
from nl2sql_engine.engine import Engine
from nl2sql_engine.model.prices import MeteredModel, Prices
from nl2sql_engine.trace import Trace
from nl2sql_lab.drift import NO_ANSWER, NO_GRADES, Judgement, judge_answer
from nl2sql_lab.query_shape import QueryShape
from nl2sql_proxy.assembly import make_model
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.drift.scores import Scores
from nl2sql_proxy.drift.webhook import deliver_due
from nl2sql_proxy.logs import for_user

log = logging.getLogger(__name__)

MOST_WAITING = 100
POLL_SECONDS = 0.1
DELIVERY_SECONDS = 1
_MODELS_FAULT = (Unanswerable.sqlstate, "25006", "42501", "54000")


class Monitor:
    """The background task that has live answers judged, and reports a drop in their scores."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._settings = engine, settings
        self._scores = Scores(engine.store, engine.dialect.source, settings.drift)
        self._waiting: asyncio.Queue[tuple[AuditRecord, str | None]] = asyncio.Queue(MOST_WAITING)
        """The records to judge, each with its SQL if that is of any use."""
        self._judge, self._prices = engine.model, engine.calls.prices
        if settings.judge.is_set:
            self._judge = make_model(settings.judge, "judge")
            self._prices = Prices.of(settings.judge, settings.audit)
        engine.audit.on_question.append(self._sample)

    async def run(self) -> None:
        try:
            await asyncio.gather(self._judge_samples(), self._deliver())
        finally:
            if self._judge is not self._engine.model:
                await self._judge.close()

    def _sample(self, record: AuditRecord, trace: Trace) -> None:
        """Picks answers to judge. Pinned SQL cannot drift, and an outage shows no quality."""
        is_models_work = trace.calls and record.sqlstate in (None, *_MODELS_FAULT)
        if is_models_work and random.random() < self._settings.drift.share:
            with suppress(asyncio.QueueFull):
                self._waiting.put_nowait((record, None if trace.failed_trial else record.sql))

    async def _judge_samples(self) -> None:
        while True:
            record, sql = await self._waiting.get()
            try:
                judgement = NO_ANSWER if sql is None else await self._when_free(record, sql)
                if judgement.weakness == NO_GRADES:
                    log.warning("the judge gave no grades; see [judge]")
                if await self._scores.add(record.id, judgement):
                    log.warning("the quality of answers has dropped below its baseline")
            except TimeoutError:
                await self._failed("the judge took over [answer] timeout")
            except Exception as fault:
                error = for_user(fault, "the judge")  # Its message could quote the question.
                await self._failed(f"{error.sqlstate}: {error.hint}")

    async def _failed(self, reason: str) -> None:
        log.warning("an answer went unjudged: %s", reason)
        with suppress(Nl2sqlError):
            await self._scores.judge_failed(reason)

    async def _when_free(self, record: AuditRecord, sql: str) -> Judgement:
        """Judges an answer. A small model does one thing at a time, so questions go first."""
        calls = self._engine.calls
        if not (self._judge is calls.model and calls.model.is_small):
            return await self._judgement(record, sql)
        while True:
            while calls.in_flight:
                await asyncio.sleep(POLL_SECONDS)
            judging = asyncio.create_task(self._judgement(record, sql))
            try:
                while not (judging.done() or calls.in_flight):
                    await asyncio.wait([judging], timeout=POLL_SECONDS)
                if judging.done():
                    return judging.result()
            finally:
                judging.cancel()

    async def _judgement(self, record: AuditRecord, sql: str) -> Judgement:
        await self._engine.tokens.require_room("")
        judge = MeteredModel(
            self._judge, lambda reply: self._engine.audit.judged(record, self._prices.priced(reply))
        )
        async with asyncio.timeout(self._settings.answer.timeout):
            shape = QueryShape(sql, self._engine.dialect.sqlglot)
            tables = (await self._engine.indexer_for(record.database).current()).tables
            schema = {name.name.lower(): table for name, table in tables.items()}
            return await judge_answer(record.question, shape, schema, judge)

    async def _deliver(self) -> None:
        scores = self._scores
        while scores.options.webhook:
            with suppress(Nl2sqlError):  # It is still due once the store is back.
                await deliver_due(scores.store, scores.source, scores.options)
            await asyncio.sleep(DELIVERY_SECONDS)
