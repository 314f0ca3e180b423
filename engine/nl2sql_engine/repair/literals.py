"""The values that a query is written with."""

from sqlglot import exp

from nl2sql_catalog.words import fold
from nl2sql_engine.repair.dialects import readings


def filter_values(sql: str, dialect: str) -> set[str]:
    """Those that its rows are tested against, in lower case and without wildcards."""
    query, _ = next(readings(sql, dialect), (None, True))
    literals = query.find_all(exp.Literal) if query else ()
    return {fold(node.name).strip("%") for node in literals if node.find_ancestor(exp.Predicate)}
