"""Repairs arithmetic on text and dates, which MySQL and SQLite silently take for numbers."""

import re

from sqlglot import exp

from nl2sql_catalog.errors import QueryError
from nl2sql_engine.repair.select_scope import RepairContext, SelectScope, on_a_copy, scopes

_HINTS = {
    "sqlite": "Use date('now', '-30 days') to move a date, julianday(a) - julianday(b) for days.",
    "mysql": "Use CURRENT_DATE - INTERVAL 30 DAY to move a date, and DATEDIFF(a, b) for days.",
}
_MOMENTS = (exp.CurrentDate, exp.CurrentTimestamp, exp.Date, exp.Datetime, exp.TsOrDsToDate)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)
_IS_DATE = re.compile(r"\d{4}-\d\d-\d\d").match


@on_a_copy
def compare_date_parts(query: exp.Expr, context: RepairContext) -> None:
    """SQLite's strftime gives text, which equals no number."""
    if context.dialect == "sqlite":
        for part in list(query.find_all(exp.TimeToStr)):
            test = part.parent or part
            is_tested = type(test) in _COMPARISONS and re.fullmatch(
                "%[YmdHMjwW]", part.text("format")
            )
            if is_tested and all(side is part or side.is_int for side in test.iter_expressions()):
                part.replace(exp.cast(part.copy(), "int"))


@on_a_copy
def join_texts(query: exp.Expr, context: RepairContext) -> None:
    """`first + ' ' + last` would be 0."""
    if context.dialect in _HINTS:
        for chain in list(query.find_all(exp.Add)):
            parts = list(chain.flatten())
            has_words = any(part.is_string and not re.search(r"\d", part.name) for part in parts)
            if has_words and not isinstance(chain.parent, exp.Add):
                chain.replace(exp.Concat(expressions=parts))


def refuse_sums_of_dates(query: exp.Expr, context: RepairContext) -> None:
    """SQLite would take 2031-01-31 for 2031, and MySQL for 20310131."""
    if context.dialect in _HINTS:
        for scope in scopes(query, context):
            for step in scope.own(exp.Add, exp.Sub):
                sides = [step.this.unnest(), step.expression.unnest()]
                has_interval = any(isinstance(side, exp.Interval) for side in sides)
                if not has_interval and any(_is_date(side, scope) for side in sides):
                    raise QueryError(
                        f"{step.sql(context.dialect)} takes a date for a number",
                        hint=_HINTS[context.dialect],
                        sqlstate="42804",
                    )


def _is_date(node: exp.Expr, scope: SelectScope) -> bool:
    node = node.this if isinstance(node, exp.Min | exp.Max) else node
    if column := scope.definition(node):
        if column.values:
            return all(map(_IS_DATE, column.values))
        is_number = column.profile and column.profile.format == "number"
        return column.type.lower().startswith(("date", "timestamp")) and not is_number
    called = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    return isinstance(node, _MOMENTS) or called in ("now", "curdate", "datetime")
