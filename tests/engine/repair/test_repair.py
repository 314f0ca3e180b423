from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName
from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.repair.passes import PASSES, repair
from nl2sql_engine.databases.select_scope import QueryContext


def table(name, columns, **parents):
    typed = [Column(*f"{column}:int".split(":")[:2]) for column in columns.split()]
    typed = [replace(c, values=("Oslo", "São Paulo")) if c.name == "city" else c for c in typed]
    keys = (ForeignKey((own,), TableName("s", to), ("id",)) for own, to in parents.items())
    key = ("id",) * (typed[0].name == "id")
    return Table(TableName("s", name), tuple(typed), primary_key=key, foreign_keys=tuple(keys))


TABLES = [
    table("customers", "id name:text city:text"),
    table("orders", "id customer_id total:numeric placed:date", customer_id="customers"),
    table("products", "id name:text unit_price:numeric weight:real"),
    table("items", "order_id product_id quantity", order_id="orders", product_id="products"),
    table("Reviews", "order_id Stars", order_id="orders"),
    table("staff", "id created_by county:text", created_by="customers"),
    table("badges", "id staff_id", staff_id="staff"),
    table("transfers", "payer payee amount", payer="customers", payee="customers"),
]
BLOCKS = Path(__file__).with_name("repairs.sql").read_text("utf-8").strip().split("\n\n")[1:]
CASES = [
    (dialect, heading.endswith(" valid"), before, (*after, before)[0])
    for heading, before, *after in map(str.splitlines, BLOCKS)
    for dialect in heading.partition(":")[0].split()
]


def known(dialect, **more):
    values = [StoredValue(TABLES[0].name, "city", "Oslo")]
    return QueryContext(dialect, TABLES, lambda n: n if n.islower() else f'"{n}"', values, **more)


@pytest.mark.parametrize(("dialect", "is_valid", "before", "after"), CASES)
def test_a_repair_is_sure_and_idempotent(dialect, is_valid, before, after):
    if after == "refused":
        with pytest.raises(QueryError, match=r"repeats the rows of orders|a date for a number"):
            repair(before, known(dialect, is_valid=is_valid))
    else:
        assert repair(before, known(dialect, is_valid=is_valid)).sql == after
        assert repair(after, known(dialect, is_valid=is_valid)).steps == ()


@pytest.mark.parametrize(("dialect", "is_valid", "before", "after"), CASES)
def test_no_pass_changes_its_input(dialect, is_valid, before, after):
    for query, _ in readings(before, dialect):
        printed = query.sql(dialect)
        for each in PASSES:
            each.repair(query, known(dialect, is_valid=is_valid))
            assert query.sql(dialect) == printed


BUSIEST = "SELECT city, COUNT(*) AS n FROM customers GROUP BY city ORDER BY n DESC LIMIT 1"


@pytest.mark.parametrize(
    ("question", "is_dropped"),
    [
        ("Which city has the largest number of customers?", True),
        ("Which city has the most customers, and how many?", False),
        ("Show the city and count with the most customers", False),
        ("What is the highest count in a city?", False),
        ("What is the size of the biggest city?", False),
        ("top city by customers", False),
        ("", False),
    ],
)
def test_a_sort_key_is_shown_only_if_asked_for(question, is_dropped):
    alone = "SELECT city FROM customers GROUP BY city ORDER BY COUNT(*) DESC LIMIT 1"
    repaired = repair(
        BUSIEST, known("sqlite", is_valid=True, question=question, selects_too_much=True)
    )
    assert repaired.sql == (alone if is_dropped else BUSIEST)


def test_a_table_is_joined_or_a_count_changed_only_if_the_question_means_it():
    joined = repair("SELECT total, city FROM orders", known("sqlite", question="with customers"))
    assert "JOIN s.customers" in joined.sql
    sql = "SELECT COUNT(p.id) FROM products AS p JOIN items AS i ON i.product_id = p.id"
    sold = repair(sql, known("sqlite", is_valid=True, question="how many products sales has hit"))
    assert "DISTINCT" in sold.sql
    with pytest.raises(QueryError, match="repeats the rows"):
        repair(sql, known("sqlite", is_valid=True, question="how many product sales were there"))


def test_a_word_of_the_question_is_no_slip():
    sql = "SELECT id FROM staff WHERE country = 'US'"
    assert repair(sql, known("sqlite", question="staff whose country is US")).sql == sql


@given(st.sampled_from(CASES), st.data())
def test_mangled_sql_is_repaired_left_or_refused(case, data):
    dialect, is_valid, sql, _ = case
    words = sql.split()
    others = st.sampled_from([*data.draw(st.sampled_from(CASES))[2].split(), "", "(", ")", "*"])
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(others)
    try:
        repaired = repair(text := " ".join(words), known(dialect, is_valid=is_valid))
    except QueryError as refusal:
        assert refusal.sqlstate in ("42803", "42804")
    else:
        assert bool(repaired.steps) or repaired.sql == text
