"""Finds the round numbers of a query that only set a bound or a scale, and name no row's value."""

import re
from collections import defaultdict
from decimal import Decimal

from sqlglot import exp

MOST_DIGITS = 2
"""A round number has no more digits than this, apart from the zeros at its ends."""
_IS_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?|\.[0-9]+").fullmatch
_COMPARISONS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)

_Operand = Decimal | str | exp.Expr


def harmless_numbers(query: exp.Expr) -> set[int]:
    """Returns the `id` of each round number that is a factor, or a bound of a range of values."""
    ranges = _range_comparisons(query)
    holders_of_columns = _holders_of_columns(query)
    found = set()
    for constant in filter(_is_round, query.find_all(exp.Literal)):
        test = constant.find_ancestor(exp.Predicate, exp.Select, exp.Case)
        is_factor = isinstance(constant.parent, exp.Mul | exp.Div) and isinstance(test, exp.Select)
        if is_factor or (id(test) in ranges and not _is_offset(constant, holders_of_columns)):
            found.add(id(constant))
    return found


def _is_round(constant: exp.Literal) -> bool:
    digits = constant.name.replace(".", "").strip("0")
    return bool(_IS_NUMBER(constant.name)) and len(digits) <= MOST_DIGITS


def _holders_of_columns(query: exp.Expr) -> set[int]:
    """Returns the `id` of each expression that holds a column, not counting its subqueries'."""
    found = set()
    for column in query.find_all(exp.Column):
        node = column.parent
        while node and not isinstance(node, exp.Select) and id(node) not in found:
            found.add(id(node))
            node = node.parent
    return found


def _is_offset(constant: exp.Expr, holders_of_columns: set[int]) -> bool:
    """True for the 50 of `abs(x - 50) < 1`, which is the value that is looked for."""
    node = constant.parent
    while node and id(node) not in holders_of_columns:
        if isinstance(node, exp.Interval | exp.Predicate):
            return False
        node = node.parent
    return isinstance(node, exp.Add | exp.Sub)


def _range_comparisons(query: exp.Expr) -> set[int]:
    """Returns the `id` of each comparison, except those that together test for equality.

    Each comparison is `a < b` or its negation. A condition that tests both `a < b` and `b < a`,
    as `x >= 50 AND x <= 50` does, singles out `a = b`.
    """
    conditions: dict[int, list[exp.Expr]] = defaultdict(list)
    for node in query.find_all(*_COMPARISONS):
        conditions[id(_whole_condition(node))].append(node)
    found = set()
    for comparisons in conditions.values():
        tested = {pair for comparison in comparisons for pair in _as_less_than(comparison)}
        for comparison in comparisons:
            if not any((b, a) in tested for a, b in _as_less_than(comparison)):
                found.add(id(comparison))
    return found


def _whole_condition(node: exp.Expr) -> exp.Expr:
    while isinstance(node.parent, exp.Connector | exp.Not | exp.Paren):
        node = node.parent
    return node


def _as_less_than(comparison: exp.Expr) -> list[tuple[_Operand, _Operand]]:
    """Returns the operands of each `a < b` that the comparison asserts or denies."""
    subject = _operand(comparison.this)
    if isinstance(comparison, exp.Between):
        low, high = _operand(comparison.args["low"]), _operand(comparison.args["high"])
        return [(subject, low), (high, subject)]
    other = _operand(comparison.expression)
    return [(subject, other) if isinstance(comparison, exp.LT | exp.GTE) else (other, subject)]


def _operand(node: exp.Expr) -> _Operand:
    """Returns what is equal for two spellings of one number, or of one column."""
    while isinstance(node, exp.Paren | exp.Cast):
        node = node.this
    if isinstance(node, exp.Neg) and isinstance(number := _operand(node.this), Decimal):
        return number.copy_negate()
    if isinstance(node, exp.Literal) and _IS_NUMBER(node.name):
        return Decimal(node.name)
    return node.name.lower() if isinstance(node, exp.Column) else node
