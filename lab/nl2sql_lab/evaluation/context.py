"""Joins the engine, a caller and a scorer for the questions on one database."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from nl2sql_catalog.errors import CannotConnect, Nl2sqlError, Unavailable
from nl2sql_engine.caller import Caller
from nl2sql_engine.engine import Engine
from nl2sql_engine.generation.draft import Draft
from nl2sql_engine.generation.task import Task
from nl2sql_engine.generation.write_sql import write_sql
from nl2sql_engine.model.base import Model
from nl2sql_engine.trace import Trace
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.evaluation.recording import RecordedModel
from nl2sql_lab.evaluation.scorer import Attempt, ScoredAnswer, Scorer

T = TypeVar("T")
Strategy = Callable[[Task], Awaitable[Draft]]


@dataclass(frozen=True)
class EvalContext:
    """All that is needed to ask and score the questions on one database."""

    engine: Engine
    caller: Caller
    scorer: Scorer
    teacher: Model | None
    recorded: Sequence[RecordedModel]

    async def score(self, question: Question, strategy: Strategy = write_sql) -> ScoredAnswer:
        return await self.scorer.score_answer(question, lambda: self._answer(question, strategy))

    async def do(
        self, question: Question, job: Callable[[Task], Awaitable[T]], trace: Trace | None = None
    ) -> T | Nl2sqlError:
        try:
            return await self.engine.try_out(
                question.text, question.context, self.caller, trace or Trace(self.caller), job
            )
        except (Unavailable, CannotConnect):
            raise  # A dead model is no verdict on the question. The run resumes from here.
        except Nl2sqlError as error:
            return error

    @property
    def _seconds_saved(self) -> float:
        return sum(model.seconds_saved for model in self.recorded)

    async def _answer(self, question: Question, strategy: Strategy) -> Attempt:
        trace, saved_before = Trace(self.caller), self._seconds_saved
        outcome = await self.do(question, strategy, trace)
        if isinstance(outcome, Nl2sqlError):
            attempt = Attempt(error=outcome, refused_sql=trace.last_sql)
        else:
            warnings = [doubt.text for doubt in outcome.doubts]
            attempt = Attempt(outcome.checked.sql, confidence=outcome.confidence, warnings=warnings)
        return replace(
            attempt,
            shown=[table.name for table in trace.shown],
            core=trace.core,
            stopped_short=trace.stopped_short,
            calls=trace.calls,
            prompt_tokens=trace.prompt_tokens,
            reply_tokens=trace.reply_tokens,
            seconds=trace.elapsed + self._seconds_saved - saved_before,
        )
