"""Turns a question into prompts to train on, or says why it must be left out."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.schema import Table, digest
from nl2sql_engine.generation.prompt_knowledge import PromptKnowledge
from nl2sql_engine.generation.task import Task
from nl2sql_engine.model.base import Request
from nl2sql_lab.evaluation.context import EvalContext
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.query_shape import QueryShape
from nl2sql_lab.training.privacy import is_protected

NOISY_PROMPTS = 3
MOST_NOISE_TABLES = 2
NOISE_COLUMN_SHARE = 0.6
PROTECTED = "on protected tables or personal data"
OUT_OF_REACH = "a table of the gold SQL does not exist, or was not retrieved"


@dataclass(frozen=True)
class TrainingPrompts:
    """The prompts that one question gives for training, or the reason why it is left out."""

    left_out: str = ""
    prompt: str = ""
    """The prompt with the whole schema, as a question gets it in service."""
    noisy_prompts: Sequence[str] = ()
    hardness: str = ""
    source: str = ""
    database: str = ""
    tables: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Example:
    """One reply to learn by supervised training, with its prompts."""

    prompts: Sequence[str]
    """The variants of the prompt. Each epoch takes the next."""
    reply: str
    weight: float = 1


@dataclass(frozen=True)
class Rollout:
    """One reply that the model drew during PPO, with its reward."""

    prompt: str
    reply: str
    tokens: Sequence[int]
    """The tokens as they were drawn, which is not always how the reply would be encoded."""
    reward: float = 0


@dataclass(frozen=True)
class PromptMaker:
    """The maker of training prompts, which leaves out what not every caller may see."""

    seed: int
    with_protected: bool

    def for_everyone(self, task: Task) -> Task:
        """Returns the task without other people's examples and without protected tables."""
        tables = [t for t in task.selection.tables if self.with_protected or not t.protected]
        return replace(
            task, selection=_with_only(tables, task.selection), prompt_knowledge=PromptKnowledge()
        )

    async def training_prompts(
        self, request: Callable[[Task], Request], eval_context: EvalContext, question: Question
    ) -> TrainingPrompts:
        async def job(task: Task) -> TrainingPrompts:
            golds = [QueryShape(gold, task.dialect.sqlglot) for gold in question.golds]
            if not self.with_protected and any(is_protected(gold, task) for gold in golds):
                return TrainingPrompts(PROTECTED)
            task, gold = self.for_everyone(task), golds[0]
            shown, scope = task.selection, task.session.scope
            if not (gold.tables and gold.tables <= {t.name.name.lower() for t in shown.tables}):
                return TrainingPrompts(OUT_OF_REACH)
            chance = random.Random(digest((self.seed, question.id)))
            noisy = [with_noise(shown, gold, chance) for _ in range(NOISY_PROMPTS)]
            prompt, *others = (request(replace(task, selection=s)).prompt for s in [shown, *noisy])
            tables = [table.name for table in shown.tables]
            return TrainingPrompts(
                "", prompt, others, gold.hardness, scope.source, scope.database, tables
            )

        made = await eval_context.do(question, job)
        return TrainingPrompts(made.message) if isinstance(made, Nl2sqlError) else made


def with_noise(shown: Selection, gold: QueryShape, chance: random.Random) -> Selection:
    """Keeps what the gold uses, and a random part of the rest (QBridge, equation 10)."""
    used = [table for table in shown.tables if table.name.name.lower() in gold.tables]
    others = [table for table in shown.tables if table not in used]
    noise = chance.sample(others, min(len(others), chance.randint(0, MOST_NOISE_TABLES)))
    keys = [key for table in shown.tables for key in table.foreign_keys]
    joined = {name for key in keys for name in (*key.columns, *key.parent_columns)}

    def thinned(table: Table) -> Table:
        kept = [
            column
            for column in table.columns
            if column.name in (*table.primary_key, *joined)
            or column.name.lower() in gold.columns
            or chance.random() < NOISE_COLUMN_SHARE
        ]
        return replace(table, columns=tuple(kept or table.columns))

    return _with_only(list(map(thinned, used + noise)), shown)


def _with_only(tables: Sequence[Table], shown: Selection) -> Selection:
    columns = {table.name: {column.name for column in table.columns} for table in tables}
    linked = (
        replace(table, foreign_keys=tuple(k for k in table.foreign_keys if k.parent in columns))
        for table in tables
    )
    values = (found for found in shown.values if found.column in columns.get(found.table, ()))
    return replace(shown, tables=tuple(linked), values=tuple(values))
