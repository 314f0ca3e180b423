"""What both trainings are given."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.model.base import Request
from nl2sql_engine.strategies.task import Task
from nl2sql_lab.desk import Desk
from nl2sql_lab.questions import Question
from nl2sql_lab.training.material import PROTECTED, Material, Preparer
from nl2sql_lab.training.rewards import Costs
from nl2sql_lab.training.run_folder import RunFolder

T = TypeVar("T")

MOST_LABELLED_FOR_LOSS = 30


class Each(Protocol):
    """Does a job on each question, at the desk of its database."""

    def __call__(
        self,
        questions: Sequence[Question],
        job: Callable[[Desk, Question], Awaitable[T]],
        activity: str,
    ) -> list[T]: ...


@dataclass(frozen=True)
class Trained:
    product: Path
    """What the settings can name; or a checkpoint's folder, which only a model server can run."""
    data: Mapping[str, int]
    measures: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    """Of the student on held-out questions, at each point of the training."""
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    costs: Costs | None = None


@dataclass(frozen=True)
class Course:
    folder: RunFolder
    each: Each
    preparer: Preparer
    training: Sequence[Question]
    held_out: Sequence[Question]
    base: Path
    epochs: int
    seed: int

    def materials(self, request: Callable[[Task], Request]) -> dict[str, Material]:
        def prepare() -> dict[str, Material]:
            questions = [*self.training, *self.held_out]
            made = self.each(questions, partial(self.preparer.material, request), "preparing")
            return {q.id: material for q, material in zip(questions, made, strict=True)}

        stored = self.folder.once("prompts", prepare)
        return {id: Material(**fields) for id, fields in stored.items()}

    def labels(
        self,
        materials: Mapping[str, Material],
        job: Callable[[Desk, Question], Awaitable[object]],
        activity: str,
    ) -> dict[str, Any]:
        """For the training questions, and for some held-out ones to measure the loss on."""
        most = min(MOST_LABELLED_FOR_LOSS, len(self.training) // 4 + 1)
        training, held_out = (
            [question for question in part if not materials[question.id].left_out]
            for part in (self.training, self.held_out)
        )
        questions = training + held_out[:most] if training else []

        def label() -> dict[str, object]:
            made = zip(questions, self.each(questions, job, activity), strict=True)
            return {"labels": "model-labelled", "by_id": {q.id: it for q, it in made if it}}

        return dict(self.folder.once("labels", label)["by_id"]) if questions else {}

    def tally(
        self, materials: Mapping[str, Material], labels: Mapping[str, object], unlabelled: str
    ) -> dict[str, int]:
        """What became of the training questions. It is an error if none is left."""
        fates = Counter(
            "used" if q.id in labels else materials[q.id].left_out or unlabelled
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
