"""QBridge's loop: run the SQL, read it back into words, and edit it until both are in order."""

import re
from dataclasses import replace

from nl2sql_catalog.errors import NotReadOnly, Unanswerable
from nl2sql_engine import confidence
from nl2sql_engine.strategies.draft import Draft, Rejected
from nl2sql_engine.strategies.task import Task
from nl2sql_engine.wording.query import in_plain_words

ROUNDS = 3
MOST_EDITS = 8
_EDIT = re.compile(r"^\W*Edit\W*:\W*(?!none\b|no\b|n/a)(\w.*)", re.MULTILINE | re.IGNORECASE)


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
    """None unless it is a change that runs."""
    wishes = task.brief.part("edits", sql=draft.sql, edits="\n".join(edits))
    try:
        edited = await task.write(task.brief.sql_request(guidance, wishes))
    except Rejected as failure:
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
