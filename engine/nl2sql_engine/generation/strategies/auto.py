"""The auto strategy, which starts with one call and spends more only when there is cause."""

from contextlib import suppress

from nl2sql_catalog.errors import NotReadOnly, QueryError, Unanswerable
from nl2sql_engine.english.phrasing import is_complex
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.abstention import MissingData, invents_a_name, no_usable_sql
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.filter_values import filter_values
from nl2sql_engine.generation.looks import Look
from nl2sql_engine.generation.strategies.direct import direct
from nl2sql_engine.generation.strategies.rewrite import rewrite
from nl2sql_engine.generation.strategies.settle import settle
from nl2sql_engine.generation.strategies.voting import SAMPLES, vote
from nl2sql_engine.generation.task import Task

SURE_ENOUGH = 0.65


async def auto(task: Task) -> Draft:
    may_rewrite = task.auxiliary.auto_rewrites and not task.slots
    if may_rewrite and is_complex(task.question, task.selection.core):
        task.note("took the question for complex")
        draft = await rewrite(task)
    elif task.calls.model.is_small:
        draft = await _by_sampling(task)
    else:
        draft = await _by_looking(task)
    return draft.weighed(confidence.BLANK_RESULT) if await _is_suspect(task, draft) else draft


async def _by_sampling(task: Task) -> Draft:
    """Samples a small model, which repeats a mistake if shown it but often avoids it by chance."""
    samples = task.options.samples or SAMPLES
    try:
        draft = await task.write(task.prompts.sql_request())
    except RejectedSql as failure:
        task.note(f"the first SQL failed: {failure.error.message}")
        # Another sample would only put some other column in the place of the missing one.
        is_missing = invents_a_name(failure, task.undefined_words, task.selection)
        if not is_missing and (winner := await vote(task, None, samples)):
            return winner
        raise no_usable_sql(failure) from None
    task.note("the first SQL passed the guard and the planner")
    if draft.confidence >= SURE_ENOUGH and not await _is_suspect(task, draft):
        return draft
    return await vote(task, draft, samples) or draft


async def _by_looking(task: Task) -> Draft:
    """Calls a strong model again only with new evidence: a look, a failed trial or a doubt."""
    try:
        draft = await direct(task)
    except MissingData as refusal:
        if task.findings or not await task.looker.unseen_matches(refusal.missing):
            raise
        await task.look([Look("find", refusal.missing)])
        draft = await direct(task)
    return await settle(task, await _past_failure(task, draft))


async def _past_failure(task: Task, draft: Draft) -> Draft:
    """Has the model correct SQL that fails when it is run."""
    if failure := (await task.trial(draft)).failure:
        task.note(f"the SQL failed its trial, as {failure}")
        with task.budget.extra(), suppress(RejectedSql, NotReadOnly, Unanswerable):
            mistake = task.prompts.mistake(draft.sql, QueryError(failure))
            other = await task.write(task.prompts.sql_request(mistake))
            if not (await task.trial(other)).failure:
                return other.weighed(confidence.RETRY)
    return draft


async def _is_suspect(task: Task, draft: Draft) -> bool:
    """True if the SQL fails when run, or a value or join that the model chose leaves no rows."""
    trial = await task.trial(draft)
    has_choices = filter_values(draft.sql, task.dialect.sqlglot) or draft.checked.tables[1:]
    is_explained = draft.is_settled and draft.doubts
    return bool(trial.failure or (trial.is_blank and has_choices and not is_explained))
