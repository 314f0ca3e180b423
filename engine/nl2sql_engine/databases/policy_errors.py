"""Keeps a policy's own filters and masks from quoting withheld values in their errors.

They see every row, and `note::int = 4` fails with the text of the first note that is no number.
An error does not say whether it came from the policy or from the caller's own SQL.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from nl2sql_catalog.errors import Nl2sqlError, revive
from nl2sql_engine.options import PolicyOptions

_BEFORE_BRACKET = re.compile(r"""([^\s(),=<>|]*+)\s*+\(""")
_CAST_JSON_OR_COMMENT = re.compile(r"::|->|/\*|--|#")
# What may stand before a bracket in an expression whose errors never quote a value.
_HARMLESS = frozenset(
    """all and any between coalesce concat else exists in left length lower lpad md5 not nullif on
    or repeat replace right rpad substr substring then trim upper when where""".split()  # noqa: SIM905
)
# The classes and codes of SQLSTATE that are about the SQL, the session or a limit, not a value.
_OF_NO_VALUE = (
    *("08", "0A", "21", "25", "26", "34", "40", "53", "54", "55", "57", "NL"),
    *("22012", "42501", "42702", "42703", "42725", "42803", "42804", "42883", "42P02"),
)


def may_quote_values(expression: str) -> bool:
    """False only for an expression that has nothing but comparisons and plain text functions."""
    calls = {word.lower() for word in _BEFORE_BRACKET.findall(expression) if word}
    return not calls <= _HARMLESS or bool(_CAST_JSON_OR_COMMENT.search(expression))


@contextmanager
def errors_withheld(policy: PolicyOptions | None) -> Iterator[None]:
    """Replaces the text of an error that may come from this policy. Its SQLSTATE stays."""
    try:
        yield
    except Nl2sqlError as error:
        expressions = [*policy.rows.values(), *policy.mask.values()] if policy else []
        if error.sqlstate.startswith(_OF_NO_VALUE) or not any(map(may_quote_values, expressions)):
            raise
        raise revive(
            error.sqlstate,
            "the query failed, and the database's message may quote what your policy withholds",
            "Check the query's casts and functions. If they are right, an admin must check "
            "that the policy's filters and masks work on every row.",
        ) from None
