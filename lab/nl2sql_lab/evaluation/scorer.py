"""Scores one answer: strictly for the headline, and by SQLAS beside it."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nl2sql_catalog.errors import CannotConnect, Nl2sqlError, Unanswerable
from nl2sql_catalog.schema import Table
from nl2sql_engine.model.base import Model
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.query_shape import QueryShape
from nl2sql_lab.result_match import Result, row_difference, same_result
from nl2sql_lab.sqlas.case import Case, Run
from nl2sql_lab.sqlas.correctness import CLOCK_NOISE_SECONDS, correctness, f1
from nl2sql_lab.sqlas.verdict import Verdict, assess

MOST_GOLD_ROWS = 1_000_000
SPARE_ROWS = 10_000
QUICK_SECONDS = 0.1
ROWS_SHOWN = 5


@dataclass(frozen=True)
class Attempt:
    """The reply of the system under test to one question: SQL, a refusal or an error."""

    sql: str = ""
    error: Nl2sqlError | None = None
    refused_sql: str = ""
    """What the model last wrote, if that never became an answer. It is assessed, but not run."""
    response: str = ""
    confidence: float | None = None
    warnings: Sequence[str] = ()
    shown: Sequence[str] | None = None
    """The tables in the engine's prompt, best first."""
    core: int = 0
    stopped_short: bool = False
    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float | None = None


@dataclass(frozen=True)
class ScoredAnswer:
    """One question's answer with all its scores, as a run's report lists it."""

    id: str
    db: str
    question: str
    hardness: str
    gold: str
    sql: str
    correct: bool | None
    """Whether the rows are right, or None if no gold query runs."""
    error: str | None = None
    declined: bool = False
    refused_sql: str = ""
    confidence: float | None = None
    warnings: Sequence[str] = ()
    exact_match: bool = False
    ves: float = 0
    retrieval_f1: float | None = None
    retrieved_all: bool | None = None
    stopped_short: bool = False
    """A step was given up, as the budget ran out or a model failed."""
    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float | None = None
    sqlas: Verdict | None = None
    rows: Mapping[str, object] = field(default_factory=dict)
    """For a wrong answer: how many each query gave, and some that only one did."""


@dataclass(frozen=True)
class Scorer:
    """The comparer of answers with gold queries, on one database."""

    dialect: str
    schema: Mapping[str, Table]
    fetch: Callable[[str, int], Awaitable[Result]]
    """Runs SQL read-only, and gives at most so many rows."""
    judge: Model | None = None

    async def score_answer(
        self, question: Question, answer: Callable[[], Awaitable[Attempt]]
    ) -> ScoredAnswer:
        runs = [await self._run(sql, MOST_GOLD_ROWS) for sql in question.golds]
        golds = [run for run in runs if not run.error and len(run.rows) < MOST_GOLD_ROWS]
        hardness = question.hardness or (runs[0].shape.hardness if runs else "unanswerable")
        first_gold = runs[0].shape.sql if runs else ""
        item = ScoredAnswer(
            question.id, question.database, question.text, hardness, first_gold, "", None
        )
        if runs and not golds:
            return replace(item, error=runs[0].error or f"it gives over {MOST_GOLD_ROWS} rows")
        attempt = await answer()
        item = replace(
            item,
            sql=attempt.sql,
            error=f"{attempt.error.sqlstate} {attempt.error.message}" if attempt.error else None,
            declined=isinstance(attempt.error, Unanswerable),
            refused_sql=attempt.refused_sql,
            confidence=attempt.confidence and round(attempt.confidence, 3),
            warnings=attempt.warnings,
            stopped_short=attempt.stopped_short,
            calls=attempt.calls,
            prompt_tokens=attempt.prompt_tokens,
            reply_tokens=attempt.reply_tokens,
            seconds=attempt.seconds and round(attempt.seconds, 3),
        )
        if not golds:
            return replace(item, correct=item.declined)
        return await self._scored(item, attempt, golds)

    async def _scored(
        self, item: ScoredAnswer, attempt: Attempt, golds: Sequence[Run]
    ) -> ScoredAnswer:
        given = Run(QueryShape(attempt.refused_sql, self.dialect), error=item.error or "")
        if attempt.sql:
            given = await self._run(attempt.sql, max(len(g.rows) for g in golds) + SPARE_ROWS)
        cases = [Case(item.question, g, given, self.schema, attempt.response) for g in golds]
        case = max(cases, key=lambda case: (_is_correct(case), correctness(case)))
        gold, is_correct = case.gold, _is_correct(case)
        forms = {run.shape.normal_form for run in golds}
        shown = attempt.shown and [name.lower() for name in attempt.shown]
        picked = given.shape.tables if shown is None else set(shown[: attempt.core])
        verdict = await assess(case, self.judge, is_correct=is_correct) if given.shape.sql else None
        return replace(
            item,
            gold=gold.shape.sql,
            correct=is_correct,
            error=given.error or None,
            exact_match=bool(attempt.sql) and given.shape.normal_form in forms,
            ves=round(await self._efficiency(gold, given), 3) if is_correct else 0,
            retrieval_f1=round(f1(gold.shape.tables, picked), 3),
            retrieved_all=None if shown is None else gold.shape.tables <= set(shown),
            sqlas=verdict,
            rows={} if is_correct or given.error else _differences(gold.rows, given.rows),
        )

    async def _run(self, sql: str, most: int) -> Run:
        shape, began = QueryShape(sql, self.dialect), time.perf_counter()
        try:
            return Run(shape, await self.fetch(sql, most), time.perf_counter() - began)
        except CannotConnect:
            raise  # A lost database is no verdict on the query.
        except Nl2sqlError as error:
            return Run(shape, error=f"{error.sqlstate} {error.message}")

    async def _efficiency(self, gold: Run, given: Run) -> float:
        """Returns BIRD's valid efficiency score, from the better of two runs if they are quick."""
        seconds = []
        for run in (gold, given):
            again = (
                await self._run(run.shape.sql, MOST_GOLD_ROWS)
                if run.seconds < QUICK_SECONDS
                else run
            )
            seconds.append(min(run.seconds, again.seconds or math.inf))
        return math.sqrt((seconds[0] + CLOCK_NOISE_SECONDS) / (seconds[1] + CLOCK_NOISE_SECONDS))


def _is_correct(case: Case) -> bool:
    gold, given = case.gold, case.given
    return not given.error and same_result(gold.rows, given.rows, ordered=gold.shape.is_ordered)


def _differences(gold: Result, given: Result) -> dict[str, object]:
    def shown(rows: Result) -> list[list[str]]:
        return [["NULL" if v is None else str(v)[:200] for v in row] for row in rows[:ROWS_SHOWN]]

    missing, extra = row_difference(gold, given), row_difference(given, gold)
    return {
        "gold": len(gold),
        "given": len(given),
        "missing": shown(missing),
        "extra": shown(extra),
    }
