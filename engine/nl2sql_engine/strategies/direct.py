"""Asks the model for the SQL outright, and shows it its mistake a few times."""

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, OverLimit, QueryError, Unanswerable
from nl2sql_engine.dialect import Checked
from nl2sql_engine.prompt import first_prompt, retry_prompt
from nl2sql_engine.strategies.task import Task

# Syntax and names, bad values, unsupported features, grouping, limits. Not locks or timeouts.
_MISTAKES = ("42", "22", "0A", "21", "3F", "54")


async def direct(task: Task, attempts: int) -> Checked:
    opening = prompt = first_prompt(task.question, task.context, task.selection, task.dialect)
    failures: list[Nl2sqlError] = []
    for attempt in range(1, attempts + 1):
        reply = await task.ask_model(prompt)
        sql = None
        try:
            sql = task.sql_in(reply)
            if sql is None:
                raise QueryError("the reply held no SQL")
            checked = await task.check(sql)
        except Nl2sqlError as error:
            if not error.sqlstate.startswith(_MISTAKES):
                raise
            task.trace.steps.append(f"attempt {attempt} failed: {error.message}")
            repeated = any(error.message == earlier.message for earlier in failures)
            failures.append(error)
            if repeated:
                break
            prompt = retry_prompt(opening, sql or reply, error)
        else:
            task.trace.steps.append(f"attempt {attempt} passed the guard and the planner")
            return checked
    raise _give_up(failures[-1])


def _give_up(last: Nl2sqlError) -> Nl2sqlError:
    if isinstance(last, NotPermitted | OverLimit):
        return last
    grant = "If the table exists, you need SELECT on it. " * (last.sqlstate == "42P01")
    return Unanswerable(
        f"the model wrote no usable SQL for this question: {last.message}",
        hint=grant + "Reword it with the names of tables and columns, or set a stronger [model].",
    )
