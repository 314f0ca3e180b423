"""What both trainings are given."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.generation.task import Task
from nl2sql_engine.model.base import Request
from nl2sql_lab.evaluation.context import EvalContext
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.training.rewards import Costs
from nl2sql_lab.training.run_folder import RunFolder
from nl2sql_lab.training.training_prompts import PROTECTED, PromptMaker, TrainingPrompts

T = TypeVar("T")

MOST_LABELLED_FOR_LOSS = 30


class Each(Protocol):
    """A function that does a job on each question, in the `EvalContext` of its database."""

    def __call__(
        self,
        questions: Sequence[Question],
        job: Callable[[EvalContext, Question], Awaitable[T]],
        activity: str,
    ) -> list[T]: ...


@dataclass(frozen=True)
class Trained:
    """The product of a training, with its data and measurements for the report."""

    product: Path
    """What the settings can name; or a checkpoint's folder, which only a model server can run."""
    data: Mapping[str, int]
    measures: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    """The model's scores on held-out questions, at each point of the training."""
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    costs: Costs | None = None


@dataclass(frozen=True)
class TrainingRun:
    """The questions, folder and options of one training."""

    folder: RunFolder
    each: Each
    prompt_maker: PromptMaker
    training: Sequence[Question]
    held_out: Sequence[Question]
    base: Path
    epochs: int
    seed: int

    def prompts_by_id(self, request: Callable[[Task], Request]) -> dict[str, TrainingPrompts]:
        def prepare() -> dict[str, TrainingPrompts]:
            questions = [*self.training, *self.held_out]
            made = self.each(
                questions, partial(self.prompt_maker.training_prompts, request), "preparing"
            )
            return {
                q.id: training_prompts for q, training_prompts in zip(questions, made, strict=True)
            }

        stored = self.folder.once("prompts", prepare)
        return {id: TrainingPrompts(**fields) for id, fields in stored.items()}

    def labels(
        self,
        prompts_by_id: Mapping[str, TrainingPrompts],
        job: Callable[[EvalContext, Question], Awaitable[object]],
        activity: str,
    ) -> dict[str, Any]:
        """Labels the training questions, and some held-out ones to measure the loss on."""
        most = min(MOST_LABELLED_FOR_LOSS, len(self.training) // 4 + 1)
        training, held_out = (
            [question for question in part if not prompts_by_id[question.id].left_out]
            for part in (self.training, self.held_out)
        )
        questions = training + held_out[:most] if training else []

        def label() -> dict[str, object]:
            made = zip(questions, self.each(questions, job, activity), strict=True)
            return {"labels": "model-labelled", "by_id": {q.id: it for q, it in made if it}}

        return dict(self.folder.once("labels", label)["by_id"]) if questions else {}

    def tally(
        self,
        prompts_by_id: Mapping[str, TrainingPrompts],
        labels: Mapping[str, object],
        unlabelled: str,
    ) -> dict[str, int]:
        """Counts what became of the training questions. It is an error if none is left."""
        fates = Counter(
            "used" if q.id in labels else prompts_by_id[q.id].left_out or unlabelled
            for q in self.training
        )
        if not fates["used"]:
            reasons = "; ".join(f"{fate} ({count})" for fate, count in fates.items())
            hint = "Check --databases and the gold SQL with `nl2sql eval`, and use a new --out."
            if PROTECTED in fates:
                hint = (
                    "A trained model serves every caller. If all may know these,"
                    " add --include-protected and use a new --out."
                )
            raise Nl2sqlError(f"every question was left out: {reasons}", hint=hint)
        return dict(fates.most_common())
