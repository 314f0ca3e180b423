"""The engine turns a question into SQL in four steps: recall, retrieve, generate and pin."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nl2sql_catalog.errors import Cancelled, NotPermitted, OverLimit
from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.store.extensions import ExtensionRegistry
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.system.background import detach
from nl2sql_engine.audit.log import AuditLog
from nl2sql_engine.caller import Answer, Caller, Rows, Scope, Use
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.explain import summary
from nl2sql_engine.explain.explanation import explain
from nl2sql_engine.generation.abstention import in_doubt
from nl2sql_engine.generation.auxiliary import AuxiliaryModels
from nl2sql_engine.generation.draft import Draft
from nl2sql_engine.generation.prompt_knowledge import may_see
from nl2sql_engine.generation.task import Task
from nl2sql_engine.generation.write_sql import with_strategy, write_sql
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.learning.learner import Learner
from nl2sql_engine.learning.store import ObservationStore
from nl2sql_engine.limits.rate import RateLimit
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.memory.examples import ExampleSearch
from nl2sql_engine.memory.first_runs import FirstRuns
from nl2sql_engine.memory.history import AskedQuestion, History, nothing_to_follow
from nl2sql_engine.memory.pins import Pin, PinStore
from nl2sql_engine.memory.recall import FoundSql, Recall, StalePin
from nl2sql_engine.model.base import Model, PromptTooLong
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions, CacheOptions, LimitOptions
from nl2sql_engine.preparation import Preparation
from nl2sql_engine.prompts.templates import fill
from nl2sql_engine.question import clean_question
from nl2sql_engine.teaching import Teacher, check_example
from nl2sql_engine.trace import Trace

T = TypeVar("T")


@dataclass(kw_only=True)
class Engine:
    """The one object that every way in asks: the relays, the extension, HTTP, MCP and the shell.

    It serves one database server or file. It holds no connection of a caller, and does not run an
    answer's SQL: whoever asked does that.
    """

    dialect: Dialect
    store: Store
    indexer_for: Callable[[str], Indexer]
    """Gives the index of the database with this name."""
    model: Model
    auxiliary: AuxiliaryModels
    knowledge_store: KnowledgeStore
    audit: AuditLog
    options: AnswerOptions
    cache: CacheOptions
    limits: LimitOptions
    show_values: bool

    def __post_init__(self) -> None:
        self.pins = PinStore(self.store)
        self.extensions = ExtensionRegistry(self.store, self.dialect.source)
        self.calls = ModelCalls(self.model, self.limits.model_queue)
        # These hold SQL shaped by rows that another caller of the same scope might not see.
        self._connection_pins: ConnectionMemory[Pin] = ConnectionMemory()
        self._last_answers: ConnectionMemory[tuple[Scope, CheckedQuery]] = ConnectionMemory()
        self._history = History(self.limits.question_characters)
        self._rate = RateLimit(self.limits.questions_per_minute)
        self._recall = Recall(self.pins, self.dialect, self.options)
        self._first_runs = FirstRuns(self.pins, self.limits.statement_timeout)
        self.audit.on_run.append(self._first_runs.ended)
        self._examples = ExampleSearch(self.store)
        self.observations = ObservationStore(self.store, self.dialect.source)
        self.teacher = Teacher(
            recall=self._recall,
            knowledge_store=self.knowledge_store,
            history=self._history,
            rate=self._rate,
            connection_pins=self._connection_pins,
        )
        self._preparation = Preparation(
            dialect=self.dialect,
            indexer_for=self.indexer_for,
            examples=self._examples,
            knowledge_store=self.knowledge_store,
            observation_store=self.observations,
            calls=self.calls,
            auxiliary=self.auxiliary,
            options=self.options,
            show_values=self.show_values,
        )

    async def answer(
        self, text: str, caller: Caller, follows: str | None = None, *, use: Use = Use.ALONE
    ) -> Answer:
        """Returns the SQL for a question, within the time limit, and records it in the audit.

        A caller that keeps its own history passes `follows`: the question that this one follows
        up, or "" for none. The connection's history is then neither read nor written.
        """
        trace = Trace(caller)
        with self.audit.recording(text[: self.limits.question_characters], caller, trace) as record:
            if follows is None:
                asked = self._history.begin(text, caller.connection)
            else:
                asked = self._history.after(follows, text)
            if asked.before:
                record.question = asked.question
            async with self._time_limit(trace):
                session, stored = await self._open_session(asked, caller, trace)
                found = await self._find_sql(asked, stored, session, caller, trace)
                if found.pin.doubts and self.options.on_doubt == "refuse":
                    # It was pinned under another setting.
                    raise in_doubt(found.pin.doubts, found.checked.sql)
                if use is Use.PROMPTS and not trace.prompts:
                    await self._write_prompt(asked, session, trace)
                sql = found.checked.sql
                wants_columns = caller.verified_role or self.dialect.names_columns
                columns = await session.column_names(sql) if wants_columns else ()
                cache_key = await self._cache_key(found.checked, session)
            record.sql = asked.sql = sql
            asked.is_pinned = bool(found.pin.id)
            if follows is None:
                self._history.answered(asked, caller.connection)
        drop = partial(self._connection_pins.forget, caller.connection, found.pin.__eq__)
        self._first_runs.watch(record.id, found.pin, use, drop)
        self._last_answers.keep(caller.connection, asked.question, (session.scope, found.checked))
        explanation = explain(asked, found, self.dialect) | trace.explanation()
        explanation |= {"audit": record.id} | (trace.what_was_sent() if use is Use.PROMPTS else {})
        return Answer(sql, explanation, record.id, columns, cache_key)

    async def _find_sql(
        self,
        asked: AskedQuestion,
        stored: list[Pin],
        session: CallerSession,
        caller: Caller,
        trace: Trace,
    ) -> FoundSql:
        """Takes a question through the four steps. `stored` are the pins that it has already."""
        # 1. Recall the question's own pin, or else that of a paraphrase.
        stale = None
        if pin := await self._recall.choose(stored, session):
            try:
                return await self._recall.use_stored(pin, session, trace)
            except StalePin as error:
                stale = error
                trace.steps.append("the pinned SQL no longer fits the schema")
        self._rate.count(caller.login)
        may_borrow = self.cache.paraphrases and not stale
        if may_borrow and (found := await self._recall.paraphrased(asked.question, session, trace)):
            return await self._pin_for_scope(found, None, session, trace)

        # What broke the old pin may yet be rolled back, so then its successor is not shared.
        may_share = not (stale and await session.has_uncommitted_changes())
        context = ""
        if earlier := await self._followed_answer(asked, session, caller, trace):
            context = fill("follow_up", sql=earlier.checked.sql, addition=asked.addition)
            may_share = may_share and bool(earlier.pin.id)

        for schema_tokens in self._preparation.schema_budgets(trace):
            # 2. Retrieve the tables, values, definitions and examples that the model is shown.
            task = await self._preparation.retrieve(
                asked.question, context, session, schema_tokens, trace
            )
            task = await self._with_last_failure(await self._preparation.with_live_values(task))
            is_shared = may_share and task.values_are_shareable
            if not is_shared and (pin := self._connection_pins.find(caller.connection, task.key)):
                return await self._recall.use(pin, session, trace)

            # 3. Generate SQL. If the prompt is too long, go round again with less of the schema.
            with suppress(PromptTooLong):
                draft = await write_sql(task)
                break

        # 4. Pin it, so that the same question gives the same SQL from now on.
        doubts = [doubt.text for doubt in draft.doubts]
        found = FoundSql(draft.checked, self._new_pin(task, draft), doubts)
        if task.has_failed(draft):  # The caller runs it, and gets the server's own error.
            trace.failed_trial = True
            trace.steps.append("not pinned, since it failed its trial")
        elif any(doubt.outdates for doubt in draft.doubts):
            trace.steps.append("not pinned, since its dates may go out of date")
        elif is_shared:
            found = await self._flagged_if_outdated(found, task)
            return await self._pin_for_scope(found, stale, session, trace)
        else:
            self._connection_pins.keep(caller.connection, task.key, found.pin)
            trace.steps.append("pinned for this connection only")
        return found

    async def admit(self, sql: str, caller: Caller) -> Answer:
        """Guards and audits the caller's own query, as if the model had written it."""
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
        """Has the model put a result into words. No other call shows it the rows of a result."""
        request, trace = summary.request(question, columns, rows), Trace(caller)
        with self.audit.recording(f"(summary) {question}", caller, trace):
            self._rate.count(caller.login)
            async with self._time_limit(trace):
                session = await self.dialect.open(caller)
                if await self._recall.is_verified_only(session):
                    raise NotPermitted("this role gets only verified answers")
                reply = await self.calls.complete(session.scope, request, trace.report)
            trace.prompt_tokens, trace.reply_tokens = reply.prompt_tokens, reply.reply_tokens
        return summary.checked(reply.text, question, [columns, *rows])

    async def schema(self, caller: Caller) -> Retriever:
        """Returns the part of the schema that the caller may see."""
        async with self._time_limit(Trace(caller)):
            access = await (await self.dialect.open(caller)).access()
            catalog = await self.indexer_for(caller.database).current()
        return Retriever(catalog, access, self.dialect, self.show_values)

    async def search(self, text: str, caller: Caller) -> Selection:
        """Returns the tables that a prompt for this question would show."""
        question = clean_question(text, self.limits.question_characters)
        session, preparation = await self.dialect.open(caller), self._preparation
        task = await preparation.retrieve(
            question, "", session, preparation.schema_tokens, Trace(caller)
        )
        return task.selection

    async def try_out(
        self,
        text: str,
        context: str,
        caller: Caller,
        trace: Trace,
        job: Callable[[Task], Awaitable[T]],
    ) -> T:
        """Runs a job of the lab in a strategy's place. Nothing is recalled, pinned or audited."""
        question = clean_question(text, self.limits.question_characters)
        async with self._time_limit(trace):
            session, preparation = await self.dialect.open(caller), self._preparation
            for schema_tokens in preparation.schema_budgets(trace):
                task = await preparation.retrieve(question, context, session, schema_tokens, trace)
                with suppress(PromptTooLong):
                    outcome = await job(await preparation.with_live_values(task))
                    break
        return outcome

    async def learner(self, caller: Caller) -> Learner:
        """Returns the learner for a caller's database, which finds tables on its search path."""
        access = await (await self.dialect.open(caller)).access()
        return Learner(
            caller.database,
            self.dialect,
            self.indexer_for(caller.database),
            self.knowledge_store,
            self.observations,
            off_path={name for name, own in access.items() if not own.on_path},
        )

    def connection_closed(self, connection: str) -> None:
        for memory in (self._connection_pins, self._last_answers, self._history):
            memory.forget(connection)

    async def close(self) -> None:
        self._examples.close()
        await self._first_runs.close()
        await self.audit.close()

    @asynccontextmanager
    async def _time_limit(self, trace: Trace) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.options.timeout):
                yield
        except TimeoutError:
            raise Cancelled(
                f"no answer within {self.options.timeout:g} seconds (still {trace.activity})",
                hint="Ask again, raise [answer] timeout, or use a faster model.",
            ) from None

    async def _open_session(
        self, asked: AskedQuestion, caller: Caller, trace: Trace
    ) -> tuple[CallerSession, list[Pin]]:
        """Asks the caller's connection who it is, and fetches the question's pins in that scope."""
        with trace.stage("recall"):
            await self._first_runs.settled_failures()
            last = self._last_answers.find(caller.connection, asked.question)
            last_scope, last_query = last or (None, None)
            # For a repeated question, the store and the caller are asked at the same time.
            fetching = detach(self.pins.find(last_scope, asked.question)) if last_scope else None
            session = await self.dialect.open(caller, last_query)
            if fetching and last_scope == session.scope:
                stored = await fetching
            else:
                stored = await self.pins.find(session.scope, asked.question)
        asked.scope, trace.role = session.scope, session.scope.role
        if asked.before and not asked.before.is_named and asked.before.scope != session.scope:
            raise nothing_to_follow()
        return session, stored

    async def _write_prompt(
        self, asked: AskedQuestion, session: CallerSession, trace: Trace
    ) -> None:
        """Adds to the trace the prompt that a pinned question would get, without sending it."""
        self._rate.count(session.scope.login)
        preparation, own = self._preparation, Trace(trace.caller)
        task = await preparation.retrieve(
            asked.question, "", session, preparation.schema_tokens, own
        )
        task, _ = await with_strategy(await preparation.with_live_values(task))
        trace.facts, trace.rules = own.facts, own.rules
        trace.prompts = [task.prompts.sql_request().text]
        trace.steps.append("wrote the prompt that it would get now, and did not send it")

    async def _followed_answer(
        self, asked: AskedQuestion, session: CallerSession, caller: Caller, trace: Trace
    ) -> FoundSql | None:
        """Finds the SQL of the question that a follow-up changes, as its caller may see it now."""
        before = asked.before
        if not (before and (before.sql or before.is_named)):
            return None
        stored = await self.pins.find(session.scope, before.question)
        found = await self._find_sql(before, stored, session, caller, trace)
        asked.rests_on_new_sql = bool(trace.calls)
        return found

    def _new_pin(self, task: Task, draft: Draft) -> Pin:
        return Pin(
            question=task.question,
            sql=draft.checked.sql,
            tables=draft.checked.tables,
            confidence=draft.confidence,
            reading=draft.reading,
            definitions=task.prompt_knowledge.definitions(draft.checked, self.dialect)
            | dict.fromkeys(draft.default_filters, True),
            doubts=[doubt.lasting_text or doubt.text for doubt in draft.doubts],
            failed_runs=0,
        )

    async def _with_last_failure(self, task: Task) -> Task:
        """Tells the model of SQL that was retired, which it would otherwise write again."""
        if failed := await self._first_runs.last_failure(task.session.scope, task.question):
            pin, failure = failed
            if await may_see(pin, task.retriever.access, task.session):
                note = fill("failed_run", sql=pin.sql, failure=failure)
                return replace(task, notes=[*task.notes, note])
        return task

    async def _flagged_if_outdated(self, found: FoundSql, task: Task) -> FoundSql:
        current = await self.knowledge_store.current(task.session.scope.database)
        if current.revision == task.prompt_knowledge.knowledge.revision:
            return found
        flag = "the knowledge file changed while it was written"
        return replace(found, pin=replace(found.pin, flag=flag))

    async def _pin_for_scope(
        self, found: FoundSql, stale: StalePin | None, session: CallerSession, trace: Trace
    ) -> FoundSql:
        """Stores the pin. If another caller's came first, that one answers the question."""
        replaced = (stale.pin, stale.message) if stale else None
        new = replace(found.pin, stands_in=bool(stale))
        pin = await self.pins.pin(session.scope, new, replaced)
        if pin.sql == found.pin.sql:
            return replace(found, pin=pin)
        return await self._recall.use(pin, session, trace)

    async def _cache_key(self, checked: CheckedQuery, session: CallerSession) -> str:
        """Returns the key under which the rows may be cached, or "" if they must not be."""
        if not self.cache.results_ttl or session.may_call_allowed_function(checked.sql):
            return ""
        access = await session.access({table.name for table in checked.tables})
        if any(table not in access or access[table].protected for table in checked.tables):
            return ""
        return session.scope.key(checked.sql, repr(await session.output_settings()))
