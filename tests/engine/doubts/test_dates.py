from datetime import date

import pytest

from nl2sql_engine.doubts.dates import frozen_date


@pytest.mark.parametrize(
    ("question", "condition", "is_frozen"),
    [
        ("sales last month", "d >= '2031-02-01'", True),
        ("revenue since Monday", "d >= DATE '2031-03-03'", True),
        ("Umsatz im letzten Monat", "d >= '2031-02-01' AND d < '2031-03-01'", True),
        ("先月の売上", "to_char(d, 'YYYY-MM') = '2031-02'", True),
        ("Umsatz heute", "d = '2031-03-09'", True),
        ("sales in the past 3 years", "year(d) > 2028", True),
        ("top 30 customers last year", "year(d) = 2030", True),
        ("sales last month", "extract(month from d) = 2", True),
        ("how old is each customer", "2031 - born > 0", True),
        ("sales in March", "d >= '2031-03-01'", True),
        ("sales from 2031 until now", "d BETWEEN '2031-01-01' AND '2031-03-09'", True),
        ("ventas de 2024 a hoy", "d >= '2024-01-01' AND d < '2031-04-01'", True),
        ("sales this year versus 2030", "year(d) IN (2030, 2031)", True),
        ("sales last month and in February 2030", "d >= '2031-02-01'", True),
        ("sales from 2030 to date", "d >= '2030-01-01' AND d < '2031-04-01'", True),
        ("sales of the last 30 days under 2030 euros", "d >= '2031-02-07'", True),
        ("sales from 2031 to date", "d >= '2031-01-01'", False),
        ("sales last month", "d >= current_date - 30 AND total > 5000", False),
        ("sales in the last month of 2030", "d >= '2030-12-01'", False),
        ("sales in the last quarter of 2029", "d < '2030-01-01'", False),
        ("sales in the last quarter of any year", "extract(quarter from d) = 4", False),
        ("orders over 2k last month", "total > 2000 AND d > current_date - 30", False),
        ("Umsatz am 9. März 2031", "d = '2031-03-09'", False),
        ("2030年の売上", "d >= '2030-01-01' AND d < '2031-01-01'", False),
        ("revenue in FY30", "d >= '2029-02-01' AND d < '2030-02-01'", False),
        ("open contracts", "coalesce(ended, '9999-12-31') > current_date", False),
        ("parts with code 2030-A", "code = '2030-A'", False),
        ("sales since the launch", "d >= '2027-05-04'", False),
    ],
)
def test_a_date_must_come_from_the_question(question, condition, is_frozen):
    sql, today = f"SELECT 1 FROM t WHERE {condition}", date(2031, 3, 9)
    doubt = frozen_date(sql, "postgres", question, today, given="launched on 2027-05-04")
    assert bool(doubt) == is_frozen
