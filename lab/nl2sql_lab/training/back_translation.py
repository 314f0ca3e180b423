"""QBridge's distilled back-translation: Gold Queries that are known to lead back to the gold."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from nl2sql_engine.grammars import LINE
from nl2sql_engine.knowledge.lessons import Lessons
from nl2sql_engine.model.base import Request
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.strategies.direct import direct
from nl2sql_engine.strategies.draft import Draft
from nl2sql_engine.strategies.task import Task
from nl2sql_engine.wording.query import SLOTS, in_slots
from nl2sql_lab.desk import Desk
from nl2sql_lab.questions import Question
from nl2sql_lab.training.material import Preparer

CANDIDATES = 3
_GOLD_QUERY = re.compile(
    rf"Select: {LINE}\nFrom: {LINE}" + "".join(rf"(\n{slot}: {LINE})?" for slot in SLOTS[2:])
)


def restating(task: Task) -> Request:
    return task.brief.request("restate")


def is_gold_query(text: str) -> bool:
    """In the form that an embedded rewriter is held to."""
    return bool(_GOLD_QUERY.fullmatch(text.strip()))


async def verified_gold_query(preparer: Preparer, desk: Desk, question: Question) -> str:
    """Empty if no candidate's SQL gives the gold result."""
    async for candidate in _candidates(preparer, desk, question):
        if is_gold_query(candidate):
            item = await desk.score(question, partial(_from_words_alone, candidate))
            if item.correct:
                return candidate
    return ""


async def _candidates(preparer: Preparer, desk: Desk, question: Question) -> AsyncIterator[str]:
    gold = question.golds[0]
    if not desk.teacher:
        yield in_slots(gold, desk.engine.dialect.sqlglot)
        return
    teacher = ModelCalls(desk.teacher, 1)

    async def taught(sample: int, task: Task) -> str:
        task = preparer.for_everyone(task)
        request = task.brief.request("back_translate", restate=restating(task).prompt, sql=gold)
        return await task.words(replace(request, sample=sample), teacher)

    for sample in range(CANDIDATES):
        if isinstance(candidate := await desk.do(question, partial(taught, sample)), str):
            yield candidate


async def _from_words_alone(gold_query: str, task: Task) -> Draft:
    """With the question or a like example in view, a wrong restatement could pass."""
    once = replace(task.options, attempts=1)
    alone = replace(task, question=gold_query, context="", lessons=Lessons(), options=once)
    return await direct(alone)
