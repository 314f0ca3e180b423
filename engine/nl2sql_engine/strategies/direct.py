"""Asks the model for the SQL outright, and shows it its mistake a few times."""

from nl2sql_engine import confidence
from nl2sql_engine.strategies.abstention import no_usable_sql
from nl2sql_engine.strategies.draft import Draft, Rejected
from nl2sql_engine.strategies.task import Task


async def direct(task: Task, guidance: str = "") -> Draft:
    """`guidance` is what another strategy has worked out so far."""
    failures: list[Rejected] = []
    for attempt in range(1, task.options.attempts + 1):
        feedback = [task.brief.mistake(last.written, last.error) for last in failures[-1:]]
        try:
            draft = await task.write(task.brief.sql_request(guidance, *feedback))
        except Rejected as failure:
            task.note(f"attempt {attempt} failed: {failure.error.message}")
            is_repeat = any(failure.error.message == other.error.message for other in failures)
            failures.append(failure)
            if is_repeat:
                break
        else:
            task.note(f"attempt {attempt} passed the guard and the planner")
            return draft.weighed(confidence.RETRY ** len(failures))
    raise no_usable_sql(failures[-1], task.undefined_words, task.selection)
