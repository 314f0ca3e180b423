"""Finds a question's SQL in four steps: recall, retrieve, generate and pin."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nl2sql_catalog.errors import EndpointDown, Unanswerable
from nl2sql_catalog.schema import TableName, digest
from nl2sql_engine.databases.dialect import CallerSession
from nl2sql_engine.finding.preparation import Preparation
from nl2sql_engine.generation.draft import Draft
from nl2sql_engine.generation.prompt_knowledge import may_see
from nl2sql_engine.generation.task import Task
from nl2sql_engine.generation.write_sql import write_sql
from nl2sql_engine.limits.rate import RateLimit
from nl2sql_engine.limits.tokens import TokenLimit
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.memory.first_runs import FirstRuns
from nl2sql_engine.memory.history import AskedQuestion
from nl2sql_engine.memory.pins import FOLLOWED, Basis, Pin, Stored
from nl2sql_engine.memory.recall import FoundSql, Recall, StalePin
from nl2sql_engine.memory.reports import Reports
from nl2sql_engine.model.base import PromptTooLong
from nl2sql_engine.prompts.templates import fill
from nl2sql_engine.trace import Trace


@dataclass(frozen=True, kw_only=True)
class Finder:
    """The part of the engine that takes a question to its SQL."""

    recall: Recall
    preparation: Preparation
    first_runs: FirstRuns
    connection_pins: ConnectionMemory[Pin]
    rate: RateLimit
    tokens: TokenLimit
    fallback: Preparation | None
    """The same as `preparation`, for the model that answers while the first one is down."""

    async def find(
        self, asked: AskedQuestion, stored: Stored, session: CallerSession, trace: Trace
    ) -> FoundSql:
        """Returns the SQL, with any values in their places. `stored` are the question's pins."""
        found = await self._four_steps(asked, stored, session, trace)
        if found.pin.basis and found.pin.basis.values is not None:
            if not (picked := await self.recall.picked(found.pin, session, trace)):
                raise Unanswerable("the template for this question has changed", hint="Ask again.")
            return replace(picked, new_doubts=found.new_doubts)
        if asked.values and found.values is None and not asked.wants_only_columns:
            filled = await self.recall.filled(found.pin, asked.values, session, trace)
            return replace(filled, new_doubts=found.new_doubts)
        return found

    async def _four_steps(
        self, asked: AskedQuestion, stored: Stored, session: CallerSession, trace: Trace
    ) -> FoundSql:
        # 1. Recall a verified answer, the question's own pin, or else that of a paraphrase.
        stale, caller = None, trace.caller
        try:
            found = await self.recall.recall(asked, stored, session, trace)
            if found and await self._has_its_basis(found.pin, asked, session, trace):
                return found
        except StalePin as error:
            stale = error
            trace.steps.append("the pinned SQL no longer fits the schema")
        self.rate.count(caller.login)
        may_borrow = self.recall.cache.paraphrases and not stale
        if may_borrow and (found := await self.recall.paraphrased(asked, session, trace)):
            return await self._pin_for_scope(found, None, session, trace)

        # What broke the old pin may yet be rolled back, so then its successor is not shared.
        may_share = not (stale and await session.has_uncommitted_changes())
        context, basis, most_confidence = "", None, 1.0
        opening = asked.question.rpartition("; then ")[0]
        if opening and not asked.before and await self.recall.answering(opening, session):
            asked.follow(opening)
        if asked.before and (earlier := await self._followed_answer(asked, session, trace)):
            sql = _as_followed(earlier, asked.before)
            context = fill("follow_up", sql=sql, addition=asked.addition)
            basis = Basis(asked.before.question, digest(sql))
            if not earlier.pin.is_verified:
                most_confidence = earlier.pin.confidence or 1.0
            may_share = may_share and bool((earlier.picked_by or earlier.pin).id)
            if earlier.values and not asked.before.values:  # Its words were looked up in rows.
                may_share = may_share and await _has_same_rows_for_all(
                    earlier.checked.tables, session
                )

        for preparation, schema_tokens in self._attempts(trace):
            # 2. Retrieve the tables, values, definitions and examples that the model is shown.
            task = await preparation.retrieve(
                asked.question, context, session, schema_tokens, trace
            )
            task = await preparation.with_live_values(task)
            task = await self._with_last_attempt(
                replace(task, slots=list(asked.values or ()), most_confidence=most_confidence)
            )
            is_shared = may_share and task.values_are_shareable
            if not is_shared and (pin := self.connection_pins.find(caller.connection, task.key)):
                return await self.recall.use(pin, session, trace)

            # 3. Generate SQL. Go round again if the prompt is too long, or the model is down.
            await self.tokens.require_room(caller.login)
            trace.model = task.calls.name
            try:
                draft = await write_sql(task)
                break
            except PromptTooLong:
                pass
            except EndpointDown:
                if preparation is self.fallback or self.in_charge is preparation:
                    raise

        # 4. Pin it, so that the same question gives the same SQL from now on.
        doubts = [doubt.text for doubt in draft.doubts]
        found = FoundSql(draft.checked, self._new_pin(task, draft, basis), doubts)
        if task.has_failed(draft):  # The caller runs it, and gets the server's own error.
            trace.failed_trial = True
            trace.steps.append("not pinned, since it failed its trial")
        elif any(doubt.outdates for doubt in draft.doubts):
            trace.steps.append("not pinned, since its dates may go out of date")
        elif is_shared:
            found = await self._flagged_if_outdated(found, task)
            return await self._pin_for_scope(found, stale, session, trace)
        else:
            self.connection_pins.keep(caller.connection, task.key, found.pin)
            trace.steps.append("pinned for this connection only")
        return found

    @property
    def in_charge(self) -> Preparation:
        """The preparation for the model that is to answer now."""
        is_down = self.preparation.calls.has_just_failed
        return self.fallback if self.fallback and is_down else self.preparation

    def _attempts(self, trace: Trace) -> Iterator[tuple[Preparation, int]]:
        """Yields the model and the schema's budget for each try. It raises once none is left."""
        budgets = self.preparation.schema_budgets(trace)
        while self.in_charge is self.preparation:
            yield self.preparation, next(budgets)
        assert self.fallback
        trace.steps.append("the model is down, so the fallback answers")
        for schema_tokens in self.fallback.schema_budgets(trace):
            yield self.fallback, schema_tokens

    async def _has_its_basis(
        self, pin: Pin, asked: AskedQuestion, session: CallerSession, trace: Trace
    ) -> bool:
        """Retires the model's follow-up if the question before it has other SQL by now."""
        if pin.is_verified or not pin.basis:
            return True
        asked.follow(pin.basis.question)
        earlier = await self._followed_answer(asked, session, trace)
        assert earlier
        assert asked.before
        if digest(_as_followed(earlier, asked.before)) == pin.basis.sql:
            asked.rests_on_new_sql = False
            return True
        trace.steps.append("the question before has other SQL by now")
        await self.recall.pins.retire(pin, FOLLOWED)
        return False

    async def _followed_answer(
        self, asked: AskedQuestion, session: CallerSession, trace: Trace
    ) -> FoundSql | None:
        """Finds the SQL of the question that a follow-up changes, as its caller may see it now."""
        before = asked.before
        if not (before and (before.sql or before.is_named)):
            return None
        stored = await self.recall.pins.find(session.scope, before.question)
        # Only the template is needed of it, and its values may not have come yet.
        found = await self.find(replace(before, wants_only_columns=True), stored, session, trace)
        asked.rests_on_new_sql = bool(trace.calls)
        return found

    def _new_pin(self, task: Task, draft: Draft, basis: Basis | None) -> Pin:
        template = draft.template
        definitions = task.prompt_knowledge.definitions(draft.checked, task.dialect)
        return Pin(
            question=task.question,
            sql=template.sql if template else draft.checked.sql,
            tables=draft.checked.tables,
            confidence=draft.confidence,
            reading=f"{draft.reading}\n{draft.other_readings}".strip(),
            definitions=definitions | dict.fromkeys(draft.default_filters, True),
            doubts=[doubt.lasting_text or doubt.text for doubt in draft.doubts],
            # A template's run can fail for a caller's value, which says nothing against it.
            failed_runs=None if template else 0,
            parameters=template.parameters if template else (),
            model=task.calls.name,
            basis=draft.basis or basis,
        )

    async def _with_last_attempt(self, task: Task) -> Task:
        """Tells the model of SQL that failed or was rejected, which it would write again."""
        scope, question = task.session.scope, task.question
        if failed := await self.first_runs.last_failure(scope, question):
            pin, note = failed[0], fill("failed_run", sql=failed[0].sql, failure=failed[1])
        elif rejected := await Reports(self.recall.pins).last_rejected(scope, question):
            pin, reason = rejected
            if not await _has_same_rows_for_all(list(await task.session.access()), task.session):
                reason = ""  # It could tell of rows of any table, which only its author may see.
            said = reason and f", and said {json.dumps(reason, ensure_ascii=False)}"
            note = fill("rejected", sql=pin.sql, reason=said)
        else:
            return task
        if await may_see(pin, task.retriever.access, task.session, task.dialect):
            return replace(task, notes=[*task.notes, note])
        return task

    async def _flagged_if_outdated(self, found: FoundSql, task: Task) -> FoundSql:
        current = await self.preparation.knowledge_store.current(task.session.scope.database)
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
        pin = await self.recall.pins.pin(session.scope, new, replaced)
        if pin.sql == found.pin.sql:
            return replace(found, pin=pin)
        return await self.recall.use(pin, session, trace)


def _as_followed(earlier: FoundSql, before: AskedQuestion) -> str:
    return earlier.pin.sql if before.values else earlier.checked.sql


async def _has_same_rows_for_all(tables: Sequence[TableName], session: CallerSession) -> bool:
    """True if all the callers of this scope surely see the same rows of these tables."""
    access = await session.access({table.name for table in tables}) if tables else {}
    protected = [table for table in tables if table in access and access[table].protected]
    return not protected or await session.rows_follow_scope(protected)
