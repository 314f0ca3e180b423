"""The values that a query tests its rows against."""

from sqlglot import exp

from nl2sql_catalog.words import fold
from nl2sql_engine.databases.parsing import readings


def filter_values(sql: str, dialect: str) -> set[tuple[str, str]]:
    """Each with the kind of its test, in lower case and without wildcards."""
    query, _ = next(readings(sql, dialect), (None, True))
    return {
        (_kind(test), fold(node.name).strip("%"))
        for node in (query.find_all(exp.Literal) if query else ())
        if (test := node.find_ancestor(exp.Predicate))
    }


def _kind(test: exp.Predicate) -> str:
    kind = "eq" if isinstance(test, exp.In | exp.Like | exp.ILike) else type(test).__name__.lower()
    return f"not {kind}" if isinstance(test, exp.Expr) and test.find_ancestor(exp.Not) else kind
