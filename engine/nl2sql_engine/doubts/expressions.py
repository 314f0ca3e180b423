"""Finds expressions that a database computes otherwise than their author may think."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_engine.databases.select_scope import SelectScope
from nl2sql_engine.doubts.doubt import Doubt, Probes, as_probe, quote
from nl2sql_engine.repair.grouping import ungrouped

_IS_INTEGER = re.compile(r"(tiny|small|medium|big)?int(eger|\d)?\b", re.IGNORECASE).match
_IS_DATE = re.compile(r"\d{4}-\d\d-\d\d").match
_SINGLE_PRECISION = {"postgres": "real", "mysql": "float"}
_DATE_ADVICE = {
    "sqlite": "Use date('now', '-30 days') to move a date, julianday(a) - julianday(b) for days.",
    "mysql": "Use CURRENT_DATE - INTERVAL 30 DAY to move a date, and DATEDIFF(a, b) for days.",
}
_MOMENTS = (exp.CurrentDate, exp.CurrentTimestamp, exp.Date, exp.Datetime, exp.TsOrDsToDate)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)


@dataclass(frozen=True)
class _IfResultsDiffer:
    """A suspicion that is dropped if the query gives the same numbers when written otherwise."""

    doubt: Doubt
    as_written: str
    otherwise: str

    async def examine(self, probes: Probes) -> Doubt | None:
        one, other = await probes.rows(self.as_written), await probes.rows(self.otherwise)
        if one is None or other is None:
            return self.doubt
        cells = [[_without_zeros(cell) for row in rows for cell in row] for rows in (one, other)]
        return self.doubt if cells[0] != cells[1] else None


def null_comparisons(scope: SelectScope) -> Iterator[Doubt]:
    for test in scope.own(exp.EQ, exp.NEQ):
        if any(isinstance(side, exp.Null) for side in test.iter_expressions()):
            yield Doubt(
                f"{quote(test, scope.context.dialect)} is true for no row",
                "Use IS NULL or IS NOT NULL.",
            )


def ungrouped_columns(scope: SelectScope) -> Iterator[Doubt]:
    """SQLite and MariaDB take a column beside a total from any one row."""
    if columns := ungrouped(scope):
        yield Doubt(
            f"with no GROUP BY, {columns[0].name} comes from one arbitrary row beside the total",
            "Group by it, or leave it out.",
        )


def texts_as_numbers(scope: SelectScope) -> Iterator[Doubt]:
    """MySQL and SQLite turn a text or a date into a number without a word."""
    dialect = scope.context.dialect
    if dialect not in _DATE_ADVICE:
        return
    for step in scope.own(exp.Add, exp.Sub):
        sides = [step.this.unnest(), step.expression.unnest()]
        has_interval = any(isinstance(side, exp.Interval) for side in sides)
        if not has_interval and any(_is_date(side, scope) for side in sides):
            yield Doubt(f"{quote(step, dialect)} takes a date for a number", _DATE_ADVICE[dialect])
        elif any(side.is_string and not re.search(r"\d", side.name) for side in sides):
            yield Doubt(f"{quote(step, dialect)} takes a text for the number 0", "Use concat().")
    if dialect == "sqlite":
        for part in scope.own(exp.TimeToStr):
            test = part.parent
            if isinstance(test, _COMPARISONS) and any(s.is_int for s in test.iter_expressions()):
                yield Doubt(
                    f"{quote(test, dialect)} compares a text with a number, which it never equals",
                    "Cast the result of strftime to an integer.",
                )


def whole_divisions(scope: SelectScope) -> Iterator[_IfResultsDiffer]:
    """Division by a constant, as in `year / 10`, is commonly meant to lose its fraction."""
    dialect = scope.context.dialect
    if dialect == "mysql":
        return
    for ratio in scope.own(exp.Div):
        is_whole = _is_whole(ratio.this, scope) and _is_whole(ratio.expression, scope)
        if is_whole and ratio.expression.find(exp.Column, exp.AggFunc):
            exact = ratio.copy()
            exact.set("this", exp.Literal.number("1.0") * exact.this)
            doubt = Doubt(
                f"{quote(ratio, dialect)} divides whole numbers, and so drops the fraction",
                "If the fraction is wanted, multiply by 1.0 first.",
                is_grave=False,
            )
            yield _compared_with(ratio, exact, doubt, dialect)


def float_comparisons(scope: SelectScope) -> Iterator[_IfResultsDiffer]:
    """No number of single precision equals 0.1, which has more digits."""
    dialect = scope.context.dialect
    for test in scope.own(exp.EQ):
        column, number = scope.definition(test.this), test.expression
        is_single = column and column.type.split("(")[0] == _SINGLE_PRECISION.get(dialect)
        if is_single and number.is_number and not number.is_int:
            near = exp.func("abs", test.this - number) <= exp.func("abs", number) * 1e-7
            doubt = Doubt(
                f"{quote(test, dialect)} misses rows whose float is rounded otherwise",
                "Allow a small difference.",
            )
            yield _compared_with(test, near, doubt, dialect)


def _compared_with(part: exp.Expr, other: exp.Expr, doubt: Doubt, dialect: str) -> _IfResultsDiffer:
    query = part.root()
    changed = query.copy()
    next(
        copy for own, copy in zip(query.walk(), changed.walk(), strict=True) if own is part
    ).replace(other)
    return _IfResultsDiffer(doubt, as_probe(query, dialect), as_probe(changed, dialect))


def _without_zeros(cell: str | None) -> str:
    whole, point, fraction = (cell or "").partition(".")
    return whole + (point + fraction).rstrip("0.")


def _is_date(node: exp.Expr, scope: SelectScope) -> bool:
    node = node.this if isinstance(node, exp.Min | exp.Max) else node
    if column := scope.definition(node):
        if column.values:
            return all(map(_IS_DATE, column.values))
        is_number = column.profile and column.profile.format == "number"
        return column.type.lower().startswith(("date", "timestamp")) and not is_number
    called = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    return isinstance(node, _MOMENTS) or called in ("now", "curdate", "datetime")


def _is_whole(node: exp.Expr, scope: SelectScope) -> bool:
    node = node.unnest()
    if isinstance(node, exp.Select):
        inner = SelectScope(node, scope.context)
        return len(node.expressions) == 1 and _is_whole(node.expressions[0].unalias(), inner)
    if isinstance(node, exp.Add | exp.Sub | exp.Mul):
        return _is_whole(node.this, scope) and _is_whole(node.expression, scope)
    if isinstance(node, exp.Sum | exp.Min | exp.Max | exp.Nullif | exp.Filter):
        return _is_whole(node.this, scope)
    if isinstance(node, exp.Case):
        results = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
        return all(_is_whole(result, scope) for result in results if result)
    column = scope.definition(node)
    return isinstance(node, exp.Count) or node.is_int or bool(column and _IS_INTEGER(column.type))
