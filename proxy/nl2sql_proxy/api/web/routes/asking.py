"""Questions, feedback and the schema, each as the person's own login."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted
from nl2sql_catalog.retrieval.render import Renderer
from nl2sql_engine.caller import Answer
from nl2sql_engine.explain import summary
from nl2sql_proxy.api.runner import Result, Runner
from nl2sql_proxy.api.schemas import (
    Arguments,
    Examples,
    Follows,
    MaxRows,
    Question,
    RowsAnswer,
    Schema,
    SchemaTable,
    SqlAnswer,
)
from nl2sql_proxy.api.web.bodies import Body, Match
from nl2sql_proxy.api.web.chart import Chart, pick_chart, scales_of
from nl2sql_proxy.api.web.context import RequestContext, SignedIn
from nl2sql_proxy.api.web.download import as_csv
from nl2sql_proxy.api.web.progress import AS_LINES, with_progress

router = APIRouter(prefix="/v1", tags=["asking"])


class AskRequest(Body):
    """A question."""

    question: Question
    follows: Follows = ""
    arguments: Arguments = ()
    expected_sql: str = Field("", description="If the question now has other SQL, fail with 409.")


class RowsRequest(AskRequest):
    """A question whose rows are wanted."""

    max_rows: MaxRows = 1000
    summary: bool = Field(False, description="Have the model put the rows into words.")


class FullAnswer(RowsAnswer):
    """An answer with its rows, and a chart and a summary where there are any."""

    chart: Chart | None
    summary: str | None = Field(description="If it was withheld, `remarks` says why.")


class TeachRequest(Body):
    """A question with its right SQL."""

    question: Question
    sql: str
    seen_pin: int | None = Field(
        None,
        description="The `pin` of the answer, or 0. If a newer one is verified, fail with 409.",
    )


class FlagRequest(Body):
    """A question whose answer is wrong, and why."""

    question: Question
    reason: str


class ForgetRequest(Body):
    """A question whose stored SQL is to be dropped."""

    question: Question


class Outcome(BaseModel):
    """A line of text that says what was done."""

    outcome: str


@router.post("/ask")
async def ask(asking: RowsRequest, context: SignedIn) -> FullAnswer:
    """The first rows of the answer, with its SQL, its explanation and a chart."""
    return await _shown(asking, context, lambda activity: None)


@router.post("/ask/stream", **AS_LINES)
async def ask_with_progress(asking: RowsRequest, context: SignedIn) -> StreamingResponse:
    """Lines of `{"progress": TEXT}`, then `{"answer": ...}` or `{"error": ...}`."""
    return with_progress(partial(_shown, asking, context))


@router.post(
    "/ask/csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}}
)
async def ask_for_csv(asking: AskRequest, context: SignedIn) -> StreamingResponse:
    """All rows of the answer."""

    async def work(runner: Runner) -> StreamingResponse:
        return await as_csv(runner, await _answer(asking, runner))

    return await context.connected(work)


@router.post("/ask/sql")
async def ask_for_sql(asking: AskRequest, context: SignedIn) -> SqlAnswer:
    """The SQL and its explanation, with no rows."""
    return SqlAnswer.of(await context.connected(lambda r: _answer(asking, r)), asking.question)


@router.post("/teach")
async def teach(teaching: TeachRequest, context: SignedIn) -> Outcome:
    """Marks an answer right, or corrects it, as `nl2sql_teach` does."""
    teacher, question, sql = context.app_state.engine.teacher, teaching.question, teaching.sql
    seen = teaching.seen_pin
    return Outcome(
        outcome=await context.connected(lambda r: teacher.teach(question, sql, r.caller, seen))
    )


@router.post("/flag")
async def flag(flagging: FlagRequest, context: SignedIn) -> Outcome:
    """Puts an answer before the admins, as `nl2sql_flag` does."""
    teacher, question, reason = context.app_state.engine.teacher, flagging.question, flagging.reason
    return Outcome(
        outcome=await context.connected(lambda r: teacher.flag(question, reason, r.caller))
    )


@router.get("/examples")
async def examples(context: SignedIn, match: Match = "") -> Examples:
    """As `nl2sql_examples`."""
    discovery = context.app_state.engine.discovery
    return Examples.of(await context.connected(lambda r: discovery.examples(match, r.caller)))


@router.get("/tables")
async def tables(context: SignedIn, match: Match) -> Schema:
    """The tables that bear on some words, best first."""
    found = await context.connected(lambda runner: runner.engine.search(match, runner.caller))
    listed = [SchemaTable.of(table, found.renderer) for table in found.tables]
    return Schema(tables=listed, total=len(listed))


@router.post("/forget")
async def forget(forgetting: ForgetRequest, context: SignedIn) -> Outcome:
    """As `nl2sql_forget`."""
    teacher, question = context.app_state.engine.teacher, forgetting.question
    return Outcome(outcome=await context.connected(lambda r: teacher.forget(question, r.caller)))


@router.get("/schema")
async def schema(
    context: SignedIn, match: Match = "", limit: Annotated[int, Query(ge=1, le=2000)] = 500
) -> Schema:
    """The tables that you may read, in order of name. `match` is part of that name."""
    visible = await context.connected(lambda runner: runner.engine.schema(runner.caller))
    renderer = Renderer(visible.spelling, visible.access)
    names = sorted(n for n in visible.names if match.lower() in renderer.table_name(n).lower())
    tables = [SchemaTable.of(visible.as_seen(name), renderer) for name in names[:limit]]
    return Schema(tables=tables, total=len(names))


async def _answer(asking: AskRequest, runner: Runner) -> Answer:
    answer = await runner.answer(asking.question, asking.follows, asking.arguments)
    if asking.expected_sql not in ("", answer.sql):
        raise Nl2sqlError("this question has other SQL by now", hint="Ask again.", sqlstate="55000")
    return answer


async def _shown(
    asking: RowsRequest, context: RequestContext, report: Callable[[str], object]
) -> FullAnswer:
    if asking.summary and not context.app_state.settings.http.summaries:
        raise NotPermitted(
            "summaries are off, since they show the model rows", hint="See [http] summaries."
        )

    async def work(runner: Runner) -> FullAnswer:
        runner.caller.listeners.append(report)
        answer = await _answer(asking, runner)
        written = SqlAnswer.of(answer, asking.question)
        result = await runner.first_rows(answer, asking.max_rows)
        words = await _summary(written, result, runner) if asking.summary else None
        chart = pick_chart(result, scales_of(result))
        return FullAnswer(**dict(written), **vars(result), chart=chart, summary=words)

    return await context.connected(work)


async def _summary(written: SqlAnswer, result: Result, runner: Runner) -> str | None:
    """Returns the model's summary. If that fails, the answer only gains a remark."""
    try:
        if result.truncated:
            raise summary.too_large()
        names = [column.name for column in result.columns]
        return await runner.engine.summarise(written.question, names, result.rows, runner.caller)
    except Nl2sqlError as error:
        written.remarks.append(f"No summary: {error.message}")
        return None
