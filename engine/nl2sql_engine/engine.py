"""A question travels once through: recall, retrieve, generate, repair, guard, try, pin."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nl2sql_catalog.background import detach
from nl2sql_catalog.errors import Cancelled, NotPermitted, OverLimit
from nl2sql_catalog.indexer import Indexer
from nl2sql_catalog.retrieval import Retriever, Selection
from nl2sql_engine import summary
from nl2sql_engine.audit import Audit
from nl2sql_engine.caller import Answer, Caller, Rows, Scope
from nl2sql_engine.dialect import Checked, Dialect, Session, may_call
from nl2sql_engine.explanation import facts
from nl2sql_engine.knowledge.library import Library
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.memory.history import Asked, History, nothing_to_follow
from nl2sql_engine.memory.pins import Pin, Pins
from nl2sql_engine.memory.recall import Recall, Stale
from nl2sql_engine.memory.teaching import Teacher, check_example
from nl2sql_engine.model.base import Model
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions, CacheOptions, LimitOptions
from nl2sql_engine.preparation import Preparation
from nl2sql_engine.prompt import fill
from nl2sql_engine.question import canonical, clean_question
from nl2sql_engine.rate import RateLimit
from nl2sql_engine.strategies.aides import Aides
from nl2sql_engine.strategies.choice import write_sql
from nl2sql_engine.strategies.task import Task
from nl2sql_engine.trace import Trace

T = TypeVar("T")
Found = tuple[Checked, Pin]


@dataclass
class Engine:
    dialect: Dialect
    indexer_for: Callable[[str], Indexer]
    model: Model
    aides: Aides
    pins: Pins
    library: Library
    audit: Audit
    options: AnswerOptions
    cache: CacheOptions
    limits: LimitOptions
    show_values: bool

    def __post_init__(self) -> None:
        # SQL shaped by rows that another caller of the same scope might not see. Its key includes
        # those rows' values, since a pool may hand the connection to another tenant.
        self._passing_pins: ConnectionMemory[Pin] = ConnectionMemory()
        self._last_answers: ConnectionMemory[tuple[Scope, Checked]] = ConnectionMemory()
        self._history = History(self.limits.question_characters)
        self._rate = RateLimit(self.limits.questions_per_minute)
        self._recall = Recall(self.pins, self.dialect, self.options)
        self.teacher = Teacher(
            self._recall, self.library, self._history, self._rate, self._passing_pins
        )
        self.calls = ModelCalls(self.model, self.limits.model_queue)
        stored = self.indexer_for, self.pins, self.library
        self._preparation = Preparation(
            self.dialect, *stored, self.calls, self.aides, self.options, self.show_values
        )

    async def answer(self, text: str, caller: Caller, follows: str | None = None) -> Answer:
        """With `follows`, the connection's history is neither read nor written."""
        trace = Trace(caller)
        with self.audit.recording(text[: self.limits.question_characters], caller, trace) as record:
            if follows is None:
                asked = self._history.begin(text, caller.connection)
            else:
                asked = self._history.after(follows, text)
            record.question = asked.question if asked.before else record.question
            async with self._in_time(trace):
                with trace.stage("recall"):
                    session, stored = await self._open(asked.question, caller)
                asked.scope, trace.role = session.scope, session.scope.role
                if asked.before and not follows and asked.before.scope != session.scope:
                    raise nothing_to_follow()
                checked, pin = await self._find(asked, stored, session, caller, trace)
                wants_columns = caller.vouched_role or self.dialect.names_columns
                columns = await session.column_names(checked.sql) if wants_columns else ()
                cache_key = await self._cache_key(checked, session)
            record.sql = asked.sql = checked.sql
            asked.is_pinned = bool(pin.id)
        self._last_answers.keep(caller.connection, asked.question, (session.scope, checked))
        told = facts(asked, checked, pin, self.dialect) | trace.explanation() | {"audit": record.id}
        return Answer(checked.sql, told, record.id, columns, cache_key)

    async def admit(self, sql: str, caller: Caller) -> Answer:
        """The caller's own query, guarded and audited as if the model had written it."""
        trace = Trace(caller)
        with self.audit.recording("(SQL)", caller, trace) as record:
            record.sql = sql[: self.limits.statement_bytes]
            if len(sql.encode(errors="replace")) > self.limits.statement_bytes:
                raise OverLimit("the SQL is too long", hint="See [limits] statement_bytes.")
            session = await self.dialect.open(caller)
            trace.role, access = session.scope.role, await session.access()
            record.sql = (await check_example("", sql, access, session, self.dialect)).sql
        return Answer(record.sql, {}, record.id)

    async def summarise(
        self, question: str, columns: Sequence[str], rows: Rows, caller: Caller
    ) -> str:
        """The one call that shows the model rows of a result."""
        request, trace = summary.request(question, columns, rows), Trace(caller)
        with self.audit.recording(f"(summary) {question}", caller, trace):
            self._rate.count(caller.login)
            async with self._in_time(trace):
                session = await self.dialect.open(caller)
                if await self._recall.is_verified_only(session):
                    raise NotPermitted("this role gets only verified answers")
                reply = await self.calls.complete(session.scope, request, trace.report)
            trace.prompt_tokens, trace.reply_tokens = reply.prompt_tokens, reply.reply_tokens
        return summary.checked(reply.text, question, [columns, *rows])

    async def schema(self, caller: Caller) -> Retriever:
        """What the caller may see of it."""
        async with self._in_time(Trace(caller)):
            access = await (await self.dialect.open(caller)).access()
            catalog = await self.indexer_for(caller.database).current()
        return Retriever(catalog, access, self.dialect, self.show_values)

    def connection_closed(self, connection: str) -> None:
        for memory in (self._passing_pins, self._last_answers, self._history):
            memory.forget(connection)

    async def search(self, text: str, caller: Caller) -> Selection:
        """What a prompt for this question would say of the schema."""

        async def work(task: Task) -> Selection:
            return task.selection

        question = clean_question(text, self.limits.question_characters)
        session = await self.dialect.open(caller)
        return await self._preparation.with_task(question, "", session, Trace(caller), work)

    async def try_out(
        self,
        text: str,
        context: str,
        caller: Caller,
        trace: Trace,
        job: Callable[[Task], Awaitable[T]],
    ) -> T:
        """Gives the job what a strategy would get. Nothing is recalled, pinned or audited."""

        async def work(task: Task) -> T:
            return await job((await self._preparation.with_live_values(task))[0])

        question = clean_question(text, self.limits.question_characters)
        async with self._in_time(trace):
            session = await self.dialect.open(caller)
            return await self._preparation.with_task(question, context, session, trace, work)

    @asynccontextmanager
    async def _in_time(self, trace: Trace) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.options.timeout):
                yield
        except TimeoutError:
            raise Cancelled(
                f"no answer within {self.options.timeout:g} seconds (still {trace.activity})",
                hint="Ask again, raise [answer] timeout, or use a faster model.",
            ) from None

    async def _open(self, question: str, caller: Caller) -> tuple[Session, list[Pin]]:
        """For a repeated question, the store and the caller are asked at the same time."""
        scope, checked = self._last_answers.find(caller.connection, question) or (None, None)
        guess = detach(self.pins.find(scope, question)) if scope else None
        session = await self.dialect.open(caller, checked)
        if guess and scope == session.scope:
            return session, await guess
        return session, await self.pins.find(session.scope, question)

    async def _find(
        self, asked: Asked, stored: list[Pin], session: Session, caller: Caller, trace: Trace
    ) -> Found:
        stale = None
        if pin := await self._recall.choose(stored, session):
            try:
                return await self._recalled(pin, session, trace)
            except Stale as found:
                stale = found
                trace.steps.append("the pinned SQL no longer fits the schema")
        self._rate.count(caller.login)
        may_borrow = self.cache.paraphrases and not stale
        if may_borrow and (same := await self._recall.paraphrased(asked.question, session, trace)):
            return await self._pinned(*same, None, session, trace)
        context, shareable = "", not (stale and await session.has_uncommitted_changes())
        if (before := asked.before) and (before.sql or before.is_named):
            # Found again, as its caller may see it now.
            stored = await self.pins.find(session.scope, before.question)
            checked, pin = await self._find(before, stored, session, caller, trace)
            asked.rests_on_new_sql = bool(trace.calls)
            context = fill("follow_up", sql=checked.sql, addition=asked.addition)
            shareable = shareable and bool(pin.id)
        generate = partial(self._generate, caller=caller, stale=stale, shareable=shareable)
        return await self._preparation.with_task(asked.question, context, session, trace, generate)

    async def _recalled(self, pin: Pin, session: Session, trace: Trace) -> Found:
        checked = await self._recall.recheck(pin, session, trace)
        trace.steps.append("recalled the pinned SQL, which passed the guard and the planner")
        return checked, pin

    async def _generate(
        self, task: Task, caller: Caller, stale: Stale | None, shareable: bool
    ) -> Found:
        """Not `shareable` if what broke a pin may be rolled back, or what it follows up is not."""
        session, trace = task.session, task.trace
        task, values_are_shareable = await self._preparation.with_live_values(task)
        shareable = shareable and values_are_shareable
        shown = task.context, task.selection.text, repr(task.selection.values)
        revision = task.lessons.knowledge.revision
        key = session.scope.key(canonical(task.question), *shown, revision)
        if not shareable and (pin := self._passing_pins.find(caller.connection, key)):
            return await self._recalled(pin, session, trace)
        draft = await write_sql(task)
        checked = draft.checked
        pin = Pin(
            *(task.question, checked.sql, checked.tables),
            confidence=draft.confidence,
            reading=draft.reading,
            definitions=task.lessons.definitions(checked, self.dialect),
        )
        if task.has_failed(draft):  # The caller gets the server's own error.
            trace.failed_trial = True
            trace.steps.append("not pinned, since it failed its trial")
        elif shareable:
            if revision != (await self.library.current(session.scope.database)).revision:
                pin = replace(pin, flag="the knowledge file changed while it was written")
            return await self._pinned(checked, pin, stale, session, trace)
        else:
            self._passing_pins.keep(caller.connection, key, pin)
            trace.steps.append("pinned for this connection only")
        return checked, pin

    async def _pinned(
        self, checked: Checked, new: Pin, stale: Stale | None, session: Session, trace: Trace
    ) -> Found:
        pin = await self.pins.pin(session.scope, new, (stale.pin, stale.message) if stale else None)
        return (checked, pin) if pin.sql == new.sql else await self._recalled(pin, session, trace)

    async def _cache_key(self, checked: Checked, session: Session) -> str:
        if not self.cache.results_ttl or may_call(checked.sql, session.extra_functions):
            return ""
        access = await session.access({table.name for table in checked.tables})
        if any(table not in access or access[table].protected for table in checked.tables):
            return ""
        return session.scope.key(checked.sql, repr(await session.output_settings()))
