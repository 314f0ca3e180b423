"""Which round numbers a link may show without a look at its reader's rows."""

import operator
import random

import pytest
import sqlglot
from sqlglot import exp

from nl2sql_engine.browsing.bounds import harmless_numbers

OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def verdicts(condition):
    query = sqlglot.parse_one(f"SELECT x FROM t WHERE {condition}", "mysql")
    harmless = harmless_numbers(query)
    return {id(each) in harmless for each in query.find_all(exp.Literal) if each.name != "0"}


@pytest.mark.parametrize(
    "condition",
    [
        "x BETWEEN 100 AND 1000",
        "x >= -500 AND x <= 500",
        "x > 0.05 AND x < 2.50",
        "x >= 3 AND rank <= 3",
        "x > 10 GROUP BY x HAVING count(*) >= 10",
        "CASE WHEN x BETWEEN 0 AND 100 THEN a WHEN x BETWEEN 100 AND 500 THEN b END",
        "d BETWEEN DATE_SUB(now(), INTERVAL 30 DAY) AND DATE_ADD(now(), INTERVAL 30 DAY)",
        "x > q3 + 1.5 * iqr OR x < q1 - 1.5 * iqr",
        "d > current_date - 30",
        "d + INTERVAL 90 DAY < now()",
        "d > (SELECT max(d) FROM t) - 90",
    ],
)
def test_the_bounds_of_a_range_are_harmless(condition):
    assert verdicts(condition) == {True}


@pytest.mark.parametrize(
    "condition",
    [
        "x = 2500",
        "x > 2510",
        "x BETWEEN 2500 AND 2500.0",
        "2500 BETWEEN x AND x",
        "x - 2500 BETWEEN 0 AND 0",
        "abs(x - 2500) <= 0",
        "abs(sum(x) - (-2500)) <= 0",
        "abs(x - CAST(2.5 * 2000 AS SIGNED)) <= 0",
        "t.x >= 2500 AND (y AND X <= CAST('2500' AS SIGNED))",
        "x >= -2500 AND NOT x > -(2500)",
        "x >= 25 * 100 AND x <= 25 * 100",
    ],
)
def test_a_number_that_is_singled_out_is_not(condition):
    assert verdicts(condition) == {False}


def test_no_condition_that_singles_out_its_number_passes():
    choose = random.Random(1).choice
    singling = 0
    for _ in range(300):
        tests = [(choose(list(OPERATORS)), choose([1, -1]), choose([True, False])) for _ in "ab"]
        word, combine = choose([(" AND ", all), (" OR ", any)])
        condition = word.join(
            ("NOT " if is_denied else "") + f" {name} ".join(["x", "50"][::order])
            for name, order, is_denied in tests
        )
        below, at, above = (
            combine(OPERATORS[name](*[x, 50][::order]) != denied for name, order, denied in tests)
            for x in (49, 50, 51)
        )
        if below == above != at:
            singling += 1
            assert verdicts(condition) == {False}, condition
    assert singling > 20
