"""Serves `nl2sql_teach` and `nl2sql_forget`. Each changes only the caller's own scope."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from nl2sql_catalog.errors import BadInput, NotPermitted, QueryError
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.caller import Caller
from nl2sql_engine.databases.column_names import with_unique_columns
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect, checked_today
from nl2sql_engine.doubts.dates import frozen_date
from nl2sql_engine.english.dates import names_relative_period
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.limits.rate import RateLimit
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.memory.history import History
from nl2sql_engine.memory.pins import Pin
from nl2sql_engine.memory.recall import Recall, for_caller
from nl2sql_engine.question import canonical, require_text


@dataclass(frozen=True)
class Teacher:
    """The part of the engine through which a caller stores or drops the SQL of a question."""

    recall: Recall
    knowledge_store: KnowledgeStore
    history: History
    rate: RateLimit
    connection_pins: ConnectionMemory[Pin]

    async def teach(self, text: str | None, sql: str | None, caller: Caller) -> str:
        """Pins SQL to a question. Either is taken from the connection's last answer if left out."""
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
        checked = await check_example(question, sql, access, session, self.recall.dialect)
        if elsewhere := {table.name for table in checked.tables if table not in access}:
            access = {**access, **await session.access(elsewhere)}
        await _require_one_tenant([t for t in checked.tables if access[t].protected], session)
        await session.run_whole(checked.sql, len(await session.column_names(checked.sql)))
        knowledge = await self.knowledge_store.current(session.scope.database)
        # It is right even where it departs from a definition. What it uses, its teacher may see.
        found = knowledge.for_example(question, checked, self.recall.dialect)
        definitions = {label: True for label, is_used in found.items() if is_used}
        pin = Pin(
            question, checked.sql, checked.tables, "taught", caller.login, definitions=definitions
        )
        await self.recall.pins.replace(session.scope, pin, f"{caller.login} taught other SQL")
        is_renamed = whose and canonical(whose) != canonical(question)
        return f"taught: {question}" + (f" (with the SQL of: {whose})" if is_renamed else "")

    async def forget(self, text: str, caller: Caller) -> str:
        session, pins = await self._open(caller), self.recall.pins
        question = self.history.in_full(text, caller.connection, session.scope)
        was_pinned = await pins.forget(session.scope, question, f"{caller.login} forgot it")
        was_pinned |= self.connection_pins.forget(
            caller.connection, lambda pin: canonical(pin.question) == canonical(question)
        )
        if await for_caller(await pins.find(session.scope, question), session):
            return f"the published answer stays, as only an admin can forget that: {question}"
        return f"{'forgotten' if was_pinned else 'nothing was stored for'}: {question}"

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
) -> CheckedQuery:
    """Checks SQL that a person wrote as the model's is checked, but never repairs it."""
    require_text(sql, "SQL")
    checked = await session.check(sql, access)
    if names_relative_period(question) and (today := await checked_today(session)):
        day = date.fromisoformat(today[0])
        if doubt := frozen_date(checked.sql, dialect.sqlglot, question, day):
            raise QueryError(doubt.text, hint=doubt.advice)
    return (await with_unique_columns(checked, session, dialect))[0]


async def _require_one_tenant(protected: Sequence[TableName], session: CallerSession) -> None:
    """Refuses if the SQL may hold values that others of the scope, who get it, may not see."""
    if protected and not await session.rows_follow_scope(protected):
        raise NotPermitted(
            f"others with this login may see other rows of {protected[0].name}, "
            "so SQL on it cannot be taught",
            hint="List the settings that decide its rows in [tenancy] settings, "
            "or put the example in the knowledge file.",
        )
