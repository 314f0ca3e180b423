"""The values that a query is written with."""

from sqlglot import exp

from nl2sql_engine.repair.dialects import readings


def literals(sql: str, dialect: str) -> list[exp.Literal]:
    query, _ = next(readings(sql, dialect), (None, True))
    return list(query.find_all(exp.Literal)) if query else []


def filter_count(sql: str, dialect: str) -> int:
    """How many different values its rows are tested against."""
    found = literals(sql, dialect)
    return len({literal.name for literal in found if literal.find_ancestor(exp.Predicate)})
