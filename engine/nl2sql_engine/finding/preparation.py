"""Gathers all that the model may be told for a question, as its caller may see it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from nl2sql_catalog.errors import Unanswerable
from nl2sql_catalog.index.catalog import LARGE_TABLES
from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.retrieval.budget import with_shared_keys
from nl2sql_catalog.retrieval.render import Renderer
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.search import Search
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_catalog.words import fold, phrases
from nl2sql_engine.databases.dialect import CallerSession, Dialect
from nl2sql_engine.english.phrasing import may_be_about_schema
from nl2sql_engine.generation.auxiliary import AuxiliaryModels
from nl2sql_engine.generation.company import Company
from nl2sql_engine.generation.prompt_builder import small_opening
from nl2sql_engine.generation.prompt_knowledge import CLOSE, PromptKnowledge
from nl2sql_engine.generation.task import Task
from nl2sql_engine.knowledge.definition_search import DefinitionSearch
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.learning.store import ObservationStore
from nl2sql_engine.limits.throttle import Throttle
from nl2sql_engine.memory.examples import ExampleSearch
from nl2sql_engine.model.base import PromptTooLong
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions
from nl2sql_engine.prompts.templates import fill
from nl2sql_engine.trace import Trace

TABLES_LOOKED_UP = 8
TABLES_SEARCHED_FOR_RARE_VALUES = 3
SMALLEST_BUDGET = 200
SHORTLIST, ENOUGH_VISIBLE = 150, 50
LEAST_TABLE_TOKENS = 10
SHARE_FOR_DEFINITIONS = 0.28
"""The room for terms and metrics, as a share of the schema's. The schema gives up half of it."""


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """The retrieval step, which turns a question into a `Task` for the strategies."""

    dialect: Dialect
    indexer_for: Callable[[str], Indexer]
    examples: ExampleSearch
    knowledge_store: KnowledgeStore
    observation_store: ObservationStore
    calls: ModelCalls
    auxiliary: AuxiliaryModels
    options: AnswerOptions
    show_values: bool
    _throttle: Throttle = field(default_factory=Throttle)
    _definitions: DefinitionSearch = field(default_factory=DefinitionSearch)

    @property
    def schema_tokens(self) -> int:
        return self.options.schema_tokens or self.calls.model.schema_tokens

    def schema_budgets(self, trace: Trace) -> Iterator[int]:
        """Yields the budget for the schema's text, and half of it each time a prompt was too long.

        It raises PromptTooLong once no useful budget is left.
        """
        tokens = self.schema_tokens
        yield tokens
        while (tokens := tokens // 2) >= SMALLEST_BUDGET:
            trace.steps.append("the prompt was too long for the model")
            yield tokens
        raise PromptTooLong

    async def with_live_values(self, task: Task) -> Task:
        """Adds values that the index may not hold, and says if the whole scope may see them."""
        if not self.show_values:
            return task
        shown = list(task.selection.tables)
        if task.retriever.is_detailed:
            core = min(task.selection.core, TABLES_SEARCHED_FOR_RARE_VALUES)
            shown[:core] = map(_without_partial_samples, shown[:core])
        tables = [
            table
            for table in shown
            if any(column.is_text and not column.sampled for column in table.columns)
        ][:TABLES_LOOKED_UP]
        with task.trace.stage("look up"):
            async with self._throttle.take():
                found = await task.session.look_up(tables, phrases(task.question))
            holders = {value.table for value in found}
            protected = [t.name for t in tables if t.protected and t.name in holders]
            shareable = not protected or await task.session.rows_follow_scope(protected)
        place = {table.name: number for number, table in enumerate(task.selection.tables)}
        # Values that the question has whole go before those of which it has only a word.
        asked = fold(task.question)
        values = sorted(
            {*task.selection.values, *found},
            key=lambda v: (
                task.retriever.is_detailed and fold(v.value) not in asked,
                place[v.table],
                v,
            ),
        )
        selection = replace(task.selection, values=tuple(values))
        return replace(task, selection=selection, values_are_shareable=shareable)

    async def retrieve(
        self, question: str, context: str, session: CallerSession, budget: int, trace: Trace
    ) -> Task:
        trace.report("reading the schema")
        indexer, text = self.indexer_for(session.scope.database), f"{question} {context}".strip()
        with trace.stage("retrieve"):
            prompt_knowledge = await self._prompt_knowledge(question, session, indexer)
            epoch = await session.epoch() if indexer.is_large else None
            catalog = await indexer.current(epoch and epoch + prompt_knowledge.knowledge.revision)
            learnt = await self.observation_store.current(session.scope.database)
            company = Company(text, prompt_knowledge.knowledge, learnt, self.dialect)
            async with self._throttle.take():
                search = Search(catalog, text, await indexer.semantic.scores(catalog, text))
                wanted = prompt_knowledge.named_tables | company.named_tables
                visible = dict(await _visible(search, wanted, session, budget))
                room = int(SHARE_FOR_DEFINITIONS * budget)
                prompt_knowledge = await prompt_knowledge.visible(
                    question, visible, session, self.dialect, room
                )
                retriever = Retriever(
                    catalog,
                    visible,
                    self.dialect,
                    self.show_values,
                    personal=prompt_knowledge.knowledge.personal_columns,
                    is_detailed=not self.calls.model.is_small,
                    supplement=company,
                )
                left = budget - min(room, prompt_knowledge.tokens) // 2
                common = retriever.common(budget)
                selection = retriever.select(search, left, prompt_knowledge.tables, common)
        if not selection.tables:
            raise Unanswerable(
                f'there is no table in "{session.scope.database}" that you may read',
                hint="Connect to another database, or ask for SELECT on the tables you need.",
            )
        trace.steps.append(f"showed the model {', '.join(selection.names)}")
        trace.steps += [f"showed it the {metric.label}" for metric in prompt_knowledge.metrics]
        trace.steps += [
            f"showed it the answer to: {pin.question}" for pin in prompt_knowledge.examples
        ]
        trace.steps += [f"cut the description of {name}" for name in selection.cut_descriptions]
        trace.facts = [fact for table in selection.tables for fact in table.facts]
        trace.rules = [
            entry.label for entry in (*prompt_knowledge.instructions, *prompt_knowledge.shown)
        ]
        trace.shown, trace.core = [table.name for table in selection.tables], selection.core
        return Task(
            question=question,
            context=context,
            selection=selection,
            prompt_knowledge=prompt_knowledge,
            observations=learnt,
            retriever=retriever,
            access=visible,
            dialect=self.dialect,
            session=session,
            calls=self.calls,
            auxiliary=self.auxiliary,
            options=self.options,
            trace=trace,
            notes=await self._notes(question, session),
        )

    async def likely_opening(self, session: CallerSession) -> str:
        """Returns how a small model's prompts begin for a login that may read every table.

        The session only tells which schemas are on the search path.
        """
        database = session.scope.database
        catalog = await self.indexer_for(database).current()
        on_path = {name.schema for name, own in (await session.access()).items() if own.on_path}
        access = {
            name: Access(on_path=name.schema in on_path, protected=table.protected)
            for name, table in catalog.tables.items()
        }
        knowledge = await self.knowledge_store.current(database)
        learnt = await self.observation_store.current(database)
        retriever = Retriever(
            catalog,
            access,
            self.dialect,
            self.show_values,
            personal=knowledge.personal_columns,
            supplement=Company("", knowledge, learnt, self.dialect),
        )
        common = tuple(with_shared_keys(retriever.common(self.schema_tokens)))
        return small_opening(
            Selection(common, (), retriever.renderer, 0, common=common), self.dialect
        )

    async def _notes(self, question: str, session: CallerSession) -> list[str]:
        """Returns the prompt's lines on what the SQL may use beside the selected tables."""
        notes: list[str] = []
        if elsewhere := await session.tables_elsewhere(question):
            renderer = Renderer(self.dialect, {t.name: Access(on_path=False) for t in elsewhere})
            notes += map(renderer.table, elsewhere)
        if extensions := await session.extensions():
            notes.append(fill("extensions", extensions=", ".join(extensions)))
        if may_be_about_schema(question) or not self.calls.model.is_small:
            notes.append(fill("catalogs", catalogs=self.dialect.catalogs))
        return notes

    async def _prompt_knowledge(
        self, question: str, session: CallerSession, indexer: Indexer
    ) -> PromptKnowledge:
        """Finds what bears on the question, before it is known what the caller may read."""
        knowledge = await self.knowledge_store.current(session.scope.database)
        examples = await self.examples.most_similar(question, session, indexer.semantic)
        definitions = knowledge.of_kind("term", "metric")
        related = await self._definitions.nearest(question, definitions, indexer.semantic)
        if self.calls.model.is_small:  # It would use whatever it is shown.
            examples = [pin for pin in examples if not pin.parameters]
            related = dict([item for item in related.items() if item[1] >= CLOSE][:1])
        named, instructions = knowledge.mentioned(question), knowledge.of_kind("instruction")
        return PromptKnowledge(knowledge, named, examples, related, instructions)


def _without_partial_samples(table: Table) -> Table:
    """Marks text columns whose sample may have missed a rare value as having none."""
    columns = (
        c if c.has_all_values or c.nesting else replace(c, sampled=False) for c in table.columns
    )
    return replace(table, columns=tuple(columns))


async def _visible(
    search: Search, wanted: Iterable[TableName], session: CallerSession, budget: int
) -> Mapping[TableName, Access]:
    """Returns what the caller may read. In a large schema only the likely tables are checked."""
    if len(search.catalog.tables) > LARGE_TABLES:
        likely = search.shortlist(max(SHORTLIST, budget // LEAST_TABLE_TOKENS))
        visible = await session.access(likely | {table.name for table in wanted})
        if len(visible) >= ENOUGH_VISIBLE:
            return visible
    return await session.access()
