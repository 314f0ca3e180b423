"""The direct strategy, which asks for the SQL outright and shows the model its mistakes."""

from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.abstention import no_usable_sql
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.task import Task


async def direct(task: Task, guidance: str = "") -> Draft:
    """Asks for SQL until some passes. `guidance` is what another strategy has worked out."""
    failures: list[RejectedSql] = []
    for attempt in range(1, task.options.attempts + 1):
        feedback = [task.prompts.mistake(last.written, last.error) for last in failures[-1:]]
        try:
            draft = await task.write(task.prompts.sql_request(guidance, *feedback))
        except RejectedSql as failure:
            task.note(f"attempt {attempt} failed: {failure.error.message}")
            is_repeat = any(failure.error.message == other.error.message for other in failures)
            failures.append(failure)
            if is_repeat:
                break
        else:
            task.note(f"attempt {attempt} passed the guard and the planner")
            return draft.weighed(confidence.RETRY ** len(failures))
    raise no_usable_sql(failures[-1])
