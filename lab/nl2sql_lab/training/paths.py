"""TALENT's paths: ways to split a question, each run to see how it goes and what it costs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from nl2sql_engine.generation.draft import Draft
from nl2sql_engine.generation.plan_examples import PlanExample
from nl2sql_engine.generation.strategies.tree import parts_in, plan_request, tree
from nl2sql_engine.generation.task import Task
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.prompts.gbnf import LINE, OF_PROMPT
from nl2sql_lab.evaluation.context import EvalContext
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.training.rewards import Costs, Outcome
from nl2sql_lab.training.training_prompts import PromptMaker, TrainingPrompts

SIMPLE = "Simple"
_PLAN = re.compile(rf"{SIMPLE}|1\. {LINE}\n2\. {LINE}(\n3\. {LINE})?")


def is_plan(text: str) -> bool:
    """True if the text has the form that an embedded planner is held to."""
    return bool(_PLAN.fullmatch(text.strip()))


async def run_plan(plan: str, eval_context: EvalContext, question: Question) -> Outcome | None:
    """Answers a question by a plan, and returns how it went, or None if the gold SQL fails."""

    async def follow(task: Task) -> Draft:
        return await tree(task, plan)

    item = await eval_context.score(question, follow)
    return None if item.correct is None else Outcome.of(item)


async def collect_paths(
    prompt_maker: PromptMaker, count: int, eval_context: EvalContext, question: Question
) -> dict[str, Outcome]:
    """Returns outcomes by plan. One plan does not split, since a model may never propose that."""

    teacher = ModelCalls(eval_context.teacher, 1) if eval_context.teacher else None

    async def proposed(sample: int, task: Task) -> str:
        task = prompt_maker.for_everyone(task)
        request = plan_request(task, remark=task.prompts.part("split_anyway"))
        request = replace(request, sample=sample, grammar=OF_PROMPT["split_anyway"])
        parts = parts_in(await task.words(request, teacher))
        return "\n".join(f"{number}. {part.strip()}" for number, part in enumerate(parts, 1))

    proposals = [
        await eval_context.do(question, partial(proposed, sample)) for sample in range(count - 1)
    ]
    plans = dict.fromkeys([SIMPLE, *(p for p in proposals if isinstance(p, str) and is_plan(p))])
    return {
        plan: outcome for plan in plans if (outcome := await run_plan(plan, eval_context, question))
    }


def as_plan_examples(
    question: Question,
    training_prompts: TrainingPrompts,
    paths: Mapping[str, Outcome],
    costs: Costs,
) -> Sequence[PlanExample]:
    """Pairs the best plan with the worst, if the best one works."""
    ranked = sorted(paths, key=lambda plan: (not paths[plan].success, costs.norm(paths[plan])))
    if len(ranked) < 2 or not paths[ranked[0]].success:
        return ()
    place = training_prompts.source, training_prompts.database, training_prompts.tables
    return [PlanExample(*place, question.text, good=ranked[0], bad=ranked[-1])]
