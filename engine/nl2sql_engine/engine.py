"""The engine, which turns a question into SQL, within limits and with a record in the audit."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nl2sql_catalog.errors import Cancelled, Nl2sqlError, NotPermitted, OverLimit, Unanswerable
from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.store.extensions import ExtensionRegistry
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.system.background import detach
from nl2sql_engine.audit.log import AuditLog
from nl2sql_engine.audit.record import AuditRecord
from nl2sql_engine.browsing.schema import SchemaBrowser
from nl2sql_engine.browsing.sharing import Sharing
from nl2sql_engine.caller import Answer, Caller, FilledTemplate, Rows, Scope, Use
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.discovery import Discovery
from nl2sql_engine.english.phrasing import asks_what_to_ask
from nl2sql_engine.explain import summary
from nl2sql_engine.explain.explanation import explain, warnings_about
from nl2sql_engine.finding.finder import Finder
from nl2sql_engine.finding.preparation import Preparation
from nl2sql_engine.generation.abstention import in_doubt
from nl2sql_engine.generation.auxiliary import AuxiliaryModels
from nl2sql_engine.generation.task import Task
from nl2sql_engine.generation.write_sql import with_strategy
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.learning.learner import Learner
from nl2sql_engine.learning.store import ObservationStore
from nl2sql_engine.limits.rate import RateLimit
from nl2sql_engine.limits.tokens import TokenLimit
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.memory.examples import ExampleSearch
from nl2sql_engine.memory.first_runs import FirstRuns
from nl2sql_engine.memory.history import AskedQuestion, History, nothing_to_follow
from nl2sql_engine.memory.pins import Pin, PinStore, Stored
from nl2sql_engine.memory.recall import FoundSql, NoVerifiedAnswer, Recall
from nl2sql_engine.model.base import PromptTooLong
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions, CacheOptions, LimitOptions
from nl2sql_engine.parameters import Value
from nl2sql_engine.question import clean_question
from nl2sql_engine.teaching import Teacher, check_example
from nl2sql_engine.templates.binding import bind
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
    indexers: Mapping[str, Indexer]
    """The indexes that have been used so far, by database."""
    indexer_for: Callable[[str], Indexer]
    """Gives the index of the database with this name."""
    calls: ModelCalls
    fallback: ModelCalls | None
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
        self.model = self.calls.model
        self.tokens = TokenLimit(self.audit, self.limits)
        self._described: ConnectionMemory[AuditRecord] = ConnectionMemory()
        """The records of questions whose columns a driver has asked for, but not yet the rows."""
        # These hold SQL shaped by rows that another caller of the same scope might not see.
        self._connection_pins: ConnectionMemory[Pin] = ConnectionMemory()
        self._last_answers: ConnectionMemory[FoundSql] = ConnectionMemory()
        self._last_scopes: ConnectionMemory[Scope] = ConnectionMemory()
        self._history = History(self.limits.question_characters)
        self._rate = RateLimit(self.limits.questions_per_minute)
        self._recall = Recall(self.pins, self.dialect, self.options, self.cache)
        self._first_runs = FirstRuns(self.pins, self.limits.statement_timeout)
        self.audit.on_run.append(self._first_runs.ended)
        self._examples = ExampleSearch(self.store)
        self.observations = ObservationStore(self.store, self.dialect.source)
        self.teacher = Teacher(
            recall=self._recall,
            indexer_for=self.indexer_for,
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
        self._finder = Finder(
            recall=self._recall,
            preparation=self._preparation,
            first_runs=self._first_runs,
            connection_pins=self._connection_pins,
            rate=self._rate,
            tokens=self.tokens,
            fallback=replace(self._preparation, calls=self.fallback) if self.fallback else None,
        )
        longest = self.limits.question_characters
        self.discovery = Discovery(self._recall, self._preparation, self._rate, longest)
        self.browser = SchemaBrowser(self._preparation)
        self.sharing = Sharing(self._recall, self.indexer_for)

    async def answer(
        self,
        text: str,
        caller: Caller,
        follows: str | None = None,
        *,
        use: Use = Use.ALONE,
        arguments: Sequence[Value] = (),
    ) -> Answer:
        """Returns the SQL for a question, within the time limit, and records it in the audit.

        A caller that keeps its own history passes `follows`: the question that this one follows
        up, or "" for none. The connection's history is then neither read nor written.
        `arguments` are the values for the names in the question's braces.
        """
        trace, typed = Trace(caller), text[: self.limits.question_characters]
        described = self._described.take(caller.connection, typed)
        with self.audit.recording(typed, trace, described) as record:
            if asks_what_to_ask(text.strip()):
                return replace(await self.discovery.examples("", caller), audit_id=record.id)
            if follows is None:
                asked = self._history.begin(text, caller.connection)
            else:
                asked = self._history.after(follows, text)
            asked.take(arguments)
            asked.wants_only_columns = use is Use.COLUMNS and bool(arguments)
            if asked.before:
                record.question = asked.question
            async with self._time_limit(trace):
                session, stored = await self._open_session(asked, caller, trace)
                async with self._naming_nearest(asked.question, session):
                    found = await self._finder.find(asked, stored, session, trace)
                doubts = (found.picked_by or found.pin).doubts
                if doubts and self.options.on_doubt == "refuse":
                    # It was pinned under another setting.
                    raise in_doubt(doubts, found.checked.sql)
                if use is Use.PROMPTS and not trace.prompts:
                    await self._write_prompt(asked, session, trace)
                sql = found.checked.sql
                wants_columns = caller.verified_role or self.dialect.names_columns
                columns = await session.column_names(sql) if wants_columns else ()
                cache_key = await self._cache_key(found.checked, session)
            record.sql, asked.sql = sql, found.pin.sql if asked.values else sql
            record.pin = (found.picked_by or found.pin).id or None
            asked.is_pinned = bool((found.picked_by or found.pin).id)
            if follows is None:
                self._history.answered(asked, caller.connection)
        if use is Use.COLUMNS:
            self._described.keep(caller.connection, typed, record)
        drop = partial(self._connection_pins.forget, caller.connection, found.pin.__eq__)
        self._first_runs.watch(record.id, found.pin, use, drop)
        self._last_scopes.keep(caller.connection, "", session.scope)
        self._last_answers.keep(caller.connection, asked.question, found)
        explanation = explain(asked, found, self.dialect, self.calls.name) | trace.explanation()
        explanation |= {"audit": record.id} | (trace.what_was_sent() if use is Use.PROMPTS else {})
        pin = found.pin
        return Answer(
            sql,
            explanation,
            audit_id=record.id,
            columns=columns,
            cache_key=cache_key,
            parameters=pin.parameters,
            warnings=warnings_about(asked, found),
            template=FilledTemplate(pin.question, pin.sql, found.values) if found.values else None,
        )

    async def admit(self, sql: str, caller: Caller) -> Answer:
        """Guards and audits the caller's own query, as if the model had written it."""
        trace = Trace(caller)
        with self.audit.recording("(SQL)", trace) as record:
            record.sql = sql[: self.limits.statement_bytes]
            if len(sql.encode(errors="replace")) > self.limits.statement_bytes:
                raise OverLimit("the SQL is too long", hint="See [limits] statement_bytes.")
            session = await self.dialect.open(caller)
            trace.role, access = session.scope.role, await session.access()
            record.sql = (await check_example("", sql, access, session, self.dialect))[1].sql
        return Answer(record.sql, {}, record.id)

    async def summarise(
        self, question: str, columns: Sequence[str], rows: Rows, caller: Caller
    ) -> str:
        """Has the model put a result into words. No other call shows it the rows of a result."""
        request, trace = summary.request(question, columns, rows), Trace(caller)
        with self.audit.recording(f"(summary) {question}", trace):
            self._rate.count(caller.login)
            await self.tokens.require_room(caller.login)
            async with self._time_limit(trace):
                session = await self.dialect.open(caller)
                if await self._recall.is_verified_only(session):
                    raise NotPermitted("this role gets only verified answers")
                calls = self._finder.in_charge.calls
                trace.model = calls.name
                replying = calls.complete(session.scope, request, trace.report)
                reply = await trace.paid(replying, estimate_tokens(request.text))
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

    async def likely_opening(self, caller: Caller) -> str:
        """Returns the text with which most of a small model's prompts will begin."""
        return await self._preparation.likely_opening(await self.dialect.open(caller))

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
        kept = (self._connection_pins, self._last_answers, self._last_scopes, self._described)
        for memory in (*kept, self._history):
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
    ) -> tuple[CallerSession, Stored]:
        """Asks the caller's connection who it is, and fetches the question's pins in that scope."""
        with trace.stage("recall"):
            await self._first_runs.settled_failures()
            last_scope = self._last_scopes.find(caller.connection)
            last = self._last_answers.find(caller.connection, asked.question)
            # The scope is most likely the last, so the store and the caller are asked at once.
            fetching = detach(self.pins.find(last_scope, asked.question)) if last_scope else None
            session = await self.dialect.open(caller, self._expected(last, asked) if last else None)
            if fetching and last_scope == session.scope:
                stored = await fetching
            else:
                stored = await self.pins.find(session.scope, asked.question)
        asked.scope, trace.role = session.scope, session.scope.role
        if asked.before and not asked.before.is_named and asked.before.scope != session.scope:
            raise nothing_to_follow()
        return session, stored

    def _expected(self, last: FoundSql, asked: AskedQuestion) -> CheckedQuery:
        """Returns the query that a repeated question will get if nothing has changed."""
        if asked.values and not asked.wants_only_columns:
            with suppress(Nl2sqlError):
                sql = bind(last.pin.sql, last.pin.parameters, asked.values, self.dialect)
                return replace(last.checked, sql=sql)
        return last.checked

    async def _write_prompt(
        self, asked: AskedQuestion, session: CallerSession, trace: Trace
    ) -> None:
        """Adds to the trace the prompt that a pinned question would get, without sending it."""
        self._rate.count(session.scope.login)
        preparation, own = self._preparation, Trace(trace.caller)
        task = await preparation.retrieve(
            asked.question, "", session, preparation.schema_tokens, own
        )
        task = replace(task, slots=list(asked.values or ()))
        task, _ = await with_strategy(await preparation.with_live_values(task))
        trace.facts, trace.rules = own.facts, own.rules
        trace.prompts = [task.prompts.sql_request().text]
        trace.steps.append("wrote the prompt that it would get now, and did not send it")

    @asynccontextmanager
    async def _naming_nearest(self, question: str, session: CallerSession) -> AsyncIterator[None]:
        """Adds to a refusal the verified questions that the caller might have meant."""
        try:
            yield
        except (NoVerifiedAnswer, Unanswerable) as refusal:
            with suppress(Nl2sqlError):
                if nearest := await self.discovery.nearest(question, session):
                    listed = ", ".join(f'"{each}"' for each in nearest)
                    refusal.hint += f" The nearest verified questions are: {listed}."
                elif isinstance(refusal, NoVerifiedAnswer):
                    refusal.hint += " SELECT * FROM nl2sql_examples() lists those that you have."
            raise

    async def _cache_key(self, checked: CheckedQuery, session: CallerSession) -> str:
        """Returns the key under which the rows may be cached, or "" if they must not be."""
        if not self.cache.results_ttl or session.may_call_allowed_function(checked.sql):
            return ""
        access = await session.access({table.name for table in checked.tables})
        if any(table not in access or access[table].protected for table in checked.tables):
            return ""
        return session.scope.key(checked.sql, repr(await session.output_settings()))
