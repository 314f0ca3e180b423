"""The error that stands in for a database's message which may quote a value.

A policy's filters and masks see every row, and `note::int = 4` fails with the text of the first
note that is no number. The message does not say whether the policy or the caller's SQL failed.
"""

from nl2sql_catalog.errors import Nl2sqlError, revive

MESSAGE = "the query failed on a value, which is not shown since your policy may withhold it"
HINT = (
    "Check the query's casts and functions. If they are right, an admin must check that the "
    "policy's filters and masks work on every row."
)


def value_withheld(sqlstate: str) -> Nl2sqlError:
    return revive(sqlstate, MESSAGE, HINT)
