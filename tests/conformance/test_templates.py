"""A BI tool's filter: values bound by each driver, in the types that it has for them."""

from datetime import date
from decimal import Decimal

import pytest

from tests.support.sites import ALL_MAKES

MAKES = ALL_MAKES
pytestmark = [pytest.mark.usefixtures("empty_store"), pytest.mark.timeout(600)]

QUESTION = "first {n} books but {title}, since {day} and over {price}"
SQL = """SELECT id, title FROM books WHERE title <> :title AND published >= :day AND price > :price
    ORDER BY id LIMIT :n"""


def test_a_filter_costs_one_model_call_whatever_the_driver(site, library, model):
    model.script(SQL)
    for name in {"jdbc", "odbc", "asyncpg", "psycopg", "pymysql"}.intersection(site.clients):
        client = site.clients[name]
        marks = ", ".join(client.placeholder.replace("1", number) for number in "1234")
        sql = f"SELECT * FROM nl2sql_ask('{QUESTION}', {marks})"
        for mode in client.modes:
            values = 1, "Água Viva", date(1900, 1, 1), Decimal("8.2")
            found = client.fetch(site.address(), library.name, mode, sql, *values)
            assert "Kokoro" in found and "Viva" not in found and "Dom" not in found, (name, mode)
    assert len(model.requests) == 1


def test_an_array_fills_a_list(site, library, model):
    model.script("SELECT title FROM books WHERE id IN (:ids) AND title IN (:titles)")
    for name in {"asyncpg", "psycopg"}.intersection(site.clients):
        client = site.clients[name]
        marks = ", ".join(client.placeholder.replace("1", number) for number in "12")
        sql = f"SELECT * FROM nl2sql_ask('books {{ids}} called {{titles}}', {marks})"
        for mode in client.modes:
            ids = ["1", "2"] if site.make == "sqlite" else [1, 2]
            values = ids, ['a "b", \\', None, "Água Viva", "Kokoro"]
            found = client.fetch(site.address(), library.name, mode, sql, *values)
            assert "Viva" in found and "Kokoro" not in found and "Dom" not in found, (name, mode)
