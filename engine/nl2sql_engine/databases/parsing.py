"""Parses SQL with sqlglot, for the parts of the engine that study a query rather than guard it."""

from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp

DIALECTS = ("mysql", "sqlite", "postgres", "tsql")
LONGEST_STUDIED = 30_000
"""The characters of SQL above which no fix or doubt is looked for, since that would be slow."""


def readings(sql: str, dialect: str) -> Iterator[tuple[exp.Expr, bool]]:
    """Yields the query as each dialect reads it, its own first, with whether that is its own."""
    has_both_quotes = "`" in sql and '"' in sql  # MySQL would take one kind for text.
    fallbacks = [other for other in DIALECTS if not (has_both_quotes and other == "mysql")]
    for reader in dict.fromkeys([dialect, *fallbacks]):
        with suppress(sqlglot.errors.SqlglotError, RecursionError, ValueError):
            query, *others = filter(None, sqlglot.parse(sql, reader))
            if isinstance(query, exp.Query) and not others and _is_whole(query):
                yield query, reader == dialect


def parse_expression(text: str, dialect: str) -> exp.Expr:
    """Parses an expression by itself, and raises sqlglot's error if it is none."""
    try:
        return sqlglot.condition(text, dialect=dialect)
    except sqlglot.errors.ParseError:
        # sqlglot takes a first word such as REPLACE for the start of a statement.
        bracketed = sqlglot.condition(f"({text}\n)", dialect=dialect)
        if not (isinstance(bracketed, exp.Paren) and isinstance(bracketed.this, exp.Condition)):
            raise
        return bracketed.this


def conjuncts(condition: exp.Expr) -> list[exp.Expr]:
    """Returns the conditions that are joined by AND, whatever their brackets."""
    found, waiting = [], [condition]
    while waiting:
        if isinstance(part := waiting.pop().unnest(), exp.And):
            waiting += [part.expression, part.this]
        else:
            found.append(part)
    return found


def condition_text(node: exp.Expr, dialect: str) -> str:
    """Writes a condition as people do, and so that AND may follow it."""
    inner = node.this if isinstance(node, exp.Not) else None
    if isinstance(inner, exp.In | exp.Is) and not inner.args.get("negate"):
        # sqlglot puts the NOT first.
        subject, text = inner.this.sql(dialect, comments=False), inner.sql(dialect, comments=False)
        rest = text.removeprefix(subject)
        negated = f" NOT{rest}" if isinstance(inner, exp.In) else rest.replace(" IS", " IS NOT", 1)
        return f"{subject}{negated}"
    text = node.sql(dialect, comments=False)
    return f"({text})" if isinstance(node, exp.Or | exp.Xor) else text


def _is_whole(query: exp.Expr) -> bool:
    """False for SQL that breaks off, which sqlglot reads too and which must not come to run."""
    has_gap = any(not any(clause.args.values()) for clause in query.find_all(exp.Group))
    return not has_gap and all(
        select.expressions and (select.args.get("from_") or not select.args.get("joins"))
        for select in query.find_all(exp.Select)
    )
