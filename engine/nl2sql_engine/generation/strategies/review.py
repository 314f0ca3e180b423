"""QBridge's review loop, which runs SQL, reads it back in words, and has the model edit it."""

import re
from dataclasses import replace

from nl2sql_catalog.errors import NotReadOnly, Unanswerable
from nl2sql_engine.explain.wording.query import in_plain_words
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.task import Task

ROUNDS = 3
MOST_EDITS = 8
_EDIT = re.compile(r"^[^\w\n]*+Edit[^\w\n:]*+:\W*+(?!none\b|no\b|n/a)(\w.*)", re.M | re.IGNORECASE)


def edits_in(review: str) -> list[str]:
    return _EDIT.findall(review)[:MOST_EDITS]


async def review(task: Task, draft: Draft, guidance: str = "") -> Draft:
    with task.budget.extra():
        for _ in range(ROUNDS):
            trial = await task.trial(draft)
            words = in_plain_words(draft.sql, task.dialect.sqlglot)
            fields = {"guidance": guidance, "sql": draft.sql, "outcome": str(trial)}
            edits = edits_in(await task.consult("deduce", words=words, **fields))
            edits += [f"Avoid that {trial.failure}."] if trial.failure else []
            task.note(f"ran the SQL ({trial}) and read it back: {' '.join(edits) or 'it fits'}")
            if not edits:
                return draft.weighed(confidence.APPROVAL)
            if not (edited := await _edited(task, draft, guidance, edits)):
                return draft.weighed(confidence.OBJECTION)
            draft = edited
    return draft


async def _edited(task: Task, draft: Draft, guidance: str, edits: list[str]) -> Draft | None:
    """Returns the edited draft, or None unless it is a change that runs."""
    wishes = task.prompts.part("edits", sql=draft.sql, edits="\n".join(edits))
    try:
        edited = await task.write(task.prompts.sql_request(guidance, wishes))
    except RejectedSql as failure:
        task.note(f"the edited SQL failed: {failure.error.message}")
        return None
    except (Unanswerable, NotReadOnly) as refusal:
        task.note(f"the edit was refused: {refusal.message}")
        return None
    if edited.checked.sql == draft.checked.sql or (await task.trial(edited)).failure:
        return None
    if await task.evades_blank(draft, edited):
        task.note("kept the SQL: the edit finds rows by dropping a condition")
        return None
    return replace(edited, reading=edited.reading or draft.reading)
