import pytest

from nl2sql_proxy.api.runner import Column, Result, read_cell
from nl2sql_proxy.api.web.chart import Chart, pick_chart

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
        ("$name #bought #sold", "a 1 3, b 2 4", Chart("bar", 0, [1, 2])),
        ("$name #total #count", "a 900 1, b 800 2", Chart("bar", 0, [1])),
        ("$name #ReportsTo", "a 1, b 2", None),
        ("$name #orders_per_day", "a 1, b 2", Chart("bar", 0, [1])),
        ("#year #month #total", "2030 11 1, 2030 12 2, 2031 1 3", None),
        ("$name #orders_last_month #total", "a 1 900, b 2 800", Chart("bar", 0, [2])),
        ("$name @last_order #total", "a 2030-01 1, b 2030-02 2", Chart("bar", 0, [2])),
        ("$name #total #customerid", "a 1 7, b 2 8", Chart("bar", 0, [1])),
        ("#price #weight", "1 2, 3 4", Chart("scatter", 0, [1])),
        ("$name #total", "a 1, a 2", None),
        ("#id $name", "1 a, 2 b", None),
        ("$name #total", "a 1", None),
        ("$name #total", ", ".join(f"n{n} 1" for n in range(41)), None),
    ],
)
def test_the_shape_picks_the_chart(columns, rows, chart):
    named = [Column(column[1:], KINDS[column[0]]) for column in columns.split()]
    assert pick_chart(Result(named, [row.split() for row in rows.split(",")], False)) == chart


def test_a_week_is_not_taken_for_a_month():
    assert [read_cell('"2030-07"', name)[1] for name in ("month", "week")] == ["time", "text"]
