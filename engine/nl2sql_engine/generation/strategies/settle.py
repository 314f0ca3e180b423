"""Decides what becomes of SQL about which there are doubts."""

from contextlib import suppress
from dataclasses import replace

from nl2sql_catalog.errors import NotReadOnly, Unanswerable
from nl2sql_engine.doubts.doubt import Doubt
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.abstention import MissingData, in_doubt
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.strategies.voting import SAMPLES, sample
from nl2sql_engine.generation.task import Task


async def settle(task: Task, draft: Draft) -> Draft:
    """Returns the draft or a better one, with the doubts that remain about it."""
    if draft.is_settled:
        return draft
    doubts = await task.doubts(draft)
    if new := [doubt for doubt in doubts if doubt.text not in task.raised_doubts]:
        task.raised_doubts.update(doubt.text for doubt in new)
        for doubt in new:
            task.note(f"had a doubt: {doubt.text}")
        if task.calls.model.is_small:
            draft = await _sample_again(task, draft)
        else:
            draft = await _show_model(task, draft, doubts)
        doubts = await task.doubts(draft)
    if task.calls.model.is_small and any(doubt.is_grave for doubt in doubts):
        raise in_doubt([doubt.text for doubt in doubts], draft.checked.sql)
    if doubts:
        draft = draft.weighed(confidence.DOUBT)
    return replace(draft, doubts=(*draft.doubts, *doubts), is_settled=True)


async def _show_model(task: Task, draft: Draft, doubts: list[Doubt]) -> Draft:
    listed = "\n".join(f"- {doubt.text}. {doubt.advice}" for doubt in doubts)
    request = task.prompts.sql_request(task.prompts.part("doubt", sql=draft.sql, doubts=listed))
    with task.budget.extra(), suppress(RejectedSql, NotReadOnly):
        try:
            other = await task.write(request)
        except MissingData:
            raise  # The model has withdrawn its SQL.
        except Unanswerable:
            return draft
        if other.checked.sql == draft.checked.sql:
            task.note("the model stood by its SQL")
        elif await _may_replace(task, draft, other):
            task.note("the model rewrote its SQL")
            return replace(other, reading=other.reading or draft.reading)
    return draft


async def _sample_again(task: Task, draft: Draft) -> Draft:
    """Looks for a sample without doubts, since a small model cannot weigh one."""
    samples = task.options.samples or SAMPLES
    with task.budget.extra():
        for number in range(1, samples):
            other = await sample(task, "", number)
            if other and not await task.doubts(other) and await _may_replace(task, draft, other):
                task.note("took a sample about which there is no doubt")
                return other.weighed(confidence.RETRY)
    return draft


async def _may_replace(task: Task, draft: Draft, other: Draft) -> bool:
    return not ((await task.trial(other)).failure or await task.evades_blank(draft, other))
