"""TALENT's paths: ways to split a question, each run to see how it goes and what it costs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from nl2sql_engine.grammars import LINE, OF_PROMPT
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.strategies.draft import Draft
from nl2sql_engine.strategies.precedents import Precedent
from nl2sql_engine.strategies.task import Task
from nl2sql_engine.strategies.tree import parts_in, plan_request, tree
from nl2sql_lab.desk import Desk
from nl2sql_lab.questions import Question
from nl2sql_lab.training.material import Material, Preparer
from nl2sql_lab.training.rewards import Costs, Outcome

SIMPLE = "Simple"
_PLAN = re.compile(rf"{SIMPLE}|1\. {LINE}\n2\. {LINE}(\n3\. {LINE})?")


def is_plan(text: str) -> bool:
    """In the form that an embedded planner is held to."""
    return bool(_PLAN.fullmatch(text.strip()))


async def run_plan(plan: str, desk: Desk, question: Question) -> Outcome | None:
    """None if the gold SQL fails."""

    async def follow(task: Task) -> Draft:
        return await tree(task, plan)

    item = await desk.score(question, follow)
    return None if item.correct is None else Outcome.of(item)


async def collect_paths(
    preparer: Preparer, count: int, desk: Desk, question: Question
) -> dict[str, Outcome]:
    """By their plan. One does not split at all, since a model may never propose that."""

    teacher = ModelCalls(desk.teacher, 1) if desk.teacher else None

    async def proposed(sample: int, task: Task) -> str:
        task = preparer.for_everyone(task)
        request = plan_request(task, remark=task.brief.part("split_anyway"))
        request = replace(request, sample=sample, grammar=OF_PROMPT["split_anyway"])
        parts = parts_in(await task.words(request, teacher))
        return "\n".join(f"{number}. {part.strip()}" for number, part in enumerate(parts, 1))

    proposals = [await desk.do(question, partial(proposed, sample)) for sample in range(count - 1)]
    plans = dict.fromkeys([SIMPLE, *(p for p in proposals if isinstance(p, str) and is_plan(p))])
    return {plan: outcome for plan in plans if (outcome := await run_plan(plan, desk, question))}


def as_precedents(
    question: Question, material: Material, paths: Mapping[str, Outcome], costs: Costs
) -> Sequence[Precedent]:
    """The best and the worst, if the best one works."""
    ranked = sorted(paths, key=lambda plan: (not paths[plan].success, costs.norm(paths[plan])))
    if len(ranked) < 2 or not paths[ranked[0]].success:
        return ()
    place = material.source, material.database, material.tables
    return [Precedent(*place, question.text, good=ranked[0], bad=ranked[-1])]
