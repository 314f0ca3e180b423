"""Turns a statement that holds questions into SQL that may be run.

Every way in takes these steps, and differs only in how it sends the SQL and returns the rows:

1. The engine answers each question, and the client is told the SQL in a notice.
2. Each answer's SQL takes the place of its question.
3. The guard checks the result and applies the login's policy, where that is needed.
4. The rows come from the result cache, or from a run whose outcome goes to the audit log.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import digest
from nl2sql_engine.caller import Answer, GuardedStatement, RunOutcome, Use
from nl2sql_engine.parameters import Parameter
from nl2sql_proxy.link.client import EngineClient
from nl2sql_proxy.link.result_cache import NOT_CACHED, CacheSlot, ResultCache
from nl2sql_proxy.statements.commands import COMMANDS
from nl2sql_proxy.statements.listings import LISTINGS
from nl2sql_proxy.statements.statement import (
    Bound,
    Form,
    Placeholder,
    Statement,
    Substitution,
    known_question,
    text_of,
    value_of,
)

Translation = Callable[[str], str]
"""Rewrites a client's SQL into the database's dialect, before the guard sees it."""


class EngineAccess(Protocol):
    """The calls that running an answer makes of the engine, in this process or over the link."""

    interrupted_sqlstate: str
    """The SQLSTATE that the audit log gets for a run that ends without an error of its own."""

    @property
    def result_cache(self) -> ResultCache | None: ...

    async def guard_statement(self, sql: str) -> GuardedStatement: ...

    def record_run(self, audit_id: str, outcome: RunOutcome) -> None: ...


@dataclass
class Tally:
    """What the run of a statement has come to, over all the batches that a client fetches."""

    rows: int | None = None
    seconds: float = 0

    def count(self, rows: int) -> None:
        self.rows = (self.rows or 0) + rows


@dataclass(frozen=True)
class Runnable:
    """SQL that is ready to be run read-only, with what its run owes the cache and the audit log."""

    engine: EngineAccess
    sql: str
    audit_ids: Sequence[str]
    cache_key: str
    """It is empty if the rows must not be cached."""
    on_success: Callable[[], None] = lambda: None
    tally: Tally = field(default_factory=Tally)

    @property
    def label(self) -> str:
        """A comment to put before the SQL, which the server's list of running queries shows."""
        return f"/* nl2sql {' '.join(self.audit_ids)} */ " if self.audit_ids else ""

    def cache_slot(self, *formats: object) -> CacheSlot:
        """Returns the rows' place in the cache. `formats` is all else that shapes their bytes."""
        if self.engine.result_cache is None or not self.cache_key:
            return NOT_CACHED
        return CacheSlot(self.engine.result_cache, self.cache_key + digest((self.sql, *formats)))

    @contextmanager
    def audited(self) -> Iterator[None]:
        """Records in the audit log how the run inside this block ends."""
        began, outcome = time.perf_counter(), RunOutcome()
        try:
            yield
        except BaseException as error:
            outcome = _failure(self.engine, error)
            raise
        finally:
            self.tally.seconds += time.perf_counter() - began
            outcome = replace(outcome, rows=self.tally.rows, seconds=round(self.tally.seconds, 4))
            for audit_id in self.audit_ids:
                self.engine.record_run(audit_id, outcome)
        self.on_success()

    def auditing_failure(self) -> AbstractContextManager[None]:
        """Records only a failure, for a step that comes before the run."""
        return _auditing_failure(self.engine, self.audit_ids)


@dataclass(frozen=True)
class Description:
    """SQL that has a statement's columns, and the templates' parameters by their bind numbers."""

    sql: str
    parameters: Mapping[int, Parameter]


class Answering:
    """The steps from a statement to a `Runnable`, for one connection of the relay."""

    def __init__(self, engine: EngineClient, substitute: Substitution, *, is_guarded: bool) -> None:
        self._engine = engine
        self._substitute = substitute
        self._is_guarded = is_guarded

    async def answer(
        self,
        statement: Statement,
        parameters: Sequence[Bound],
        codec: str,
        notify: Callable[[str], None],
        translate: Translation = str,
    ) -> Runnable:
        answers: dict[Placeholder, Answer] = {}
        for placeholder in dict.fromkeys(statement.placeholders):
            texts = [text_of(argument, parameters, codec) for argument in placeholder.arguments]
            if placeholder.form is Form.COMMAND:
                request = COMMANDS[placeholder.command].request(*texts)
                outcome = await self._engine.submit_with_notices(request)
                answers[placeholder] = Answer(outcome, {})  # It is shown as nl2sql() shows SQL.
            elif placeholder.command:
                listing = LISTINGS[placeholder.command].request(texts[0])
                answers[placeholder] = await self._engine.submit_with_notices(listing)
            else:
                question, use = placeholder.opening + (texts[0] or ""), _use(placeholder, statement)
                values = [value_of(value, parameters, codec) for value in placeholder.values]
                answers[placeholder] = await self._engine.ask(question, use, values)
        for notice in _notices(answers):
            notify(notice)

        audit_ids = [answer.audit_id for answer in answers.values()]
        with _auditing_failure(self._engine, audit_ids):
            sql = translate(statement.substituted(answers, self._substitute))
        may_cache = statement.is_one_answer and not self._engine.guard_only
        runnable = await make_runnable(
            self._engine,
            sql,
            audit_ids,
            needs_guard=self._needs_guard(statement),
            cache_key=answers[statement.placeholders[0]].cache_key if may_cache else "",
        )
        if statement.placeholders:
            return runnable
        return replace(runnable, on_success=partial(self._engine.observe, sql))

    async def describe(self, statement: Statement, translate: Translation = str) -> Description:
        """Serves a driver that asks for the columns first.

        A question is put to the engine only if its answer decides those, or a parameter's type.
        """
        answers, parameters = {}, {}
        for placeholder in statement.placeholders:
            has_own_columns = placeholder.form in (Form.ASK, Form.ROWS)
            has_typed_binds = placeholder.parameters and isinstance(placeholder.question, str)
            if placeholder.command in LISTINGS:
                answer = _stand_in(LISTINGS[placeholder.command].columns)
            elif (has_own_columns and not placeholder.has_column_types) or (
                placeholder.values and has_typed_binds
            ):
                unknown = [None] * len(placeholder.values)
                answer = await self._engine.ask(known_question(placeholder), Use.COLUMNS, unknown)
                for value, parameter in zip(placeholder.values, answer.parameters, strict=False):
                    if isinstance(value, int):
                        parameters[value] = parameter
                    elif isinstance(value, tuple):
                        item = replace(parameter, is_list=False)
                        parameters |= {each: item for each in value if isinstance(each, int)}
            else:
                answer = _stand_in([f"c{n}" for n in range(len(placeholder.columns) or 1)])
            answers[placeholder] = answer
        sql = translate(statement.substituted(answers, self._substitute))
        runnable = await make_runnable(
            self._engine, sql, (), needs_guard=self._needs_guard(statement)
        )
        return Description(runnable.sql, parameters)

    def _needs_guard(self, statement: Statement) -> bool:
        # Where the database cannot make a run read-only, only the guard stops the client's own
        # SQL around a question from writing.
        has_own_sql = len(statement.parts) > len(statement.placeholders)
        return self._is_guarded or (self._engine.guard_only and has_own_sql)


async def make_runnable(
    engine: EngineAccess,
    sql: str,
    audit_ids: Sequence[str],
    *,
    needs_guard: bool,
    cache_key: str = "",
) -> Runnable:
    """Applies the guard and the login's policy. HTTP, MCP and the shell join in at this step."""
    if needs_guard:
        with _auditing_failure(engine, audit_ids):
            sql = (await engine.guard_statement(sql)).sql
    return Runnable(engine, sql, audit_ids, cache_key)


def _stand_in(names: Sequence[str]) -> Answer:
    """Returns an answer that has only its columns."""
    cells = ", ".join(f"NULL AS {name}" for name in names)
    return Answer(f"SELECT {cells}", {"": ""}, columns=names)


def _use(placeholder: Placeholder, statement: Statement) -> Use:
    if not placeholder.gives_rows:
        return Use.PROMPTS if placeholder.is_verbose else Use.TEXT
    return Use.ALONE if statement.is_one_answer and not placeholder.has_column_types else Use.WITHIN


def _notices(answers: Mapping[Placeholder, Answer]) -> Iterator[str]:
    for placeholder, answer in answers.items():
        if placeholder.gives_rows and answer.listed is None:
            yield answer.sql
        if placeholder.form is not Form.EXPLAIN:
            yield from answer.remarks


@contextmanager
def _auditing_failure(engine: EngineAccess, audit_ids: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        for audit_id in audit_ids:
            engine.record_run(audit_id, _failure(engine, error))
        raise


def _failure(engine: EngineAccess, error: BaseException) -> RunOutcome:
    if isinstance(error, Nl2sqlError):
        return RunOutcome(error.sqlstate, error.message)
    return RunOutcome(engine.interrupted_sqlstate, "the run was interrupted")
