from itertools import pairwise

import pytest

from nl2sql_proxy.api.runner import Column, Result, read_cell
from nl2sql_proxy.api.web.chart import Chart, pick_chart, scales_of
from nl2sql_proxy.api.web.scales import scale_of

KINDS = {"#": "number", "@": "time", "$": "text"}


@pytest.mark.parametrize(
    ("columns", "rows", "chart"),
    [
        ("#count", "7", Chart("number", None, [0])),
        ("$name #total", "a 1, b 2", Chart("bar", 0, [1])),
        ("#customer_id $name #total", "1 a 5, 2 b 6", Chart("bar", 1, [2])),
        ("#customer_id #total", "1 5, 2 6", Chart("bar", 0, [1])),
        ("@month #total", "2030-01 1, 2030-02 2", Chart("line", 0, [1])),
        ("#order_year #total", "2030 1, 2031 2", Chart("line", 0, [1])),
        ("$land #year #total", "a 2030 1, b 2030 2, a 2031 3", Chart("line", 1, [2], 0)),
        ("$name #orders #revenue", "a 1 9000, b 2 800", Chart("bar", 0, [2])),
        ("$name #orders #revenue", "a 2 800, b 1 9000", Chart("bar", 0, [2])),
        ("$name #order_count #revenue", "a 90 80, b 70 95", Chart("bar", 0, [2, 1])),
        ("$month $paid", "Jan-2021 $1.50, Feb-2021 $2.00", Chart("line", 0, [1])),
        ("$paid", "$7.00", Chart("number", None, [0])),
        ("$name $paid", "a $1, b €2", None),
        ("$name #bought #sold", "a 1 3, b 2 4", Chart("bar", 0, [1, 2])),
        ("$name #total #count", "a 900 1, b 800 2", Chart("bar", 0, [1])),
        ("$name #ReportsTo", "a 1, b 2", None),
        ("$name #orders_per_day", "a 1, b 2", Chart("bar", 0, [1])),
        ("#year #month #total", "2030 11 1, 2030 12 2, 2031 1 3", None),
        ("$name #orders_last_month #total", "a 1 900, b 2 800", Chart("bar", 0, [2])),
        ("$name @last_order #total", "a 2030-01 1, b 2030-02 2", Chart("bar", 0, [2])),
        ("$name #total #customerid", "a 1 7, b 2 8", Chart("bar", 0, [1])),
        ("#price #weight", "15 2, 3 4", Chart("scatter", 0, [1])),
        ("#priority #tickets", "1 20, 2 40, 4 9", Chart("bar", 0, [1])),
        (
            "$name #billing_no #cohort #mrr",
            "a 71 2025 5, b 72 2024 4, c 9 2025 3",
            Chart("bar", 0, [3]),
        ),
        ("$name #total", "a 1, a 2", None),
        ("#id $name", "1 a, 2 b", None),
        ("$name #total", "a 1", None),
        ("$name #total", ", ".join(f"n{n} 1" for n in range(41)), None),
    ],
)
def test_the_shape_picks_the_chart(columns, rows, chart):
    named = [Column(column[1:], KINDS[column[0]]) for column in columns.split()]
    result = Result(named, [row.split() for row in rows.split(",")], False)
    assert pick_chart(result, scales_of(result)) == chart


@pytest.mark.parametrize(
    ("column", "cells", "steps", "label"),
    [
        ("#month", "10; 11; 12; 1; 3", [1, 1, 1, 2], "Oct"),
        ("#month", "1; 2; 10", [1, 8], "Jan"),
        ("#month", "3; 12; 1; 7", [9, -11, 6], "Mar"),
        ("#hour", "22; 23; 0", [1, 1], "22"),
        ("#year", "2030; 2032", [2], "2030"),
        ("@day", "2030-12-01T00:00:00+01:00; 2031-02-01T00:00:00+01:00", [2], "Dec 2030"),
        ("@day", "2030-01-01; 2030-04-01; 2030-10-01", [1, 2], "Jan 2030"),
        ("@day", "2030-01-07; 2030-01-14; 2030-01-28", [1, 2], "7 Jan 2030"),
        ("@day", "2030-01-01; 2030-01-03", [2], "1 Jan 2030"),
        ("$when", "December  2020; Jan 2021", [1], "Dec 2020"),
        ("$when", "Q4 2020; 2021-Q2", [2], "Q4 2020"),
    ],
)
def test_periods_get_their_places(column, cells, steps, label):
    scale = scale_of(Column(column[1:], KINDS[column[0]]), cells.split("; "))
    assert [later - earlier for earlier, later in pairwise(scale.numbers)] == pytest.approx(steps)
    assert scale.labels[0] == label


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("$1,234.50", 1234.5),
        ("-$5.00", -5),
        ("(£7)", -7),
        ("1.234,50 €", 1234.5),
        ("$1,23,4", None),
    ],
)
def test_money_is_a_measure(text, amount):
    assert scale_of(Column("paid", "text"), [text]).numbers == (amount and [amount])


def test_a_week_is_not_taken_for_a_month():
    assert [read_cell('"2030-07"', name)[1] for name in ("month", "week")] == ["time", "text"]
