"""The console's answers: asking, each login's history, and links."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Path
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from nl2sql_catalog.errors import Cancelled, Nl2sqlError, NotPermitted
from nl2sql_catalog.retrieval.supplement import RULE
from nl2sql_engine.browsing.answers import KeptAnswer, KeptAnswers
from nl2sql_engine.browsing.schema import knowledge_behind
from nl2sql_engine.caller import Answer
from nl2sql_engine.databases.dialect import CheckedQuery
from nl2sql_engine.explain.wording.query import in_plain_words
from nl2sql_engine.memory.history import History
from nl2sql_engine.parameters import as_value
from nl2sql_engine.question import clean_question
from nl2sql_proxy.api.runner import Result, Runner
from nl2sql_proxy.api.schemas import Arguments, Follows, Question, Rows, RowsAnswer, SqlAnswer
from nl2sql_proxy.api.web.bodies import Body, Failure, Limit, Match, Offset
from nl2sql_proxy.api.web.chart import Chart, pick_chart, scales_of
from nl2sql_proxy.api.web.context import SignedIn
from nl2sql_proxy.api.web.download import as_csv
from nl2sql_proxy.api.web.progress import AS_LINES, Report, with_progress
from nl2sql_proxy.api.web.scales import Scale

router = APIRouter(prefix="/v1/console", include_in_schema=False)

ROWS_SHOWN, ROWS_PREVIEWED = 1000, 20
_ID = r"^[\w-]{1,40}$"
AnswerId = Annotated[str, Path(pattern=_ID)]


class Asking(Body):
    """A question."""

    question: Question
    follows: Follows = ""
    arguments: Arguments = ()


class Previewing(Body):
    """SQL that is being edited, with its question."""

    question: Question
    sql: str
    arguments: Arguments = ()
    database: str = Field("", pattern=r"^[^\x00]*$")


class Saving(Body):
    """Whether a question is to be saved."""

    saved: bool


class Checking(Body):
    """The ids of the answers that a page shows."""

    ids: list[Annotated[str, Field(pattern=_ID)]] = Field(max_length=50)


class Teachable(BaseModel):
    """What a correction starts from. For a template, that is the template and its values."""

    question: str
    sql: str
    arguments: list[Any]


class Attempt(Failure):
    """A question that has failed, with any SQL that it had."""

    teachable: Teachable


class ShownAnswer(RowsAnswer):
    """An answer as the console shows it."""

    id: str
    arguments: list[Any]
    saved: bool
    shared_by: str = ""
    is_current: bool = True
    """True if its SQL is what the reader's own question gets, so that feedback applies to it."""
    warnings: list[str]
    teachable: Teachable
    parameters: list[dict[str, Any]]
    chart: Chart | None
    scales: list[Scale]


class Entry(BaseModel):
    """One question in a login's history."""

    id: str
    asked_at: datetime
    question: str
    arguments: list[Any]
    failed: bool
    saved: bool


def _kept(runner: Runner) -> KeptAnswers:
    engine, caller = runner.engine, runner.caller
    return KeptAnswers(engine.store, engine.dialect.source, caller.database, caller.login)


@router.post("/answers", **AS_LINES)
async def ask_and_keep(asking: Asking, context: SignedIn) -> StreamingResponse:
    async def work(report: Report) -> BaseModel:
        return await context.connected(lambda runner: _ask(asking, runner, report))

    return with_progress(work)


async def _ask(asking: Asking, runner: Runner, report: Report) -> ShownAnswer | Attempt:
    runner.caller.listeners.append(report)
    longest, keep_days = runner.settings.limits.question_characters, runner.settings.audit.keep_days
    question = History(longest).after(asking.follows, asking.question).question
    answer, arguments = None, list(asking.arguments)
    try:
        answer = await runner.answer(asking.question, asking.follows, arguments)
        result = await runner.first_rows(answer, ROWS_SHOWN)
    except Nl2sqlError as error:
        if error.sqlstate != "NL002":  # The store may be what is down.
            await _kept(runner).add(question, arguments, None, None, keep_days)
        teachable = _teachable(question, answer or Answer(error.rejected_sql, {}), arguments)
        return Attempt(error=Failure.of(error).error, teachable=teachable)
    pin = int(answer.explanation.get("pin", 0)) or None
    kept = await _kept(runner).add(question, arguments, answer.sql, pin, keep_days)
    return _shown(kept, answer, result)


def _teachable(question: str, answer: Answer, arguments: list[Any]) -> Teachable:
    if template := answer.template:
        values = [template.values[parameter.name] for parameter in answer.parameters]
        return Teachable(question=template.question, sql=template.sql, arguments=values)
    return Teachable(question=question, sql=answer.sql, arguments=arguments)


def _shown(kept: KeptAnswer, answer: Answer, result: Result, shared_by: str = "") -> ShownAnswer:
    scales = scales_of(result)
    return ShownAnswer(
        **dict(SqlAnswer.of(answer, kept.question)),
        **vars(result),
        id=kept.id,
        arguments=kept.arguments,
        saved=kept.saved,
        shared_by=shared_by,
        warnings=list(answer.warnings),
        teachable=_teachable(kept.question, answer, kept.arguments),
        parameters=[
            {"name": p.name, "kind": p.kind, "is_list": p.is_list} for p in answer.parameters
        ],
        chart=pick_chart(result, scales),
        scales=scales,
    )


@router.get("/answers")
async def own_answers(
    context: SignedIn, match: Match = "", saved: bool = False, limit: Limit = 50, offset: Offset = 0
) -> list[Entry]:
    found = await context.connected(
        lambda runner: _kept(runner).own(match, saved=saved, count=limit, offset=offset)
    )
    return [Entry.model_validate(vars(each) | {"failed": not each.sql}) for each in found]


@router.post("/answers/outdated")
async def outdated_answers(checking: Checking, context: SignedIn) -> list[str]:
    async def work(runner: Runner) -> list[str]:
        return [id for id in checking.ids if await _is_outdated(id, runner)]

    return await context.connected(work)


async def _is_outdated(id: str, runner: Runner) -> bool:
    kept = await _kept(runner).find(id)
    if kept.login != runner.caller.login or not (found := await _kept(runner).pin_of(kept)):
        return False
    return await runner.engine.sharing.is_outdated(kept.question, *found, runner.caller)


async def _opened(id: str, runner: Runner) -> tuple[KeptAnswer, CheckedQuery]:
    """Returns a link's answer, if its reader may see and run its SQL."""
    return await runner.engine.sharing.require_open(await _kept(runner).find(id), runner.caller)


@router.post("/answers/{id}/run", **AS_LINES)
async def run_link(id: AnswerId, context: SignedIn) -> StreamingResponse:
    async def run(runner: Runner) -> ShownAnswer:
        kept, checked = await _opened(id, runner)
        admitted = await runner.engine.admit(checked.sql, runner.caller)
        told = {"meaning": in_plain_words(checked.sql, runner.engine.dialect.sqlglot)}
        is_own, is_current = kept.login == runner.caller.login, False
        warnings: list[str] = []
        if found := await _kept(runner).pin_of(kept):
            pin, is_retired = found
            is_current = is_own and not (is_retired or pin.parameters or pin.basis)
            # A doubt can tell of rows that only its asker may see.
            doubts = pin.doubts if is_own else pin.doubts and ["its asker was told to check it"]
            warnings += [f"{doubt}." for doubt in doubts]
            warnings += ["this SQL has been flagged since, and may be wrong."] if pin.flag else []
            warnings += ["this SQL is no longer in use for its question."] if is_retired else []
            if pin.is_verified and not is_retired:
                told["verified"] = f"by {pin.author or 'the knowledge file'}"
            told["pin"] = str(pin.id)
        answer = Answer(admitted.sql, told, admitted.audit_id, warnings=warnings)
        result = await runner.first_rows(answer, ROWS_SHOWN)
        shown = _shown(kept, answer, result, "" if is_own else kept.login)
        return shown.model_copy(update={"is_current": is_current})

    return with_progress(lambda _: context.connected(run))


@router.post("/answers/{id}/csv")
async def download_answer(id: AnswerId, context: SignedIn) -> StreamingResponse:
    async def work(runner: Runner) -> StreamingResponse:
        _, checked = await _opened(id, runner)
        return await as_csv(runner, await runner.engine.admit(checked.sql, runner.caller))

    return await context.connected(work)


@router.get("/answers/{id}/count")
async def count_rows(id: AnswerId, context: SignedIn) -> int | None:
    """Gives null if counting takes too long."""

    async def work(runner: Runner) -> int | None:
        _, checked = await _opened(id, runner)
        counting = f"SELECT count(*) FROM ({checked.sql}) answer"
        try:
            result = await runner.first_rows(await runner.engine.admit(counting, runner.caller), 1)
        except Cancelled:
            return None
        return int(result.rows[0][0] or 0)

    return await context.connected(work)


@router.get("/answers/{id}/knowledge")
async def knowledge_of_answer(id: AnswerId, context: SignedIn) -> list[dict[str, str]]:
    async def work(runner: Runner) -> list[dict[str, str]]:
        _, checked = await _opened(id, runner)
        visible = await runner.engine.browser.visible(runner.caller)
        return [
            {
                "table": visible.renderer.table_name(f.table),
                "column": f.column,
                "kind": "rule" if f.source == RULE else "observation",
                "text": f.text,
            }
            for f in knowledge_behind(checked.sql, checked.tables, visible)
        ]

    return await context.connected(work)


@router.post("/answers/{id}/save", status_code=204)
async def save_answer(id: AnswerId, saving: Saving, context: SignedIn) -> None:
    async def work(runner: Runner) -> None:
        if (kept := await _kept(runner).find(id)).login != runner.caller.login:
            raise NotPermitted("you can save only your own questions", hint="Ask it yourself.")
        await _kept(runner).save(kept, saving.saved)

    await context.connected(work)


@router.post("/preview")
async def preview(previewing: Previewing, context: SignedIn) -> Rows:
    async def work(runner: Runner) -> Rows:
        engine, values = runner.engine, list(map(as_value, previewing.arguments))
        question = clean_question(previewing.question, runner.settings.limits.question_characters)
        sql = await engine.teacher.runnable(question, previewing.sql, values, runner.caller)
        answer = await engine.admit(sql, runner.caller)
        return Rows(**vars(await runner.first_rows(answer, ROWS_PREVIEWED)))

    elsewhere = previewing.database and context.is_admin
    return await (context.in_database(previewing.database) if elsewhere else context).connected(
        work
    )
