"""Finds the round numbers of a query that only set a bound or a scale, and name no row's value."""

import re
from collections import defaultdict
from decimal import Decimal

from sqlglot import exp

_IS_NUMBER = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+").fullmatch
_IS_ROUND = re.compile(r"0*\.?0*\d\.?\d?0*\.?0*").fullmatch


def is_loose_bound(constant: exp.Expr) -> bool:
    """True for a round number that is a factor, or a bound that the query meets from one side."""
    number = _number(constant)
    if number is None or not _IS_ROUND(constant.name):
        return False
    if isinstance(constant.parent, exp.Mul | exp.Div) and isinstance(_test(constant), exp.Select):
        return True
    # `x >= 50 AND x <= 50` divides the values both below and above 50, and so says `x = 50`.
    return _division(constant) is not None and len(_divisions(constant.root())[number]) == 1


def _divisions(query: exp.Expr) -> dict[Decimal, set[str]]:
    found: dict[Decimal, set[str]] = defaultdict(set)
    for constant in query.find_all(exp.Literal):
        number, division = _number(constant), _division(constant)
        if number is not None and division:
            found[number].add(division)
    return found


def _division(constant: exp.Expr) -> str | None:
    """Tells whether the constant's comparison divides the values just "below" or "above" it."""
    test = _test(constant)
    if isinstance(test, exp.Between):
        return "below" if _holds(test.args["low"], constant) else "above"
    if isinstance(test, exp.LT | exp.GTE):
        return "below" if _holds(test.right, constant) else "above"
    if isinstance(test, exp.LTE | exp.GT):
        return "above" if _holds(test.right, constant) else "below"
    return None


def _number(constant: exp.Expr) -> Decimal | None:
    if not (isinstance(constant, exp.Literal) and _IS_NUMBER(constant.name)):
        return None
    number = Decimal(constant.name)
    return -number if isinstance(constant.parent, exp.Neg) else number


def _test(constant: exp.Expr) -> exp.Expr | None:
    return constant.find_ancestor(exp.Predicate, exp.Select, exp.Case)


def _holds(side: exp.Expr, constant: exp.Expr) -> bool:
    return any(node is constant for node in side.walk())
