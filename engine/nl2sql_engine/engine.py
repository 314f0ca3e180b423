"""A question travels once through: recall, retrieve, generate, repair, guard, try, pin."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nl2sql_catalog.background import detach
from nl2sql_catalog.errors import Cancelled, NotPermitted, QueryError, Unanswerable
from nl2sql_catalog.indexer import LARGE_TABLES, Indexer
from nl2sql_catalog.retrieval import Retriever, Search, Selection
from nl2sql_catalog.schema import Access, TableName
from nl2sql_catalog.words import phrases
from nl2sql_engine.audit import Audit
from nl2sql_engine.caller import Answer, Caller, Scope
from nl2sql_engine.columns import with_unique_columns
from nl2sql_engine.dialect import Checked, Dialect, Session
from nl2sql_engine.model.base import Model, PromptTooLong
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions, LimitOptions
from nl2sql_engine.pins import ConnectionMemory, Pin, Pins
from nl2sql_engine.question import canonical, clean_question
from nl2sql_engine.rate import RateLimit
from nl2sql_engine.strategies.choice import write_sql
from nl2sql_engine.strategies.draft import Draft
from nl2sql_engine.strategies.task import Task
from nl2sql_engine.trace import Trace
from nl2sql_engine.turns import Turns
from nl2sql_engine.wording.query import in_plain_words

T = TypeVar("T")

TABLES_LOOKED_UP = 8
SMALLEST_BUDGET = 200
SHORTLIST, ENOUGH_VISIBLE = 150, 50
LEAST_TABLE_TOKENS = 10


@dataclass
class Engine:
    dialect: Dialect
    indexer_for: Callable[[str], Indexer]
    model: Model
    rewriter: Model | None
    pins: Pins
    audit: Audit
    options: AnswerOptions
    limits: LimitOptions
    show_values: bool

    def __post_init__(self) -> None:
        # SQL shaped by rows that another caller of the same scope might not see. Its key includes
        # those rows' values, since a pool may hand the connection to another tenant.
        self._passing_pins: ConnectionMemory[Pin] = ConnectionMemory()
        self._last_answers: ConnectionMemory[tuple[Scope, Checked]] = ConnectionMemory()
        self._calls = ModelCalls(self.model, self.limits.model_queue)
        self._rewrites = (
            ModelCalls(self.rewriter, self.limits.model_queue) if self.rewriter else None
        )
        self._turns = Turns()
        self._rate = RateLimit(self.limits.questions_per_minute)

    async def answer(self, text: str, caller: Caller) -> Answer:
        trace = Trace(caller)
        with self.audit.recording(text[: self.limits.question_characters], caller, trace) as record:
            question = clean_question(text, self.limits.question_characters)
            async with self._in_time(trace):
                with trace.stage("recall"):
                    expected = self._last_answers.find(caller.connection, question)
                    session, pin = await self._recall(question, caller, expected)
                checked, pin = await self._reuse_or_generate(question, session, pin, caller, trace)
                wants_columns = caller.vouched_role or self.dialect.names_columns
                columns = await session.column_names(checked.sql) if wants_columns else ()
            record.sql = checked.sql
        self._last_answers.keep(caller.connection, question, (session.scope, checked))
        facts = self._facts(checked, pin)
        return Answer(
            checked.sql, facts | trace.explanation() | {"audit": record.id}, record.id, columns
        )

    def forget(self, connection: str) -> None:
        self._passing_pins.forget(connection)
        self._last_answers.forget(connection)

    async def search(self, text: str, caller: Caller) -> Selection:
        """What a prompt for this question would say of the schema."""
        question = clean_question(text, self.limits.question_characters)
        session = await self.dialect.open(caller)
        task = await self._retrieve(question, "", session, self._budget, Trace(caller))
        return task.selection

    async def try_out(self, text: str, context: str, caller: Caller, trace: Trace) -> Draft:
        """The SQL that a new question would get. No pin is read or written, and no audit record."""

        async def work(task: Task) -> Draft:
            return await write_sql((await self._with_live_values(task))[0])

        question = clean_question(text, self.limits.question_characters)
        async with self._in_time(trace):
            session = await self.dialect.open(caller)
            return await self._with_schema(question, context, session, trace, work)

    def _facts(self, checked: Checked, pin: Pin) -> dict[str, str]:
        facts = {
            "sql": checked.sql,
            "meaning": in_plain_words(checked.sql, self.dialect.sqlglot),
            "reading": pin.reading,
            "confidence": "" if pin.confidence is None else f"{pin.confidence:.2f}",
        }
        given = {item: detail for item, detail in facts.items() if detail}
        return given | {"tables": ", ".join(map(str, checked.tables))}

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

    @property
    def _budget(self) -> int:
        return self.options.schema_tokens or self.model.schema_tokens

    async def _recall(
        self, question: str, caller: Caller, last: tuple[Scope, Checked] | None
    ) -> tuple[Session, Pin | None]:
        """For a repeated question, the store and the caller are asked at the same time."""
        scope, checked = last or (None, None)
        guess = detach(self.pins.find(scope, question)) if scope else None
        session = await self.dialect.open(caller, checked)
        if guess and scope == session.scope:
            return session, await guess
        return session, await self.pins.find(session.scope, question)

    async def _reuse_or_generate(
        self, question: str, session: Session, pin: Pin | None, caller: Caller, trace: Trace
    ) -> tuple[Checked, Pin]:
        trace.role = session.scope.role
        stale = None
        if pin:
            try:
                return await self._recheck(pin.sql, session, trace), pin
            except QueryError as error:
                if not error.sqlstate.startswith(("42", "22", "3F")):
                    raise  # A lock or a full disk says nothing against the SQL.
                stale = (pin, error.message)
                trace.steps.append("the pinned SQL no longer fits the schema")
        self._rate.count(caller.login)
        generate = partial(self._generate, caller=caller, stale=stale)
        return await self._with_schema(question, "", session, trace, generate)

    async def _with_schema(
        self,
        question: str,
        context: str,
        session: Session,
        trace: Trace,
        work: Callable[[Task], Awaitable[T]],
    ) -> T:
        """Again with less of it, if the prompt is too long."""
        budget = self._budget
        while True:
            try:
                return await work(await self._retrieve(question, context, session, budget, trace))
            except PromptTooLong:
                if (budget := budget // 2) < SMALLEST_BUDGET:
                    raise
                trace.steps.append("the prompt was too long for the model")

    async def _recheck(self, sql: str, session: Session, trace: Trace) -> Checked:
        try:
            with trace.stage("check"):
                checked = await session.check(sql, None)
                if checked.selects_all:
                    checked, _ = await with_unique_columns(checked, session, self.dialect)
        except NotPermitted as error:
            # New SQL over whatever is left would change a dashboard's meaning unnoticed.
            raise NotPermitted(
                "the SQL pinned to this question uses something that you may no longer use",
                hint="Have the privilege restored, or reword the question to get new SQL.",
            ) from error
        trace.steps.append("recalled the pinned SQL, which passed the guard and the planner")
        return checked

    async def _retrieve(
        self,
        question: str,
        context: str,
        session: Session,
        budget: int,
        trace: Trace,
    ) -> Task:
        trace.report("reading the schema")
        indexer, text = self.indexer_for(session.scope.database), f"{question} {context}".strip()
        with trace.stage("retrieve"):
            catalog = await indexer.current(await session.epoch() if indexer.is_large else None)
            async with self._turns.take():
                search = Search(catalog, text, await indexer.meaning(catalog, text))
                visible = await _visible(search, session, budget)
                retriever = Retriever(catalog, visible, self.dialect, self.show_values)
                selection = retriever.select(search, budget)
        if not selection.tables:
            raise Unanswerable(
                f'there is no table in "{session.scope.database}" that you may read',
                hint="Connect to another database, or ask for SELECT on the tables you need.",
            )
        trace.steps.append(f"showed the model {', '.join(selection.names)}")
        trace.shown, trace.core = [table.name for table in selection.tables], selection.core
        models = self._calls, self._rewrites
        return Task(
            question,
            context,
            selection,
            retriever,
            self.dialect,
            session,
            *models,
            self.options,
            trace,
        )

    async def _generate(
        self, task: Task, caller: Caller, stale: tuple[Pin, str] | None
    ) -> tuple[Checked, Pin]:
        session, trace = task.session, task.trace
        task, shareable = await self._with_live_values(task)
        if stale and await session.has_uncommitted_changes():
            shareable = False  # What broke the pin may yet be rolled back.
        shown = canonical(task.question), task.selection.text, repr(task.selection.values)
        key = session.scope.key(*shown)
        if not shareable and (pin := self._passing_pins.find(caller.connection, key)):
            return await self._recheck(pin.sql, session, trace), pin
        draft = await write_sql(task)
        pin = Pin(draft.checked.sql, draft.confidence, draft.reading)
        if task.has_failed(draft):  # The caller gets the server's own error.
            trace.steps.append("not pinned, since it failed its trial")
        elif shareable:
            pin = await self.pins.pin(session.scope, task.question, pin, stale)
        else:
            self._passing_pins.keep(caller.connection, key, pin)
            trace.steps.append("pinned for this connection only")
        is_ours = pin.sql == draft.checked.sql
        return draft.checked if is_ours else await self._recheck(pin.sql, session, trace), pin

    async def _with_live_values(self, task: Task) -> tuple[Task, bool]:
        """Adds values that the index may not hold, and says if the whole scope may see them."""
        if not self.show_values:
            return task, True
        tables = [
            table
            for table in task.selection.tables
            if any(column.is_text and not column.sampled for column in table.columns)
        ][:TABLES_LOOKED_UP]
        with task.trace.stage("look up"):
            async with self._turns.take():
                found = await task.session.look_up(tables, phrases(task.question))
            holders = {value.table for value in found}
            protected = [t.name for t in tables if t.protected and t.name in holders]
            shareable = not protected or await task.session.rows_follow_scope(protected)
        place = {table.name: number for number, table in enumerate(task.selection.tables)}
        values = sorted({*task.selection.values, *found}, key=lambda v: (place[v.table], v))
        return replace(task, selection=replace(task.selection, values=tuple(values))), shareable


async def _visible(search: Search, session: Session, budget: int) -> Mapping[TableName, Access]:
    """In a large schema, only the likely tables are checked, unless few of those may be read."""
    if len(search.catalog.tables) > LARGE_TABLES:
        visible = await session.access(
            {table.name for table in search.shortlist(max(SHORTLIST, budget // LEAST_TABLE_TOKENS))}
        )
        if len(visible) >= ENOUGH_VISIBLE:
            return visible
    return await session.access()
