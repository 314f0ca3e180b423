"""One question on its way to SQL: the steps that every strategy is built from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, QueryError
from nl2sql_catalog.retrieval.retriever import Retriever, Selection
from nl2sql_catalog.schema import Table
from nl2sql_catalog.words import fold, split_words, stem
from nl2sql_engine.databases.column_names import with_unique_columns
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.databases.refusals import FunctionNotAllowed
from nl2sql_engine.english.dates import refuse_frozen_dates
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.abstention import raise_if_missing, suggest_column
from nl2sql_engine.generation.auxiliary import AuxiliaryModels
from nl2sql_engine.generation.budget import CallBudget
from nl2sql_engine.generation.draft import Draft, RejectedSql, is_mistake
from nl2sql_engine.generation.extract import extract_sql, split_remark
from nl2sql_engine.generation.prompt_builder import PromptBuilder
from nl2sql_engine.generation.prompt_knowledge import PromptKnowledge
from nl2sql_engine.generation.trial import Trial
from nl2sql_engine.model.base import Reply, Request
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions
from nl2sql_engine.question import canonical
from nl2sql_engine.repair.literals import filter_values
from nl2sql_engine.repair.passes import repair
from nl2sql_engine.repair.select_scope import RepairContext
from nl2sql_engine.trace import Trace


@dataclass(frozen=True, kw_only=True)
class Task:
    """One question with all that was retrieved for it, and the steps that strategies are built
    from.
    """

    question: str
    context: str
    selection: Selection
    prompt_knowledge: PromptKnowledge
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
    _trials: dict[str, Trial] = field(default_factory=dict)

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
            is_for_small_model=self.calls.model.is_small,
        )

    @cached_property
    def key(self) -> str:
        """A key for the question and all that is shown with it, stored values included.

        A pool may hand a connection to another tenant, whose values then give another key.
        """
        return self.session.scope.key(
            canonical(self.question),
            self.context,
            self.selection.text,
            repr(self.selection.values),
            self.prompt_knowledge.knowledge.revision,
        )

    @cached_property
    def undefined_words(self) -> str:
        """The question's words that no metric defines, which the database might lack."""
        defined = {
            word for metric in self.prompt_knowledge.metrics for t in metric.terms for word in t
        }
        return " ".join(word for word in split_words(self.question) if stem(word) not in defined)

    def note(self, step: str) -> None:
        self.trace.steps.append(" ".join(step.split()))

    async def ask(self, request: Request, calls: ModelCalls | None = None) -> Reply:
        async with self.budget.call(request.prompt):
            with self.trace.stage("generate"):
                scope, report = self.session.scope, self.trace.report
                reply = await (calls or self.calls).complete(scope, request, report)
        self.trace.prompt_tokens += reply.prompt_tokens
        self.trace.reply_tokens += reply.reply_tokens
        return reply

    async def consult(self, prompt: str, /, **fields: str) -> str:
        """Returns the model's reply to the prompt file of this name."""
        return await self.words(self.prompts.request(prompt, **fields))

    async def words(self, request: Request, auxiliary_model: ModelCalls | None = None) -> str:
        """Returns a model's reply as text.

        An auxiliary model may have been trained on names that this caller must not learn of. If it
        uses one, the main model is asked instead.
        """
        text = (await self.ask(request, auxiliary_model)).text.rpartition("</think>")[2].strip()
        hidden = self._hidden_names()
        if auxiliary_model and any(
            _names(text, n) and not _names(request.prompt, n) for n in hidden
        ):
            return await self.words(request)
        return text

    async def write(self, request: Request) -> Draft:
        reply = await self.ask(request)
        return await self.draft(reply.text, reply.token_probabilities)

    async def draft(self, reply: str, token_probabilities: Sequence[float] = ()) -> Draft:
        """Repairs, guards and plans the SQL in a reply."""
        raise_if_missing(split_remark(reply, "Missing")[0])
        reading, written = split_remark(reply, "Reading")
        self.trace.report("checking the SQL")
        try:
            if (sql := extract_sql(written, self.dialect.parses)) is None:
                raise QueryError("the reply held no SQL")
            self.trace.last_sql = written = sql
            with self.trace.stage("check"):
                sql, checked, repairs = await self._repaired(sql)
                checked, width = await with_unique_columns(checked, self.session, self.dialect)
            refuse_frozen_dates(sql, f"{self.question} {self.context}", self.today)
        except Nl2sqlError as error:
            if not is_mistake(error):
                raise
            raise RejectedSql(written, error) from error
        if repairs:
            self.note(f"repaired by rule: {', '.join(repairs)}")
        return Draft(sql, checked, width, confidence.of_reply(token_probabilities), reading)

    async def trial(self, draft: Draft) -> Trial:
        if draft.checked.sql not in self._trials:
            with self.trace.stage("try"):
                self._trials[draft.checked.sql] = await self._try(draft)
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

    def tables_named_in(self, text: str) -> list[Table]:
        """Returns the visible tables whose names stand in the text, in any letter case."""
        return [self.retriever.as_seen(t) for t in self.retriever.names if _names(text, t.name)]

    def _hidden_names(self) -> Iterator[str]:
        """Yields the names of the tables and columns that the caller may not see."""
        for name, table in self.retriever.catalog.tables.items():
            if access := self.retriever.access.get(name):
                yield from (c.name for c in table.columns if not access.allows(c.name))
            else:
                yield name.name

    async def _try(self, draft: Draft) -> Trial:
        """Runs a trial, unless it would read rows that others who share the pin might not see."""
        protected = list(filter(self.retriever.is_protected, draft.checked.tables))
        if not self.retriever.show_values or await self.session.has_uncommitted_changes():
            return Trial()
        if protected and not await self.session.rows_follow_scope(protected):
            return Trial()
        try:
            return Trial(await self.session.trial(draft.checked.sql, draft.width))
        except Nl2sqlError as error:
            return Trial.ended_by(error.sqlstate)

    async def _repaired(self, sql: str) -> tuple[str, CheckedQuery, Sequence[str]]:
        checked = await self._outcome(sql)
        is_valid = isinstance(checked, CheckedQuery)
        if is_valid or (isinstance(checked, Nl2sqlError) and _may_repair(checked)):
            tables = {t.name: t for t in self.tables_named_in(sql)}
            tables |= {t.name: self.retriever.as_seen(t.name) for t in self.selection.tables}
            context = RepairContext(
                dialect=self.dialect.sqlglot,
                tables=tables.values(),
                spell=self.dialect.name,
                values=self.selection.values,
                is_valid=is_valid,
                question=f"{self.question} {self.context}".strip(),
                selects_too_much=self.calls.model.is_small,
            )
            text = self.session.normalise(sql) if self.dialect.parses(sql) else sql
            repaired = repair(text, context)
            if repaired.steps and isinstance(
                better := await self._outcome(repaired.sql), CheckedQuery
            ):
                return repaired.sql, better, repaired.steps
        if isinstance(checked, Nl2sqlError):
            raise checked
        return sql, checked, ()

    async def _outcome(self, sql: str) -> CheckedQuery | Nl2sqlError:
        try:
            return await self.session.check(sql, self.retriever.access)
        except NotPermitted as error:
            error.hint = error.hint or "Use only the listed columns, and name each instead of *."
            return error
        except Nl2sqlError as error:
            if not is_mistake(error):
                raise
            if error.sqlstate == "42703":
                error.hint = suggest_column(error.message, self.selection, self.dialect)
            return error


def _names(text: str, name: str) -> bool:
    text, name = text.lower(), name.lower()
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _may_repair(error: Nl2sqlError) -> bool:
    """False for a refusal of privileges, since a withheld column must not be swapped."""
    return isinstance(error, QueryError | FunctionNotAllowed)
