"""Runs the strategy that was chosen, and judges what it came to."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from nl2sql_catalog.errors import NotReadOnly, Unanswerable
from nl2sql_engine.databases.dialect import checked_today
from nl2sql_engine.doubts.doubt import Doubt
from nl2sql_engine.english.dates import needs_today
from nl2sql_engine.english.phrasing import is_vague
from nl2sql_engine.explain.wording.query import in_plain_words
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.abstention import in_doubt, is_relabelled, too_unsure
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.strategies.agent import agent
from nl2sql_engine.generation.strategies.auto import auto
from nl2sql_engine.generation.strategies.direct import direct
from nl2sql_engine.generation.strategies.rewrite import rewrite
from nl2sql_engine.generation.strategies.settle import settle
from nl2sql_engine.generation.strategies.tree import tree
from nl2sql_engine.generation.task import Task
from nl2sql_engine.options import strategy_named

STRATEGIES: dict[str, Callable[[Task], Awaitable[Draft]]] = {
    strategy.__name__: strategy for strategy in (auto, direct, rewrite, tree, agent)
}


async def with_strategy(task: Task) -> tuple[Task, str]:
    """Returns the task as its strategy is to get it, and the name of that strategy."""
    name = strategy_named(task.session.strategy) or task.options.strategy
    if task.slots and name != "direct":  # The others run parts of a question, which needs values.
        name = "auto"
    is_strong = not task.calls.model.is_small
    if is_strong or needs_today(f"{task.question} {task.context}"):
        task = replace(task, today=await checked_today(task.session))
    return replace(task, may_look=is_strong and name == "auto"), name


async def write_sql(task: Task) -> Draft:
    """Runs the chosen strategy, and returns its SQL if that is trustworthy enough."""
    task, name = await with_strategy(task)
    task.note(f"used the strategy {name}")
    draft = await _true_to_definitions(task, await STRATEGIES[name](task))
    draft = await settle(task, draft)
    if name != "direct":
        await task.trial(draft)  # If the strategy has not, since SQL that fails is never pinned.
    # Lacking the data, a small model counts whatever there is, and calls it what was asked for.
    is_stretch = task.calls.model.is_small and is_relabelled(
        draft.sql, task.undefined_words, task.selection
    )
    draft = draft.weighed(confidence.FOREIGN_LABEL) if is_stretch else draft
    if task.trace.has_probabilities:
        draft = _calibrated(task, draft)
    if draft.doubts and task.options.on_doubt == "refuse":
        raise in_doubt([doubt.text for doubt in draft.doubts], draft.checked.sql)
    if draft.confidence < task.options.min_confidence:
        raise too_unsure(draft.confidence, task.options.min_confidence)
    if (is_stretch or is_vague(task.question)) and not draft.reading:
        return replace(draft, reading=in_plain_words(draft.checked.sql, task.dialect.sqlglot))
    return draft


def _calibrated(task: Task, draft: Draft) -> Draft:
    """Gives a small model's draft its final confidence, and a doubt if that is low."""
    sure = confidence.calibrated(draft.confidence, task.question, draft.checked.sql)
    sure = min(sure, task.most_confidence)
    text = f"the model is unsure of this SQL (confidence {sure:.2f}), so check what it counts"
    doubts = (Doubt(text, is_grave=False),) if sure < confidence.LOW else ()
    return replace(draft, confidence=sure, doubts=(*draft.doubts, *doubts))


async def _true_to_definitions(task: Task, draft: Draft) -> Draft:
    """Reminds the model of a definition that its SQL ignores.

    The draft stays if the model insists, since it may have written the same in another way.
    """
    ignored = ", ".join(task.prompt_knowledge.ignored_by(draft.checked, task.dialect))
    if not ignored or draft.basis:  # A verified template is right as it is.
        return draft
    task.note(f"the SQL does not follow the {ignored}")
    with task.budget.extra(), suppress(RejectedSql, NotReadOnly, Unanswerable):
        reminder = task.prompts.part("ignored", reply=draft.sql, labels=ignored)
        other = await task.write(task.prompts.sql_request(reminder))
        still_ignored = task.prompt_knowledge.ignored_by(other.checked, task.dialect)
        if not (still_ignored or (await task.trial(other)).failure):
            return other.weighed(confidence.RETRY)
    return draft.weighed(confidence.OBJECTION)
