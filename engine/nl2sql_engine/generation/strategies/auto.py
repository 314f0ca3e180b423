"""The auto strategy, which starts with one call and spends more only when there is cause."""

from nl2sql_catalog.errors import Unanswerable
from nl2sql_engine.english.phrasing import is_complex
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.abstention import MissingData, invented_for, no_usable_sql
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.filter_values import filter_values
from nl2sql_engine.generation.strategies.agent import agent
from nl2sql_engine.generation.strategies.direct import direct
from nl2sql_engine.generation.strategies.review import review
from nl2sql_engine.generation.strategies.rewrite import rewrite
from nl2sql_engine.generation.strategies.settle import settle
from nl2sql_engine.generation.strategies.tree import tree
from nl2sql_engine.generation.strategies.voting import SAMPLES, vote
from nl2sql_engine.generation.task import Task

SURE_ENOUGH = 0.65


async def auto(task: Task) -> Draft:
    is_hard = is_complex(task.question, task.selection.core)
    task.note(f"took the question for {'complex' if is_hard else 'simple'}")
    if is_hard and task.auxiliary.auto_rewrites:
        draft = await rewrite(task)
    elif task.calls.model.is_small:
        draft = await _by_sampling(task)
    else:
        draft = await _by_reasoning(task, is_hard=is_hard)
    return draft.weighed(confidence.BLANK_RESULT) if await _is_suspect(task, draft) else draft


async def _by_sampling(task: Task) -> Draft:
    """Samples a small model, which repeats a mistake if shown it but often avoids it by chance."""
    samples = task.options.samples or SAMPLES
    try:
        draft = await task.write(task.prompts.sql_request())
    except RejectedSql as failure:
        task.note(f"the first SQL failed: {failure.error.message}")
        # Another sample would only put some other column in the place of the missing one.
        is_missing = invented_for(failure, task.undefined_words, task.selection)
        if not is_missing and (winner := await vote(task, None, samples)):
            return winner
        raise no_usable_sql(failure, task.undefined_words, task.selection) from None
    task.note("the first SQL passed the guard and the planner")
    if draft.confidence >= SURE_ENOUGH and not await _is_suspect(task, draft):
        return draft
    return await vote(task, draft, samples) or draft


async def _by_reasoning(task: Task, *, is_hard: bool) -> Draft:
    try:
        draft = await direct(task)
    except Unanswerable as refusal:
        if len(task.selection.tables) < len(task.retriever.names):
            task.note("turned to the agent, which can look beyond the tables shown")
            return await agent(task)
        if not is_hard or isinstance(refusal, MissingData):
            raise
        task.note("turned to the tree")
        return await tree(task)
    draft = await settle(task, draft)
    return await review(task, draft) if is_hard or await _is_suspect(task, draft) else draft


async def _is_suspect(task: Task, draft: Draft) -> bool:
    """True if the SQL fails when run, or a value or join that the model chose leaves no rows."""
    trial = await task.trial(draft)
    has_choices = filter_values(draft.sql, task.dialect.sqlglot) or draft.checked.tables[1:]
    is_explained = draft.is_settled and draft.doubts
    return bool(trial.failure or (trial.is_blank and has_choices and not is_explained))
