"""MySQL and SQLite take text and dates for numbers, without complaint."""

import re

from sqlglot import exp

from nl2sql_catalog.errors import QueryError
from nl2sql_engine.repair.scope import Known, Scope, scopes

_HINTS = {
    "sqlite": "Use date('now', '-30 days') to move a date, julianday(a) - julianday(b) for days.",
    "mysql": "Use CURRENT_DATE - INTERVAL 30 DAY to move a date, and DATEDIFF(a, b) for days.",
}
_MOMENTS = (exp.CurrentDate, exp.CurrentTimestamp, exp.Date, exp.Datetime, exp.TsOrDsToDate)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)
_IS_DATE = re.compile(r"\d{4}-\d\d-\d\d").match


def compare_date_parts(query: exp.Expr, known: Known) -> None:
    """SQLite's strftime gives text, which equals no number."""
    for part in list(query.find_all(exp.TimeToStr)) if known.dialect == "sqlite" else ():
        test = part.parent or part
        is_tested = type(test) in _COMPARISONS and re.fullmatch("%[YmdHMjwW]", part.text("format"))
        if is_tested and all(side is part or side.is_int for side in test.iter_expressions()):
            part.replace(exp.cast(part.copy(), "int"))


def join_texts(query: exp.Expr, known: Known) -> None:
    """`first + ' ' + last` would be 0."""
    for chain in list(query.find_all(exp.Add)) if known.dialect in _HINTS else ():
        parts = list(chain.flatten())
        has_words = any(part.is_string and not re.search(r"\d", part.name) for part in parts)
        if has_words and not isinstance(chain.parent, exp.Add):
            chain.replace(exp.Concat(expressions=parts))


def refuse_sums_of_dates(query: exp.Expr, known: Known) -> None:
    """SQLite would take 2031-01-31 for 2031, and MySQL for 20310131."""
    for scope in scopes(query, known) if known.dialect in _HINTS else ():
        for step in scope.own(exp.Add, exp.Sub):
            sides = [step.this.unnest(), step.expression.unnest()]
            has_interval = any(isinstance(side, exp.Interval) for side in sides)
            if not has_interval and any(_is_date(side, scope) for side in sides):
                raise QueryError(
                    f"{step.sql(known.dialect)} takes a date for a number",
                    hint=_HINTS[known.dialect],
                    sqlstate="42804",
                )


def _is_date(node: exp.Expr, scope: Scope) -> bool:
    node = node.this if isinstance(node, exp.Min | exp.Max) else node
    if column := scope.definition(node):
        if column.values:
            return all(map(_IS_DATE, column.values))
        is_number = column.profile and column.profile.format == "number"
        return column.type.lower().startswith(("date", "timestamp")) and not is_number
    called = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    return isinstance(node, _MOMENTS) or called in ("now", "curdate", "datetime")
