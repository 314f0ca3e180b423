"""The rewrite strategy, QBridge: restates the question clause by clause before writing SQL."""

from nl2sql_engine.generation.abstention import raise_if_declined
from nl2sql_engine.generation.draft import Draft
from nl2sql_engine.generation.strategies.direct import direct
from nl2sql_engine.generation.strategies.review import edits_in, review
from nl2sql_engine.generation.strategies.voting import vote
from nl2sql_engine.generation.task import Task

LONGEST_RESTATEMENT = 2000


async def rewrite(task: Task) -> Draft:
    gold_query = ""
    with task.budget.extra(calls_in_reserve=1):
        gold_query = await _restate(task)
        gold_query = await _audited(task, gold_query)
    guidance = gold_query and task.prompts.part("restated", gold_query=gold_query)
    draft = await direct(task, guidance)
    if (samples := task.options.samples or 1) > 1:
        draft = await vote(task, draft, samples, guidance) or draft
    return await review(task, draft, guidance)


async def _restate(task: Task) -> str:
    reply = await task.words(task.prompts.request("restate"), task.auxiliary.rewriter)
    raise_if_declined(reply)
    gold_query = reply[:LONGEST_RESTATEMENT]
    task.note(f"restated it: {gold_query}")
    return gold_query


async def _audited(task: Task, gold_query: str) -> str:
    edits = edits_in(await task.consult("audit", gold_query=gold_query))
    task.note(f"reviewed the restatement: {' '.join(edits) or 'no edits'}")
    if edits:
        refined = await task.consult("refine", gold_query=gold_query, edits="\n".join(edits))
        gold_query = refined[:LONGEST_RESTATEMENT] or gold_query
        task.note(f"refined it: {gold_query}")
    return gold_query
