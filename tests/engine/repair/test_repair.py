from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName
from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.repair.passes import PASSES, fixes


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
    (dialect, before, (*after, before)[0])
    for heading, before, *after in map(str.splitlines, BLOCKS)
    for dialect in heading.split()
]


def known(dialect, **more):
    values = [StoredValue(TABLES[0].name, "city", "Oslo")]
    return QueryContext(dialect, TABLES, lambda n: n if n.islower() else f'"{n}"', values, **more)


def repaired(sql, context):
    return [sql, *(fixed.sql for fixed in fixes(sql, context))][-1]


@pytest.mark.parametrize(("dialect", "before", "after"), CASES)
def test_a_fix_is_sure_and_idempotent(dialect, before, after):
    assert repaired(before, known(dialect)) == after
    assert fixes(after, known(dialect)) == []


@pytest.mark.parametrize(("dialect", "before", "after"), CASES)
def test_no_pass_changes_its_input(dialect, before, after):
    for query, _ in readings(before, dialect):
        printed = query.sql(dialect)
        for fix, _ in PASSES:
            fix(query, known(dialect))
            assert query.sql(dialect) == printed


def test_a_table_is_joined_only_if_the_question_means_it():
    sql = "SELECT total, city FROM orders"
    assert "JOIN s.customers" in repaired(sql, known("sqlite", question="with customers"))
    assert repaired(sql, known("sqlite")) == sql


def test_a_word_of_the_question_is_no_slip():
    sql = "SELECT id FROM staff WHERE country = 'US'"
    assert repaired(sql, known("sqlite", question="staff whose country is US")) == sql


@given(st.sampled_from(CASES), st.data())
def test_each_fix_of_mangled_sql_says_what_it_did(case, data):
    dialect, sql, _ = case
    words = sql.split()
    others = st.sampled_from([*data.draw(st.sampled_from(CASES))[1].split(), "", "(", ")", "*"])
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(others)
    assert all(fixed.steps for fixed in fixes(" ".join(words), known(dialect)))
