from decimal import Decimal

import pytest

from nl2sql_lab.result_match import confidence_interval, same_result

GOLD = [(1, "a"), (2, "b"), (2, "b")]


@pytest.mark.parametrize(
    ("given", "unordered", "ordered"),
    [
        ([("a", 1.0), ("b", Decimal("2.00")), ("b", 2)], True, True),
        (GOLD[::-1], True, False),
        (GOLD[:2], False, False),
        ([(1, "b"), (2, "a"), (2, "b")], False, False),
        ([(*row, 0) for row in GOLD], False, False),
        ([("1", "a"), ("2", "b"), ("2", "b")], False, False),
    ],
)
def test_same_result(given, unordered, ordered):
    assert same_result(GOLD, given, ordered=False) == unordered
    assert same_result(GOLD, given, ordered=True) == ordered


def test_numbers_match_to_twelve_digits():
    def same(one, other):
        return same_result([(one,)], [(other,)], ordered=True)

    assert same(3, 3.0000000000000004)
    assert same([Decimal("100.00")], [99.99999999999999])
    assert not same(Decimal("12345678.91"), Decimal("12345678.94"))
    assert not same(2**60, 2**60 + 1)


def test_wilson_interval():
    assert confidence_interval(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert confidence_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
