"""Serves `nl2sql_teach`, `nl2sql_forget` and `nl2sql_flag`, which change SQL only in one scope."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from nl2sql_catalog.errors import BadInput, NotPermitted, QueryError
from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.caller import Caller
from nl2sql_engine.databases.column_names import with_unique_columns
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect, checked_today
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.doubts.dates import frozen_date
from nl2sql_engine.english.dates import names_relative_period
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.limits.rate import RateLimit
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.memory.history import History
from nl2sql_engine.memory.pins import FORGOT, Pin, newer_correction
from nl2sql_engine.memory.recall import Recall, for_caller
from nl2sql_engine.memory.reports import Reports
from nl2sql_engine.parameters import Value
from nl2sql_engine.question import canonical, require_text
from nl2sql_engine.templates.binding import bind
from nl2sql_engine.templates.checking import Marked, Template
from nl2sql_engine.templates.placeholders import placeholders_in, slot_names

LONGEST_REASON = 500
_HAS_PLACEHOLDER = re.compile(r"[\s(=]:[^\W\d]").search


@dataclass(frozen=True)
class Teacher:
    """The part of the engine through which a caller stores or drops the SQL of a question."""

    recall: Recall
    indexer_for: Callable[[str], Indexer]
    knowledge_store: KnowledgeStore
    history: History
    rate: RateLimit
    connection_pins: ConnectionMemory[Pin]

    async def teach(
        self, text: str | None, sql: str | None, caller: Caller, seen: int | None = None
    ) -> str:
        """Pins SQL to a question. Either is taken from the connection's last answer if left out.

        `seen` is the pin that the caller saw. A verified answer that is newer is not overwritten.
        """
        session, whose = await self._open(caller), ""
        if text is None or sql is None:
            last = self.history.last(caller.connection, session.scope)
            if not (last and last.sql):
                raise BadInput(
                    "this connection's last question has no answer to teach",
                    hint="Ask first, or give the SQL: SELECT nl2sql_teach('question', 'SQL')",
                )
            if sql is None and not last.is_pinned:
                raise NotPermitted(
                    "the last answer is not pinned: it failed, or may quote rows that others with "
                    "this login cannot see",
                    hint="Give the SQL yourself, or see [tenancy] settings.",
                )
            whose = last.question if sql is None else ""
            text, sql = last.question if text is None else text, last.sql if sql is None else sql
        question = self.history.in_full(text, caller.connection, session.scope)
        access = await session.access()
        pin, checked = await self._checked(question, sql, access, session)
        if elsewhere := {table.name for table in checked.tables if table not in access}:
            access = {**access, **await session.access(elsewhere)}
        await _require_one_tenant([t for t in checked.tables if access[t].protected], session)
        pin = replace(await self._proven(pin, checked, session), author=caller.login)
        if seen is not None:
            stored = await for_caller(
                (await self.recall.pins.find(session.scope, question)).own, session
            )
            if any(other.is_verified and other.id > seen for other in stored):
                raise newer_correction()
        await self.recall.pins.replace(session.scope, pin, f"{caller.login} taught other SQL", seen)
        meant = (name for name in slot_names(question) if f":{name}" in sql or f"{{{name}}}" in sql)
        if not pin.parameters and (name := next(meant, None)):
            return f"taught, but not as a template, since :{name} must not be in quotes: {question}"
        is_renamed = whose and canonical(whose) != canonical(question)
        return f"taught: {question}" + (f" (with the SQL of: {whose})" if is_renamed else "")

    async def example(self, question: str, sql: str, caller: Caller) -> Pin:
        """Checks and runs SQL as `teach` does, but leaves storing its pin to an admin."""
        session = await self._open(caller)
        pin, checked = await self._checked(question, sql, await session.access(), session)
        return await self._proven(pin, checked, session)

    async def runnable(
        self, question: str, sql: str, arguments: Sequence[Value], caller: Caller
    ) -> str:
        """Returns SQL that is being edited, with values for any placeholders, for a preview."""
        session = await self._open(caller)
        pin, checked = await self._checked(question, sql, await session.access(), session)
        if pin.parameters and len(arguments) == len(names := slot_names(question)):
            values = dict(zip(names, arguments, strict=True))
            return bind(pin.sql, pin.parameters, values, self.recall.dialect)
        return checked.sql

    async def _checked(
        self, question: str, sql: str, access: Mapping[TableName, Access], session: CallerSession
    ) -> tuple[Pin, CheckedQuery]:
        dialect = self.recall.dialect
        context = QueryContext(dialect.sqlglot, (), dialect.name)
        if placeholders_in(sql, question, dialect.sqlglot):
            catalog = await self.indexer_for(session.scope.database).current()
            context = replace(context, tables=catalog.tables.values())
        return await check_example(question, sql, access, session, dialect, context)

    async def _proven(self, pin: Pin, checked: CheckedQuery, session: CallerSession) -> Pin:
        await session.run_whole(checked.sql, len(await session.column_names(checked.sql)))
        knowledge = await self.knowledge_store.current(session.scope.database)
        # It is right even where it departs from a definition. What it uses, its teacher may see.
        found = knowledge.for_example(pin.question, checked, self.recall.dialect)
        definitions = {label: True for label, is_used in found.items() if is_used}
        return replace(pin, definitions=definitions)

    async def flag(self, text: str, reason: str, caller: Caller) -> str:
        """Reports the answer that a question gets. Any role may, since it changes no SQL."""
        self.rate.count(caller.login)
        require_text(reason := " ".join(reason.split()), "reason")
        if not 0 < len(reason) <= LONGEST_REASON:
            raise BadInput(
                f"a flag needs a reason, of at most {LONGEST_REASON} characters",
                hint="Write SELECT nl2sql_flag('question', 'what is wrong').",
            )
        session = await self.recall.dialect.open(caller)
        question = self.history.in_full(text, caller.connection, session.scope)
        pin = await self.recall.answering(question, session)
        last = self.history.last(caller.connection, session.scope)
        if not pin and last and last.sql and canonical(last.question) == canonical(question):
            pin = Pin(question, last.sql, ())
        if not pin:
            raise BadInput("no answer is stored for this question", hint="Use its exact words.")
        self._forget_for_connection(question, caller)
        await Reports(self.recall.pins).add(session.scope, pin, reason)
        outcome = "it stays in use, with a warning" if pin.is_verified else "ask again for new SQL"
        return f"flagged for the admins; {outcome}: {question}"

    async def forget(self, text: str, caller: Caller) -> str:
        session, pins = await self._open(caller), self.recall.pins
        question = self.history.in_full(text, caller.connection, session.scope)
        was_pinned = await pins.forget(session.scope, question, caller.login + FORGOT)
        was_pinned |= self._forget_for_connection(question, caller)
        left = await self.recall.answering(question, session)
        if left and left.published_to:
            return f"the published answer stays, as only an admin can forget that: {question}"
        if left:
            return f"it is still answered by what was taught as: {left.question}"
        return f"{'forgotten' if was_pinned else 'nothing was stored for'}: {question}"

    def _forget_for_connection(self, question: str, caller: Caller) -> bool:
        return self.connection_pins.forget(
            caller.connection, lambda pin: canonical(pin.question) == canonical(question)
        )

    async def _open(self, caller: Caller) -> CallerSession:
        self.rate.count(caller.login)
        session = await self.recall.dialect.open(caller)
        if await self.recall.is_verified_only(session):
            raise NotPermitted(
                "a role that gets only verified answers cannot change them",
                hint="Teach it as another login, and have an admin publish it to this role.",
            )
        return session


async def check_example(
    question: str,
    sql: str,
    access: Mapping[TableName, Access],
    session: CallerSession,
    dialect: Dialect,
    context: QueryContext | None = None,
) -> tuple[Pin, CheckedQuery]:
    """Checks SQL that a person wrote as the model's is checked, but never repairs it.

    For a template, `context` has the columns' types, and the checked query has sample values.
    """
    require_text(sql, "SQL")
    if context and placeholders_in(sql, question, dialect.sqlglot):
        marked = Marked.of(question, session.normalise(sql), dialect)
        checked = await marked.checked(session, access)
        own = replace(context, tables=[t for t in context.tables if t.name in checked.tables])
        template, checked = await marked.template(checked, own, session, dialect)
    else:
        try:
            checked = await session.check(sql, access)
        except QueryError as error:
            if slot_names(question) or _HAS_PLACEHOLDER(sql):
                error.hint += " In a template, each {name} of the question is :name in the SQL."
            raise
        checked, _ = await with_unique_columns(checked, session, dialect)
        template = Template(checked.sql, ())
    if names_relative_period(question) and (today := await checked_today(session)):
        day = date.fromisoformat(today[0])
        if doubt := frozen_date(template.sql, dialect.sqlglot, question, day):
            raise QueryError(doubt.text, hint=doubt.advice)
    pin = Pin(question, template.sql, checked.tables, "taught", parameters=template.parameters)
    return pin, checked


async def _require_one_tenant(protected: Sequence[TableName], session: CallerSession) -> None:
    """Refuses if the SQL may hold values that others of the scope, who get it, may not see."""
    if protected and not await session.rows_follow_scope(protected):
        raise NotPermitted(
            f"others with this login may see other rows of {protected[0].name}, "
            "so SQL on it cannot be taught",
            hint="List the settings that decide its rows in [tenancy] settings, "
            "or put the example in the knowledge file.",
        )
