"""One question on its way to SQL: the steps that every strategy is built from."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from nl2sql_catalog.errors import Nl2sqlError, QueryError
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.schema import Access, TableName
from nl2sql_catalog.words import fold, has_name, split_words, stem
from nl2sql_engine.databases.column_names import with_unique_columns
from nl2sql_engine.databases.dialect import CallerSession, Dialect, checked_today
from nl2sql_engine.databases.mysql_sqlite.scan import splice
from nl2sql_engine.databases.trial import Trial
from nl2sql_engine.doubts.conventions import departures
from nl2sql_engine.doubts.copies import stale_reads
from nl2sql_engine.doubts.dates import frozen_date, may_have_dates
from nl2sql_engine.doubts.doubt import Doubt, Probes
from nl2sql_engine.doubts.find import find_doubts
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.abstention import raise_if_declined
from nl2sql_engine.generation.auxiliary import AuxiliaryModels
from nl2sql_engine.generation.budget import CallBudget
from nl2sql_engine.generation.checking import Checker
from nl2sql_engine.generation.draft import Draft, RejectedSql, is_mistake
from nl2sql_engine.generation.extract import extract_sql, split_remark
from nl2sql_engine.generation.filter_values import filter_values
from nl2sql_engine.generation.looks import Look, Looker, looks_in
from nl2sql_engine.generation.prompt_builder import PromptBuilder
from nl2sql_engine.generation.prompt_knowledge import PromptKnowledge
from nl2sql_engine.generation.template_pick import picked_template
from nl2sql_engine.learning.observation import Observations
from nl2sql_engine.model.base import Reply, Request
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.model.reasoning import without_reasoning
from nl2sql_engine.options import AnswerOptions
from nl2sql_engine.prompts.templates import fill
from nl2sql_engine.question import canonical
from nl2sql_engine.templates.checking import Marked
from nl2sql_engine.trace import Trace

MOST_ROUNDS_OF_LOOKS = 3
SHARE_FOR_LOOKS = 0.25
"""The room for one round of findings, as a share of that for the schema."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """One question with all that was retrieved for it, and the steps that strategies are built
    from.
    """

    question: str
    context: str
    selection: Selection
    prompt_knowledge: PromptKnowledge
    observations: Observations
    retriever: Retriever
    dialect: Dialect
    session: CallerSession
    calls: ModelCalls
    auxiliary: AuxiliaryModels
    options: AnswerOptions
    trace: Trace
    today: Sequence[str] = ()
    """The date and the time zone, if the prompt is to state them."""
    values_are_shareable: bool = True
    """False if a value in the prompt comes from rows that others of the scope might not see."""
    most_confidence: float = 1
    """That of the unverified SQL which a follow-up builds on."""
    notes: Sequence[str] = ()
    """Further lines for the prompt, which stand before the question."""
    access: dict[TableName, Access] = field(default_factory=dict)
    """The mapping that `retriever` reads. In a large schema, looks add to it."""
    may_look: bool = False
    slots: Sequence[str] = ()
    """The names in the question's braces, if it has arguments. Its SQL is then a template."""
    findings: list[str] = field(default_factory=list)
    """What the model's looks have shown, one text for each reply that asked for some."""
    samples: dict[Request, Draft | None] = field(default_factory=dict)
    raised_doubts: set[str] = field(default_factory=set)
    _trials: dict[str, Trial] = field(default_factory=dict)
    _doubts: dict[str, list[Doubt]] = field(default_factory=dict)

    @cached_property
    def checker(self) -> Checker:
        return Checker(
            question=f"{self.question} {self.context}".strip(),
            selection=self.selection,
            retriever=self.retriever,
            dialect=self.dialect,
            session=self.session,
        )

    @cached_property
    def budget(self) -> CallBudget:
        return CallBudget(self.options, self.trace)

    @cached_property
    def prompts(self) -> PromptBuilder:
        return PromptBuilder(
            question=self.question,
            context=self.context,
            selection=self.selection,
            prompt_knowledge=self.prompt_knowledge,
            dialect=self.dialect,
            today=self.today,
            notes=self.notes,
            is_for_small_model=self.calls.model.is_small,
            may_look=self.may_look,
            slots=self.slots,
        )

    @cached_property
    def looker(self) -> Looker:
        return Looker(self.checker, self.access)

    @cached_property
    def key(self) -> str:
        """A key for the question and all that is shown with it, stored values included.

        A pool may hand a connection to another tenant, whose values then give another key.
        """
        return self.session.scope.key(
            canonical(self.question),
            self.context,
            *self.slots,
            self.selection.text,
            repr(self.selection.values),
            self.prompt_knowledge.knowledge.revision,
        )

    @cached_property
    def undefined_words(self) -> str:
        """The question's words that no term or metric defines, which the database might lack."""
        defined = {word for entry in self.prompt_knowledge.shown for t in entry.terms for word in t}
        return " ".join(word for word in split_words(self.question) if stem(word) not in defined)

    def note(self, step: str) -> None:
        self.trace.steps.append(" ".join(step.split()))

    async def ask(self, request: Request, calls: ModelCalls | None = None) -> Reply:
        async with self.budget.call(request.text):
            self.trace.prompts.append(request.text)
            with self.trace.stage("generate"):
                scope, report = self.session.scope, self.trace.report
                replying = (calls or self.calls).complete(scope, request, report)
                reply = await self.trace.paid(replying, estimate_tokens(request.text))
        self.trace.has_probabilities |= bool(reply.token_probabilities)
        return reply

    async def consult(self, prompt: str, /, **fields: str) -> str:
        """Returns the model's reply to the prompt file of this name."""
        return await self.words(self.prompts.request(prompt, **fields))

    async def words(self, request: Request, auxiliary_model: ModelCalls | None = None) -> str:
        """Returns a model's reply as text.

        An auxiliary model may have been trained on names that this caller must not learn of. If it
        uses one, the main model is asked instead.
        """
        text = without_reasoning((await self.ask(request, auxiliary_model)).text).strip()
        hidden = self._hidden_names()
        if auxiliary_model and any(
            has_name(text, n) and not has_name(request.text, n) for n in hidden
        ):
            return await self.words(request)
        return text

    async def write(self, request: Request) -> Draft:
        """Asks for SQL, and lets the model look at the data first if it may and wants to."""
        reply = await self.ask(self._with_findings(request))
        while self.has_looks_left and (looks := looks_in(reply.text)):
            await self.look(looks)
            reply = await self.ask(self._with_findings(request))
        return await self.draft(reply.text, reply.token_probabilities)

    @property
    def has_looks_left(self) -> bool:
        return self.may_look and len(self.findings) < MOST_ROUNDS_OF_LOOKS

    async def look(self, looks: Sequence[Look]) -> None:
        """Adds the findings to every later request for SQL."""
        self.trace.report("looking at the data")
        tokens = self.options.schema_tokens or self.calls.model.schema_tokens
        room, texts = int(SHARE_FOR_LOOKS * tokens) // len(looks), []
        with self.trace.stage("look"):
            for look in looks:
                self.note(f"looked: {look}")
                finding = await self.looker.finding(look, room)
                texts.append(fill("looked", look=str(look), finding=finding))
        self.findings.append("\n\n".join(texts))

    def _with_findings(self, request: Request) -> Request:
        ending = [fill("no_more_looks")] if self.findings and not self.has_looks_left else []
        return replace(request, prompt="\n\n".join([request.prompt, *self.findings, *ending]))

    async def draft(self, reply: str, token_probabilities: Sequence[float] = ()) -> Draft:
        """Takes the SQL out of a reply, and has it guarded, planned and if need be fixed."""
        raise_if_declined(reply)
        reading, written = split_remark(reply, "Reading")
        others, written = split_remark(written, "Others")
        likelihood = confidence.of_reply(token_probabilities)
        self.trace.report("checking the SQL")
        try:
            shown = () if self.slots else self.prompt_knowledge.examples
            if pick := picked_template(written, shown, self.dialect):
                checked = await self.session.check(pick[1], None)
                checked, width = await with_unique_columns(checked, self.session, self.dialect)
                return Draft(pick[1], checked, width, likelihood, reading, basis=pick[0])
            if (sql := await asyncio.to_thread(extract_sql, written, self._parses)) is None:
                raise QueryError("the reply held no SQL")
            self.trace.last_sql = written = sql
            draft = await self._checked(sql, likelihood, reading)
            draft = replace(draft, other_readings=others if reading else "")
            return await self._with_stored_values(draft) if self.calls.model.is_small else draft
        except Nl2sqlError as error:
            if not is_mistake(error):
                raise
            raise RejectedSql(written, error) from error

    async def doubts(self, draft: Draft) -> list[Doubt]:
        if draft.sql not in self._doubts:
            with self.trace.stage("doubt"):
                self._doubts[draft.sql] = await self._find_doubts(draft)
        return self._doubts[draft.sql]

    async def trial(self, draft: Draft) -> Trial:
        if draft.template:  # A run with sample values would show nothing.
            return Trial()
        if draft.checked.sql not in self._trials:
            with self.trace.stage("try"):
                self._trials[draft.checked.sql] = await self.checker.trial(
                    draft.checked, draft.width
                )
        return self._trials[draft.checked.sql]

    async def evades_blank(self, draft: Draft, other: Draft) -> bool:
        """True if the other draft finds rows only because it drops a value of the question."""
        own, its = (filter_values(each.sql, self.dialect.sqlglot) for each in (draft, other))
        respelled = {kind for kind, value in its - own if not value[:1].isdigit()}
        is_looser = any(
            value in fold(self.question) and kind not in respelled for kind, value in own - its
        )
        return is_looser and (await self.trial(draft)).is_blank

    def has_failed(self, draft: Draft) -> bool:
        return bool(self._trials.get(draft.checked.sql, Trial()).failure)

    def _hidden_names(self) -> Iterator[str]:
        """Yields the names of the tables and columns that the caller may not see."""
        for name, table in self.retriever.catalog.tables.items():
            if access := self.retriever.access.get(name):
                yield from (c.name for c in table.columns if not access.allows(c.name))
            else:
                yield name.name

    def _parses(self, sql: str) -> bool:
        return self.dialect.parses(
            Marked.of(self.question, sql, self.dialect).sql if self.slots else sql
        )

    async def _checked_template(self, sql: str, likelihood: float, reading: str) -> Draft:
        session, checker = self.session, self.checker
        marked = Marked.of(self.question, session.normalise(sql), self.dialect)
        checked = await marked.checked(session, self.retriever.access)
        checked, filters, warnings = await checker.with_default_filters(
            marked.sql, checked, self.prompt_knowledge.knowledge, plan=False
        )
        context = checker.context(checker.tables_named_in(checked.sql))
        template, checked = await marked.template(checked, context, session, self.dialect)
        draft = Draft(sql, checked, 0, likelihood, reading, tuple(warnings), tuple(filters))
        return replace(draft, template=template)

    async def _checked(self, sql: str, likelihood: float, reading: str) -> Draft:
        if self.slots:
            with self.trace.stage("check"):
                return await self._checked_template(sql, likelihood, reading)
        with self.trace.stage("check"):
            fixed, checked = await self.checker.check_or_fix(sql)
            checked, filters, warnings = await self.checker.with_default_filters(
                fixed.sql, checked, self.prompt_knowledge.knowledge
            )
            checked, width = await with_unique_columns(checked, self.session, self.dialect)
        if fixed.steps:
            self.note(f"repaired by rule: {', '.join(fixed.steps)}")
        return Draft(
            fixed.sql, checked, width, likelihood, reading, tuple(warnings), tuple(filters)
        )

    async def _find_doubts(self, draft: Draft) -> list[Doubt]:
        sql, indexed = self.session.normalise(draft.sql), set(self.retriever.names)
        read = [self.retriever.as_seen(name) for name in draft.checked.tables if name in indexed]
        probes = Probes(self.checker.probe, self.checker.live_values.column)

        async def is_blank() -> bool:
            return (await self.trial(draft)).is_blank

        doubts = await find_doubts(sql, self.checker.context(read), probes, is_blank)
        doubts += stale_reads([table.name for table in read], self.retriever, self.checker.question)
        doubts += (
            []
            if draft.basis
            else await asyncio.to_thread(
                departures,
                sql,
                draft.checked.sql,
                self.checker.context(read),
                knowledge=self.prompt_knowledge.knowledge,
                metrics=self.prompt_knowledge.metrics,
                observations=self.observations,
                visibility=self.retriever.visibility,
            )
        )
        if may_have_dates(sql) and (today := self.today or await checked_today(self.session)):
            definitions = (entry.sql + entry.description for entry in self.prompt_knowledge.all)
            comments = [table.comment for table in read]
            comments += [column.comment for table in read for column in table.columns]
            facts = (fact for table in read for fact in self.retriever.facts(table.name))
            comments += [fact.text for fact in facts if not fact.rows_of]
            values = (found.value for found in self.selection.values)
            given = " ".join([*definitions, *comments, *values])
            day = date.fromisoformat(today[0])
            if doubt := frozen_date(sql, self.dialect.sqlglot, self.checker.question, day, given):
                doubts.append(doubt)
        return doubts

    async def _with_stored_values(self, draft: Draft) -> Draft:
        """Respells a small model's values that match no row, where one stored value reads alike."""
        edits, notices = [], []
        for doubt in await self.doubts(draft):
            if swap := doubt.replacement:
                edits.append((swap.start, swap.end, self.dialect.literal(swap.value)))
                text = f"{doubt.text}, which was used instead"
                lasting = f"{doubt.lasting_text}, so a stored spelling was used"
                notices.append(Doubt(text, is_grave=False, lasting_text=lasting))
        if not edits:
            return draft
        self.note("wrote a value as it is stored")
        sql = splice(self.session.normalise(draft.sql), edits)
        respelled = await self._checked(sql, draft.confidence, draft.reading)
        return replace(respelled, doubts=(*respelled.doubts, *notices))
