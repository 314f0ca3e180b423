"""The refusals that the guards of all databases give, in the same words."""

from collections.abc import Mapping
from difflib import get_close_matches

from nl2sql_catalog.errors import NotPermitted, NotReadOnly, NotSupported, OverLimit, QueryError

ALLOW_IT = "Use this database's built-in functions, or see [guard] allow_functions."


def not_a_read(what: str, hand_written: bool) -> NotReadOnly:
    if hand_written:
        return NotReadOnly(
            f"this connection may only read, and the SQL holds {what}",
            hint="Ask an admin if you need to change data.",
        )
    return NotReadOnly(
        f"the SQL for this question is not a plain read: it holds {what}",
        hint="A question can only read. To change data, write the SQL yourself.",
    )


def too_deep() -> OverLimit:
    return OverLimit("the SQL is too deeply nested to be checked", hint="Simplify it.")


def too_costly(limit: float) -> OverLimit:
    """Makes the error without the estimate, which tells how many rows protected tables hold."""
    return OverLimit(
        f"the planner's cost for this query is above the limit of {limit:.0f}",
        hint="Narrow the question, or raise [limits] plan_cost.",
    )


class FunctionNotAllowed(NotPermitted):
    """The SQL calls a function that is on no allow-list."""


def function_not_allowed(function: object) -> FunctionNotAllowed:
    return FunctionNotAllowed(f"the function {function} is not allowed", hint=ALLOW_IT)


def catalog_off_limits(table: object, instead: str) -> NotPermitted:
    return NotPermitted(
        f"the system catalog {table} is off limits to questions",
        hint=f"A question about the schema can select named columns, but no *, from {instead}.",
    )


def unknown_table(written: object, name: str, spelled: Mapping[str, str]) -> QueryError:
    """Makes the error, with a near name from `spelled`: the visible tables by bare name."""
    close = get_close_matches(name.lower(), spelled, n=1)
    return QueryError(
        f'there is no table "{written}" that you may read',
        hint=f"There is {spelled[close[0]]}." if close else "Use the listed tables.",
        sqlstate="42P01",
    )


def tells_of_withheld_rows(what: str) -> NotPermitted:
    return NotPermitted(
        f"{what} is not permitted for a login with a policy",
        hint="It could tell of rows that the policy withholds.",
    )


def no_sql_prepare() -> NotSupported:
    return NotSupported(
        "PREPARE and EXECUTE are not available on a guarded connection",
        hint="Send the query itself, or use your driver's prepared statements.",
    )
