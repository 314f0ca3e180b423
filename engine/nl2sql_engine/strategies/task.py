"""One question on its way to SQL: the steps that every strategy is built from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, QueryError
from nl2sql_catalog.retrieval import Retriever, Selection
from nl2sql_catalog.schema import Table
from nl2sql_catalog.words import fold, split_words, stem
from nl2sql_engine import confidence
from nl2sql_engine.columns import with_unique_columns
from nl2sql_engine.dates import refuse_frozen_dates
from nl2sql_engine.dialect import Checked, Dialect, Session
from nl2sql_engine.extract import extract_sql, split_remark
from nl2sql_engine.knowledge.lessons import Lessons
from nl2sql_engine.model.base import Reply, Request
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.options import AnswerOptions
from nl2sql_engine.prompt import Brief
from nl2sql_engine.repair.literals import filter_values
from nl2sql_engine.repair.passes import repair
from nl2sql_engine.repair.scope import Known
from nl2sql_engine.strategies.abstention import raise_if_missing, suggest_column
from nl2sql_engine.strategies.aides import Aides
from nl2sql_engine.strategies.budget import Budget
from nl2sql_engine.strategies.draft import Draft, Rejected, is_mistake
from nl2sql_engine.strategies.trial import Trial
from nl2sql_engine.trace import Trace


@dataclass(frozen=True)
class Task:
    question: str
    context: str
    selection: Selection
    lessons: Lessons
    retriever: Retriever
    dialect: Dialect
    session: Session
    calls: ModelCalls
    aides: Aides
    options: AnswerOptions
    trace: Trace
    today: Sequence[str] = ()
    _trials: dict[str, Trial] = field(default_factory=dict)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.options, self.trace)

    @cached_property
    def brief(self) -> Brief:
        is_small = self.calls.model.is_small
        given = self.question, self.context, self.selection, self.lessons
        return Brief(*given, self.dialect, self.today, is_small)

    @cached_property
    def undefined_words(self) -> str:
        """Those of the question that the database might lack."""
        defined = {word for metric in self.lessons.metrics for t in metric.terms for word in t}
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
        """The model's words in reply to that prompt file."""
        return await self.words(self.brief.request(prompt, **fields))

    async def words(self, request: Request, aide: ModelCalls | None = None) -> str:
        """An aide may have been trained on names that this caller must not learn of."""
        text = (await self.ask(request, aide)).text.rpartition("</think>")[2].strip()
        hidden = self._hidden_names()
        if aide and any(_names(text, n) and not _names(request.prompt, n) for n in hidden):
            return await self.words(request)
        return text

    async def write(self, request: Request) -> Draft:
        reply = await self.ask(request)
        return await self.draft(reply.text, reply.chances)

    async def draft(self, reply: str, chances: Sequence[float] = ()) -> Draft:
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
            raise Rejected(written, error) from error
        if repairs:
            self.note(f"repaired by rule: {', '.join(repairs)}")
        return Draft(sql, checked, width, confidence.of_reply(chances), reading)

    async def trial(self, draft: Draft) -> Trial:
        if draft.checked.sql not in self._trials:
            with self.trace.stage("try"):
                self._trials[draft.checked.sql] = await self._try(draft)
        return self._trials[draft.checked.sql]

    async def evades_blank(self, draft: Draft, other: Draft) -> bool:
        """Whether the other only finds rows because it leaves out a value of the question."""
        own, its = (filter_values(each.sql, self.dialect.sqlglot) for each in (draft, other))
        respelled = {kind for kind, value in its - own if not value[:1].isdigit()}
        is_looser = any(
            value in fold(self.question) and kind not in respelled for kind, value in own - its
        )
        return is_looser and (await self.trial(draft)).is_blank

    def has_failed(self, draft: Draft) -> bool:
        return bool(self._trials.get(draft.checked.sql, Trial()).failure)

    def tables_named_in(self, text: str) -> list[Table]:
        """Among the visible ones, in any letter case."""
        return [self.retriever.as_seen(t) for t in self.retriever.names if _names(text, t.name)]

    def _hidden_names(self) -> Iterator[str]:
        """Of tables, and of the withheld columns of visible ones."""
        for name, table in self.retriever.catalog.tables.items():
            if access := self.retriever.access.get(name):
                yield from (c.name for c in table.columns if not access.allows(c.name))
            else:
                yield name.name

    async def _try(self, draft: Draft) -> Trial:
        """Not on rows that another caller of the scope might not see: they would shape its pin."""
        protected = list(filter(self.retriever.is_protected, draft.checked.tables))
        if not self.retriever.show_values or await self.session.has_uncommitted_changes():
            return Trial()
        if protected and not await self.session.rows_follow_scope(protected):
            return Trial()
        try:
            return Trial(await self.session.trial(draft.checked.sql, draft.width))
        except Nl2sqlError as error:
            return Trial.ended_by(error.sqlstate)

    async def _repaired(self, sql: str) -> tuple[str, Checked, Sequence[str]]:
        checked = await self._outcome(sql)
        is_valid = isinstance(checked, Checked)
        if is_valid or (isinstance(checked, Nl2sqlError) and _may_repair(checked)):
            tables = {t.name: t for t in self.tables_named_in(sql)}
            tables |= {t.name: self.retriever.as_seen(t.name) for t in self.selection.tables}
            dialect, values = self.dialect, self.selection.values
            asked, is_small = f"{self.question} {self.context}".strip(), self.calls.model.is_small
            known = Known(
                dialect.sqlglot, tables.values(), dialect.name, values, is_valid, asked, is_small
            )
            text = self.session.tidy(sql) if self.dialect.parses(sql) else sql
            repaired = repair(text, known)
            if repaired.steps and isinstance(better := await self._outcome(repaired.sql), Checked):
                return repaired.sql, better, repaired.steps
        if isinstance(checked, Nl2sqlError):
            raise checked
        return sql, checked, ()

    async def _outcome(self, sql: str) -> Checked | Nl2sqlError:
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
    """A column that is withheld must not be swapped for another. A foreign function may be."""
    return isinstance(error, QueryError) or error.message.startswith("the function ")
