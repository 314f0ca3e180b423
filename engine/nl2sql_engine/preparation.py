"""Gathers all that the model may be told for a question, as its caller may see it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from nl2sql_catalog.errors import Unanswerable
from nl2sql_catalog.indexer import LARGE_TABLES, Indexer
from nl2sql_catalog.retrieval import Retriever, Search
from nl2sql_catalog.schema import Access, TableName
from nl2sql_catalog.words import phrases
from nl2sql_engine.dialect import Dialect, Session
from nl2sql_engine.knowledge.lessons import Lessons
from nl2sql_engine.knowledge.library import Library
from nl2sql_engine.memory.examples import most_alike
from nl2sql_engine.memory.pins import Pins
from nl2sql_engine.memory.recall import for_caller
from nl2sql_engine.model.base import PromptTooLong
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions
from nl2sql_engine.question import canonical
from nl2sql_engine.strategies.aides import Aides
from nl2sql_engine.strategies.task import Task
from nl2sql_engine.trace import Trace
from nl2sql_engine.turns import Turns

T = TypeVar("T")

TABLES_LOOKED_UP = 8
SMALLEST_BUDGET = 200
SHORTLIST, ENOUGH_VISIBLE = 150, 50
LEAST_TABLE_TOKENS = 10


@dataclass(frozen=True)
class Preparation:
    dialect: Dialect
    indexer_for: Callable[[str], Indexer]
    pins: Pins
    library: Library
    calls: ModelCalls
    aides: Aides
    options: AnswerOptions
    show_values: bool
    _turns: Turns = field(default_factory=Turns)

    async def with_task(
        self,
        question: str,
        context: str,
        session: Session,
        trace: Trace,
        work: Callable[[Task], Awaitable[T]],
    ) -> T:
        """Again with less of the schema, if the prompt is too long."""
        budget = self.options.schema_tokens or self.calls.model.schema_tokens
        while True:
            try:
                return await work(await self._retrieve(question, context, session, budget, trace))
            except PromptTooLong:
                if (budget := budget // 2) < SMALLEST_BUDGET:
                    raise
                trace.steps.append("the prompt was too long for the model")

    async def with_live_values(self, task: Task) -> tuple[Task, bool]:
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

    async def _retrieve(
        self, question: str, context: str, session: Session, budget: int, trace: Trace
    ) -> Task:
        trace.report("reading the schema")
        indexer, text = self.indexer_for(session.scope.database), f"{question} {context}".strip()
        with trace.stage("retrieve"):
            lessons = await self._lessons(question, session, indexer)
            epoch = await session.epoch() if indexer.is_large else None
            catalog = await indexer.current(epoch and epoch + lessons.knowledge.revision)
            async with self._turns.take():
                search = Search(catalog, text, await indexer.meaning(catalog, text))
                visible = await _visible(search, lessons.tables, session, budget)
                lessons = await lessons.visible(question, visible, session)
                retriever = Retriever(catalog, visible, self.dialect, self.show_values)
                selection = retriever.select(search, budget, lessons.tables)
        if not selection.tables:
            raise Unanswerable(
                f'there is no table in "{session.scope.database}" that you may read',
                hint="Connect to another database, or ask for SELECT on the tables you need.",
            )
        trace.steps.append(f"showed the model {', '.join(selection.names)}")
        trace.steps += [f"showed it the {metric.label}" for metric in lessons.metrics]
        trace.steps += [f"showed it the answer to: {pin.question}" for pin in lessons.examples]
        trace.shown, trace.core = [table.name for table in selection.tables], selection.core
        told = question, context, selection, lessons, retriever
        return Task(*told, self.dialect, session, self.calls, self.aides, self.options, trace)

    async def _lessons(self, question: str, session: Session, indexer: Indexer) -> Lessons:
        """Before it is known what the caller may read. An evaluation is not shown its answer."""
        knowledge = await self.library.current(session.scope.database)
        verified = await for_caller(await self.pins.verified(session.scope), session)
        sound = [pin for pin in verified if not pin.flag]
        others = [pin for pin in sound if canonical(pin.question) != canonical(question)]
        examples = await most_alike(question, others, indexer)
        return Lessons(knowledge, knowledge.mentioned(question), examples)


async def _visible(
    search: Search, wanted: Sequence[TableName], session: Session, budget: int
) -> Mapping[TableName, Access]:
    """In a large schema, only the likely tables are checked, unless few of those may be read."""
    if len(search.catalog.tables) > LARGE_TABLES:
        likely = search.shortlist(max(SHORTLIST, budget // LEAST_TABLE_TOKENS))
        visible = await session.access({table.name for table in (*likely, *wanted)})
        if len(visible) >= ENOUGH_VISIBLE:
            return visible
    return await session.access()
