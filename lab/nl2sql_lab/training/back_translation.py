"""QBridge's distilled back-translation: Gold Queries that are known to lead back to the gold."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from nl2sql_engine.explain.wording.query import SLOTS, in_slots
from nl2sql_engine.generation.draft import Draft
from nl2sql_engine.generation.prompt_knowledge import PromptKnowledge
from nl2sql_engine.generation.strategies.direct import direct
from nl2sql_engine.generation.task import Task
from nl2sql_engine.model.base import Request
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.prompts.gbnf import LINE
from nl2sql_lab.evaluation.context import EvalContext
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.training.training_prompts import PromptMaker

CANDIDATES = 3
_GOLD_QUERY = re.compile(
    rf"Select: {LINE}\nFrom: {LINE}" + "".join(rf"(\n{slot}: {LINE})?" for slot in SLOTS[2:])
)


def restating(task: Task) -> Request:
    return task.prompts.request("restate")


def is_gold_query(text: str) -> bool:
    """True if the text has the form that an embedded rewriter is held to."""
    return bool(_GOLD_QUERY.fullmatch(text.strip()))


async def verified_gold_query(
    prompt_maker: PromptMaker, eval_context: EvalContext, question: Question
) -> str:
    """Returns a Gold Query whose SQL gives the gold result, or "" if no candidate does."""
    async for candidate in _candidates(prompt_maker, eval_context, question):
        if is_gold_query(candidate):
            item = await eval_context.score(question, partial(_from_words_alone, candidate))
            if item.correct:
                return candidate
    return ""


async def _candidates(
    prompt_maker: PromptMaker, eval_context: EvalContext, question: Question
) -> AsyncIterator[str]:
    gold = question.golds[0]
    if not eval_context.teacher:
        yield in_slots(gold, eval_context.engine.dialect.sqlglot)
        return
    teacher = ModelCalls(eval_context.teacher, 1)

    async def taught(sample: int, task: Task) -> str:
        task = prompt_maker.for_everyone(task)
        request = task.prompts.request("back_translate", restate=restating(task).prompt, sql=gold)
        return await task.words(replace(request, sample=sample), teacher)

    for sample in range(CANDIDATES):
        if isinstance(candidate := await eval_context.do(question, partial(taught, sample)), str):
            yield candidate


async def _from_words_alone(gold_query: str, task: Task) -> Draft:
    """Writes SQL from the restatement alone, since with the question a wrong one could pass."""
    once = replace(task.options, attempts=1)
    alone = replace(
        task, question=gold_query, context="", prompt_knowledge=PromptKnowledge(), options=once
    )
    return await direct(alone)
