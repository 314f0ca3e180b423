"""Puts the model's SQL through the guard and the planner, and fixes it if they reject it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, QueryError
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.schema import Table
from nl2sql_catalog.words import has_name
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.dialect import TRIAL_CHARACTERS, CallerSession, CheckedQuery, Dialect
from nl2sql_engine.databases.live_values import LiveValues
from nl2sql_engine.databases.refusals import FunctionNotAllowed
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.databases.trial import Trial
from nl2sql_engine.doubts.doubt import Doubt
from nl2sql_engine.generation.abstention import suggest_column
from nl2sql_engine.generation.draft import is_mistake
from nl2sql_engine.knowledge.default_filters import with_default_filters
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.repair.passes import Fixed, fixes


@dataclass(frozen=True, kw_only=True)
class Checker:
    """The checks and short runs of SQL for one question, on its caller's connection."""

    question: str
    selection: Selection
    retriever: Retriever
    dialect: Dialect
    session: CallerSession

    async def check_or_fix(self, sql: str) -> tuple[Fixed, CheckedQuery]:
        """Returns the SQL that passed, which is the given one if that did, or raises its error."""
        outcome = await self._outcome(sql)
        if isinstance(outcome, CheckedQuery):
            return Fixed(sql, ()), outcome
        # Not after a refusal of privileges, since a withheld column must not be swapped.
        if isinstance(outcome, QueryError | FunctionNotAllowed):
            text = self.session.normalise(sql) if self.dialect.parses(sql) else sql
            shown = [self.retriever.as_seen(table.name) for table in self.selection.tables]
            context = self.context([*self.tables_named_in(sql), *shown])
            for fixed in await asyncio.to_thread(fixes, text, context):
                if isinstance(checked := await self._outcome(fixed.sql), CheckedQuery):
                    return fixed, checked
        raise outcome

    async def with_default_filters(
        self, sql: str, checked: CheckedQuery, knowledge: Knowledge, *, plan: bool = True
    ) -> tuple[CheckedQuery, list[str], list[Doubt]]:
        """Returns the filtered query, the filters' labels, and a warning of each one left out."""
        if not any(entry.filters for entry in knowledge.entries):
            return checked, [], []
        visibility, indexed = self.retriever.visibility, set(self.retriever.names)
        # MySQL reads a table where the guard saw a CTE, if their names differ in letter case.
        named = (table.name for table in self.tables_named_in(sql))
        tables = list(dict.fromkeys([*checked.tables, *named]))
        entries = (e for table in tables for e in knowledge.by_table.get(table, ()))
        if not (rules := {e.tables[0]: e for e in entries if e.filters}):
            return checked, [], []
        usable = {
            table: entry.filters
            for table, entry in rules.items()
            if table in indexed and all(map(visibility.may_read, entry.names))
        }
        context = self.context([self.retriever.as_seen(t) for t in tables if t in indexed])
        filtered = with_default_filters(self.session.normalise(sql), usable, context)
        try:
            if filtered and filtered.added:
                checked = await self.session.check(filtered.sql, self.retriever.access, plan=plan)
        except QueryError as error:  # The model's own SQL has passed, so the fault is ours.
            if not is_mistake(error):
                raise
            filtered = None
        warnings = [
            Doubt(f"the default filter of {table.name} could not be added", is_grave=False)
            for table in rules
            if table in checked.tables and (filtered is None or table not in usable)
        ]
        if not (filtered and filtered.added):
            return checked, [], warnings
        labels = [
            f"default filter of {table.name} ({' AND '.join(conditions)})"
            for table, conditions in filtered.added.items()
        ]
        return checked, labels, warnings

    def context(self, tables: Sequence[Table]) -> QueryContext:
        return QueryContext(
            dialect=self.dialect.sqlglot,
            tables={table.name: table for table in tables}.values(),
            spell=self.dialect.name,
            values=self.selection.values,
            question=self.question,
            off_path=[t.name for t in tables if not self.retriever.access[t.name].on_path],
        )

    def tables_named_in(self, text: str) -> list[Table]:
        """Returns the visible tables whose names stand in the text, in any letter case."""
        return [self.retriever.as_seen(t) for t in self.retriever.names if has_name(text, t.name)]

    @property
    def live_values(self) -> LiveValues:
        return LiveValues(self.probe, self.dialect.sqlglot)

    async def trial(
        self, checked: CheckedQuery, width: int, characters: int = TRIAL_CHARACTERS
    ) -> Trial:
        """Runs a trial, unless it would read rows that others who share the pin might not see."""
        protected = list(filter(self.retriever.visibility.is_protected, checked.tables))
        if not self.retriever.show_values or await self.session.has_uncommitted_changes():
            return Trial()
        if protected and not await self.session.rows_follow_scope(protected):
            return Trial()
        try:
            return Trial(await self.session.trial(checked.sql, width, characters))
        except Nl2sqlError as error:
            return Trial.ended_by(error.sqlstate)

    async def probe(self, sql: str, characters: int = TRIAL_CHARACTERS) -> Rows | None:
        """Guards and tries a query of our own that looks for evidence, as if it were an answer."""
        try:
            # To plan a one-row subquery MySQL computes it, and with no time limit.
            checked = await self.session.check(sql, self.retriever.access, plan=False)
            width = len(await self.session.column_names(checked.sql))
        except Nl2sqlError:
            return None
        return (await self.trial(checked, width, characters)).rows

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
