"""What all fixes have in common."""

from collections.abc import Callable
from functools import wraps

from sqlglot import exp

from nl2sql_engine.databases.select_scope import QueryContext

Fix = Callable[[exp.Expr, QueryContext], exp.Expr]


def on_a_copy(edit: Callable[[exp.Expr, QueryContext], None]) -> Fix:
    """Turns a function that edits a query in place into a fix that returns an edited copy."""

    @wraps(edit)
    def fix(query: exp.Expr, context: QueryContext) -> exp.Expr:
        fixed = query.copy()
        edit(fixed, context)
        return fixed

    return fix
