"""Finds the stored SQL that a caller's question gets, and checks it again."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nl2sql_catalog.errors import BadInput, Nl2sqlError, NotPermitted, QueryError, Unanswerable
from nl2sql_engine.databases.column_names import with_unique_columns
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.databases.refusals import FunctionNotAllowed
from nl2sql_engine.english.paraphrase import is_paraphrase, spells_values_alike
from nl2sql_engine.memory.history import AskedQuestion
from nl2sql_engine.memory.pins import EVERYONE, FOLLOWED, Pin, PinStore, Stored, open_to
from nl2sql_engine.memory.schema_changes import SchemaChanges
from nl2sql_engine.options import AnswerOptions, CacheOptions
from nl2sql_engine.question import canonical
from nl2sql_engine.templates.binding import Values, bind, with_samples
from nl2sql_engine.templates.placeholders import SLOT, slot_names
from nl2sql_engine.templates.slots import SlotReader
from nl2sql_engine.templates.wording import filled_in, splits
from nl2sql_engine.trace import Trace

_RECALLED = "recalled the pinned SQL, which passed the guard and the planner"
_MISSING_TABLE = ("42P01", "42S02", "3F000")


class NoVerifiedAnswer(NotPermitted):
    """A question without a verified answer, from a role that gets no others."""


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
    values: Values | None = None
    """What `checked` has for a template's placeholders. If it is None, it has samples."""
    picked_by: Pin | None = None
    """The model's own pin, if the model picked this template and its values."""


@dataclass(frozen=True)
class Recall:
    """The recall step, which picks among a question's pins and checks the chosen one again."""

    pins: PinStore
    dialect: Dialect
    options: AnswerOptions
    cache: CacheOptions

    async def is_verified_only(self, session: CallerSession) -> bool:
        listed = set(map(str.lower, self.options.verified_only))
        return bool(listed and listed & {EVERYONE, *map(str.lower, await session.roles())})

    async def recall(
        self, asked: AskedQuestion, stored: Stored, session: CallerSession, trace: Trace
    ) -> FoundSql | None:
        """Returns the stored answer that goes first. Raises StalePin if that no longer fits."""
        own = _of_its_form(await choose(stored.own, session), asked)
        if own and own.is_verified:
            return await self._use_own(own, asked, session, trace)
        same = [pin for pin in stored.alike if _is_same_but_for_case(asked.question, pin)]
        if pin := _of_its_form(await choose(same, session), asked):
            return await self.use(pin, session, trace)
        if not asked.values and (match := await self.matched(asked.question, stored, session)):
            trace.steps.append("filled a verified template with the question's words")
            return await self.filled(*match, session, trace)
        if found := await self._verified_alike(asked, own, stored, session, trace):
            return found
        if await self.is_verified_only(session):
            raise NoVerifiedAnswer(
                "this role gets only verified answers, and there is none for this question",
                hint="Use its exact words, or have an admin publish one: nl2sql pins publish.",
            )
        if own and bool(own.parameters) != bool(asked.values):
            await self.pins.retire(own, "its question became a template")
            return None
        if own and own.basis and own.basis.values is not None:
            return await self.picked(own, session, trace)
        return await self._use_own(own, asked, session, trace) if own else None

    async def answering(self, question: str, session: CallerSession) -> Pin | None:
        """Returns the pin that the question would get, without checking or storing anything."""
        stored = await self.pins.find(session.scope, question)
        own = await choose(stored.own, session)
        if own and own.is_verified:
            return own
        if same := await choose(
            [p for p in stored.alike if _is_same_but_for_case(question, p)], session
        ):
            return same
        match = await self.matched(question, stored, session)
        if match or not (own and own.origin == "paraphrase"):
            return match[0] if match else own
        return await choose([pin for pin in stored.alike if pin.sql == own.sql], session) or own

    async def matched(
        self, question: str, stored: Stored, session: CallerSession
    ) -> tuple[Pin, Values] | None:
        """Returns the template whose slots the question fills, unless that could be two things."""
        by_wording = defaultdict(list)
        for pin in stored.templates:
            by_wording[SLOT.sub("{}", canonical(pin.question))].append(pin)
        reader, matches = SlotReader(session, self.dialect), {}
        for pins in by_wording.values():
            if not (
                splits(pins[0].question, question) and (template := await choose(pins, session))
            ):
                continue
            for texts in splits(template.question, question):
                retyped = filled_in(template.question, texts)
                if spells_values_alike(question, retyped, template.sql) and (
                    values := await reader.values(template.parameters, texts)
                ):
                    sql = bind(template.sql, template.parameters, values, self.dialect)
                    matches[sql] = template, values
        return next(iter(matches.values())) if len(matches) == 1 else None

    async def filled(
        self, template: Pin, values: Values, session: CallerSession, trace: Trace
    ) -> FoundSql:
        """Answers with a template and these values. The very text that is to run is guarded."""
        sql = bind(template.sql, template.parameters, values, self.dialect)
        try:
            return FoundSql(await self._check(sql, template, session, trace), template, (), values)
        except (NotPermitted, QueryError) as error:
            await self._recheck(template, session, trace)  # It raises if the SQL is at fault.
            # The server's words could name what a published template's caller may not see.
            cause = "" if template.published_to else f": {error.message}"
            raise BadInput(
                f"a value does not suit the SQL{cause}", hint="Check the values."
            ) from None

    async def picked(self, pin: Pin, session: CallerSession, trace: Trace) -> FoundSql | None:
        """Answers with the template that the model picked for a question, as that is now."""
        assert pin.basis
        template = await choose(
            (await self.pins.find(session.scope, pin.basis.question)).own, session
        )
        values = pin.basis.values or {}
        if template and template.is_verified and {p.name for p in template.parameters} == {*values}:
            with suppress(BadInput):
                return replace(await self.filled(template, values, session, trace), picked_by=pin)
        await self.pins.retire(pin, FOLLOWED)
        return None

    async def _use_own(
        self, pin: Pin, asked: AskedQuestion, session: CallerSession, trace: Trace
    ) -> FoundSql:
        if asked.values and not (asked.wants_only_columns or pin.stands_in or pin.broken_since):
            # The slow way tells a broken template from a bad value.
            with suppress(StalePin):
                found = await self.filled(pin, asked.values, session, trace)
                trace.steps.append(_RECALLED)
                return found
        return await self._use_stored(pin, session, trace)

    async def _verified_alike(
        self,
        asked: AskedQuestion,
        own: Pin | None,
        stored: Stored,
        session: CallerSession,
        trace: Trace,
    ) -> FoundSql | None:
        """Finds a verified answer to other words that surely ask the same."""
        question = asked.question
        alike = [
            pin
            for pin in await for_caller(stored.alike, session)
            if bool(pin.parameters) == bool(asked.values)
            if slot_names(pin.question) == slot_names(question)
            if is_paraphrase(question, pin.question, pin.sql)
        ]
        pin = await choose(alike, session) if self.cache.paraphrases else None
        if not pin or await self.is_verified_only(session):
            return None
        if own and own.sql == pin.sql and not own.doubts:
            return await self.use(replace(own, flag=pin.flag, basis=None), session, trace)
        if pin.flag or not (found := await self._borrowed(pin, question, session, trace)):
            return None
        outranked = (own, "a verified answer to a paraphrase went before it") if own else None
        return replace(found, pin=await self.pins.pin(session.scope, found.pin, outranked))

    async def _check(
        self, sql: str, pin: Pin, session: CallerSession, trace: Trace
    ) -> CheckedQuery:
        with trace.stage("check"):
            checked = await session.check(sql, None)
            if pin.published_to and not await session.may_read(sql, checked.tables):
                raise NotPermitted("a table or column is withheld")
            if checked.selects_all:
                checked, _ = await with_unique_columns(checked, session, self.dialect)
        return checked

    async def _recheck(self, pin: Pin, session: CallerSession, trace: Trace) -> CheckedQuery:
        try:
            sql = with_samples(pin.sql, pin.parameters, self.dialect)
            return await self._check(sql, pin, session, trace)
        except (NotPermitted, QueryError) as error:
            raise _failure_of(pin, error) from None

    async def use(self, pin: Pin, session: CallerSession, trace: Trace) -> FoundSql:
        """Answers with a pin if it passes the guard again. Raises StalePin if it no longer fits."""
        checked = await self._recheck(pin, session, trace)
        trace.steps.append(_RECALLED)
        return FoundSql(checked, pin)

    async def _use_stored(self, pin: Pin, session: CallerSession, trace: Trace) -> FoundSql:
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
        self, asked: AskedQuestion, session: CallerSession, trace: Trace
    ) -> FoundSql | None:
        """Borrows a paraphrase's SQL. Verified pins go first, and none is taken if they differ."""
        found = await self.pins.paraphrases(session.scope, asked.question)
        found = await for_caller(found, session)
        found = [pin for pin in found if pin.is_verified] or found
        if len({pin.sql for pin in found}) != 1:
            return None
        pin = found[0]
        if pin.flag or pin.stands_in or pin.basis or bool(pin.parameters) != bool(asked.values):
            return None
        has_same_slots = slot_names(pin.question) == slot_names(asked.question)
        if not (has_same_slots and is_paraphrase(asked.question, pin.question, pin.sql)):
            return None
        return await self._borrowed(pin, asked.question, session, trace)

    async def _borrowed(
        self, pin: Pin, question: str, session: CallerSession, trace: Trace
    ) -> FoundSql | None:
        try:
            checked = await self._recheck(pin, session, trace)
        except (StalePin, NotPermitted, Unanswerable):
            return None
        trace.steps.append(f"took the SQL of a paraphrase: {pin.question}")
        copy = replace(
            pin, question=question, origin="paraphrase", author="", published_to="", id=0
        )
        return FoundSql(checked, copy)


async def choose(pins: list[Pin], session: CallerSession) -> Pin | None:
    """Returns the newest verified pin that is open to the caller, or else the model's."""
    pins = await for_caller(pins, session)
    if any(pin.published_to not in ("", EVERYONE) for pin in pins):  # A role's own goes first.
        pins = [pin for pin in pins if pin.published_to != EVERYONE]
    return next((pin for pin in pins if pin.is_verified), next(iter(pins), None))


def _is_same_but_for_case(question: str, pin: Pin) -> bool:
    is_alike = canonical(question).lower() == canonical(pin.question).lower()
    has_same_slots = slot_names(question) == slot_names(pin.question)
    return is_alike and has_same_slots and spells_values_alike(question, pin.question, pin.sql)


def _of_its_form(pin: Pin | None, asked: AskedQuestion) -> Pin | None:
    """Refuses a template without arguments, and arguments for a verified answer that has no use."""
    if pin and pin.parameters and not asked.values:
        names = ", ".join(parameter.name for parameter in pin.parameters)
        raise BadInput(
            f"this question is a template, and needs values for {names}",
            hint="Put them into its words, or give them as arguments: nl2sql_ask('...', VALUE).",
        )
    if pin and pin.is_verified and asked.values and not pin.parameters:
        raise BadInput(
            "the verified SQL for this question has no parameters",
            hint="Teach it again, with :name in the SQL for each {name}.",
        )
    return pin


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
