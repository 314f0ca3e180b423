"""The tree strategy, TALENT: splits a question into sub-tasks, and builds its SQL from theirs."""

import re
from dataclasses import dataclass, field

from nl2sql_catalog.errors import QueryError
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.plan_examples import shown_for
from nl2sql_engine.generation.strategies.direct import direct
from nl2sql_engine.generation.task import Task
from nl2sql_engine.model.base import Request

DEPTH = 2
MOST_PARTS = 4
TRIES_OF_A_LEAF = 2
REBUILDS = 2
_PART = re.compile(r"^[ *]*\d+[.)][ *]+(\S.*)", re.MULTILINE)


class _DeadEnd(Exception):
    """Says which sub-task failed, and how."""


@dataclass
class _Tree:
    task: Task
    solved: list[str] = field(default_factory=list)
    """The leaves that have run, each with its SQL."""
    rebuilds: int = 0

    @property
    def progress(self) -> str:
        return (
            self.task.prompts.part("solved", steps="\n\n".join(self.solved)) if self.solved else ""
        )

    async def split(self, goal: str, setback: str = "") -> list[str]:
        """Asks the model for the parts of a goal. A simple goal has none."""
        reply = await self.task.consult("split", goal=goal, progress=self.progress, setback=setback)
        return self.noted(goal, parts_in(reply, at_least=1 if setback else 2))

    def noted(self, goal: str, parts: list[str]) -> list[str]:
        outcome = f"splits into: {' | '.join(parts)}" if parts else "is simple"
        self.task.note(f'"{goal}" {outcome}')
        return parts

    async def solve(self, goal: str, parts: list[str], depth: int) -> None:
        """Solves the parts in order. One that fails is planned anew, with those after it."""
        while parts:
            part, *parts = parts
            try:
                below = await self.split(part) if depth < DEPTH else []
                await (self.solve(part, below, depth + 1) if below else self._build(part))
            except _DeadEnd as dead_end:
                if self.rebuilds == REBUILDS:
                    raise
                self.rebuilds += 1
                self.task.note(f'pruned "{part}", to rebuild the rest of "{goal}"')
                setback = self.task.prompts.part("setback", failure=str(dead_end))
                if not (parts := await self.split(goal, setback)):
                    raise

    async def _build(self, goal: str) -> None:
        task, feedback = self.task, ""
        for _ in range(TRIES_OF_A_LEAF):
            step = task.prompts.part("step", goal=goal)
            try:
                draft = await task.write(task.prompts.sql_request(self.progress, step, feedback))
                if (trial := await task.trial(draft)).failure:
                    raise RejectedSql(draft.sql, QueryError(trial.failure))
            except RejectedSql as failure:
                feedback = task.prompts.mistake(failure.written, failure.error)
                task.note(outcome := f'"{goal}" failed: {failure.error.message}')
            else:
                task.note(f'solved "{goal}": {trial}')
                self.solved.append(f"-- {goal} ({trial})\n{draft.sql}")
                return
        raise _DeadEnd(outcome)


def parts_in(reply: str, at_least: int = 2) -> list[str]:
    parts = _PART.findall(reply)[:MOST_PARTS]
    return parts if len(parts) >= at_least else []


def plan_request(task: Task, plan_examples: str = "", remark: str = "") -> Request:
    return task.prompts.request("split", goal=task.question, progress=plan_examples, setback=remark)


async def tree(task: Task, plan: str | None = None) -> Draft:
    """Solves sub-tasks, and then writes SQL for the whole question, so that no part is taken for
    it.

    A plan that is given, or comes from a planner, was judged as a whole: its parts are leaves.
    """
    work, planner = _Tree(task), task.auxiliary.planner
    plan_examples = _plan_examples(task) if plan is None else ""
    depth = DEPTH if plan is not None or planner or plan_examples else 1
    with task.budget.extra(calls_in_reserve=2):
        if plan is None:
            plan = await task.words(plan_request(task, plan_examples), planner)
        try:
            await work.solve(task.question, work.noted(task.question, parts_in(plan)), depth)
        except _DeadEnd:
            task.note("gave up on the sub-tasks that are left")
    return await direct(task, work.progress)


def _plan_examples(task: Task) -> str:
    scope, access = task.session.scope, task.retriever.access
    visible = (past for past in task.auxiliary.plan_examples if past.is_visible(scope, access))
    if shown := shown_for(task.question, visible):
        task.note("showed the model past paths")
    return shown
