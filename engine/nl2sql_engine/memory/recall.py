"""Finds the stored SQL that a caller's question gets, and checks it again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, QueryError, Unanswerable
from nl2sql_engine.databases.column_names import with_unique_columns
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.databases.refusals import FunctionNotAllowed
from nl2sql_engine.english.paraphrase import is_paraphrase
from nl2sql_engine.memory.pins import EVERYONE, Pin, PinStore, open_to
from nl2sql_engine.memory.schema_changes import SchemaChanges
from nl2sql_engine.options import AnswerOptions
from nl2sql_engine.trace import Trace

_MISSING_TABLE = ("42P01", "42S02", "3F000")


class StalePin(QueryError):
    """A pin that a change of the schema has made invalid."""

    def __init__(self, pin: Pin, cause: Nl2sqlError) -> None:
        message = f"the pinned SQL no longer fits the schema: {cause.message}"
        super().__init__(message, hint="Ask again.")
        self.pin = pin
        self.cause = cause


@dataclass(frozen=True)
class FoundSql:
    """The SQL that answers a question, checked for its caller just now, and its pin."""

    checked: CheckedQuery
    pin: Pin
    """Its `id` is 0 if it is not in the store."""
    new_doubts: Sequence[str] = ()
    """The doubts about SQL that has just been written, with evidence that its pin leaves out."""


@dataclass(frozen=True)
class Recall:
    """The recall step, which picks among a question's pins and checks the chosen one again."""

    pins: PinStore
    dialect: Dialect
    options: AnswerOptions

    async def is_verified_only(self, session: CallerSession) -> bool:
        listed = set(map(str.lower, self.options.verified_only))
        return bool(listed and listed & {EVERYONE, *map(str.lower, await session.roles())})

    async def choose(self, found: list[Pin], session: CallerSession) -> Pin | None:
        """Returns the newest verified pin, or else the model's."""
        found = await for_caller(found, session)
        if any(pin.published_to not in ("", EVERYONE) for pin in found):  # A role's own goes first.
            found = [pin for pin in found if pin.published_to != EVERYONE]
        if verified := next((pin for pin in found if pin.is_verified), None):
            return verified
        if await self.is_verified_only(session):
            raise NotPermitted(
                "this role gets only verified answers, and there is none for this question",
                hint="Use its exact words, or have an admin publish one: nl2sql pins publish.",
            )
        return next(iter(found), None)

    async def _recheck(self, pin: Pin, session: CallerSession, trace: Trace) -> CheckedQuery:
        try:
            with trace.stage("check"):
                checked = await session.check(pin.sql, None)
                if pin.published_to and not await session.may_read(pin.sql, checked.tables):
                    raise NotPermitted("a table or column is withheld")
                if checked.selects_all:
                    checked, _ = await with_unique_columns(checked, session, self.dialect)
        except (NotPermitted, QueryError) as error:
            raise _failure_of(pin, error) from None
        return checked

    async def use(self, pin: Pin, session: CallerSession, trace: Trace) -> FoundSql:
        """Answers with a pin if it passes the guard again. Raises StalePin if it no longer fits."""
        checked = await self._recheck(pin, session, trace)
        trace.steps.append("recalled the pinned SQL, which passed the guard and the planner")
        return FoundSql(checked, pin)

    async def use_stored(self, pin: Pin, session: CallerSession, trace: Trace) -> FoundSql:
        """Does as `use`, but minds that a change of the schema may pass or may have passed."""
        changes = SchemaChanges(self.pins, self.options.replace_after)
        if pin.stands_in and (original := await changes.original(pin, session)):
            with suppress(StalePin, NotPermitted):
                found = await self.use(original, session, trace)
                if not await session.has_uncommitted_changes():
                    why = "the schema fits the pin before it again"
                    pin = await self.pins.pin(session.scope, original, (pin, why))
                    return await self.use(pin, session, trace)
                return found
        try:
            found = await self.use(pin, session, trace)
        except StalePin as stale:
            is_table_missing = stale.cause.sqlstate in _MISSING_TABLE
            if is_table_missing and not await session.has_uncommitted_changes():
                await changes.require_lasting(pin, stale.cause.message)
            raise
        await changes.mark_whole(pin)
        return found

    async def paraphrased(
        self, question: str, session: CallerSession, trace: Trace
    ) -> FoundSql | None:
        """Borrows a paraphrase's SQL. Verified pins go first, and none is taken if they differ."""
        found = await for_caller(await self.pins.paraphrases(session.scope, question), session)
        found = [pin for pin in found if pin.is_verified] or found
        if len({pin.sql for pin in found}) != 1:
            return None
        pin = found[0]
        if pin.flag or pin.stands_in or not is_paraphrase(question, pin.question, pin.sql):
            return None
        try:
            checked = await self._recheck(pin, session, trace)
        except (StalePin, NotPermitted, Unanswerable):
            return None
        trace.steps.append(f"took the SQL of a paraphrase: {pin.question}")
        copy = replace(
            pin, question=question, origin="paraphrase", author="", published_to="", id=0
        )
        return FoundSql(checked, copy)


async def for_caller(pins: list[Pin], session: CallerSession) -> list[Pin]:
    if all(pin.published_to in ("", EVERYONE) for pin in pins):
        return pins
    return open_to(pins, await session.roles())


def _failure_of(pin: Pin, error: Nl2sqlError) -> Nl2sqlError:
    """Returns the error for a pin that failed its check. Only StalePin leads to new SQL.

    New SQL in the place of what is withheld, or of what a person verified, would go unseen.
    """
    if not error.sqlstate.startswith(("42", "22", "3F")):
        return error  # A lock or a full disk says nothing against the SQL.
    if pin.published_to:  # The server's words could name what this caller may not see.
        return NotPermitted(
            "the verified SQL for this question uses something that you may not use, "
            "or that is gone",
            hint=f"An admin can look at it with: nl2sql pins show {pin.id}",
        )
    if isinstance(error, FunctionNotAllowed):
        message = f"the SQL pinned to this question is refused: {error.message}"
        return NotPermitted(message, hint=error.hint)
    if isinstance(error, NotPermitted):
        return NotPermitted(
            "the SQL pinned to this question uses something that you may no longer use",
            hint="Have the privilege restored, or get new SQL: SELECT nl2sql_forget('...')",
        )
    if pin.is_verified:
        return Unanswerable(
            f"the SQL taught for this question no longer fits the schema: {error.message}",
            hint="Teach it again, or let the model answer: SELECT nl2sql_forget('...')",
        )
    return StalePin(pin, error)
