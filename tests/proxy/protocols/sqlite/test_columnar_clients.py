"""Drivers that read a whole result by binary COPY, and the types that they are told."""

from datetime import date

import adbc_driver_postgresql.dbapi
import connectorx

from tests.support.sites import rows

MAKES = ["sqlite"]
BOOKS = (
    "SELECT id, title, published, id / 2.0 AS half, nullif(id, 1) AS later FROM books WHERE id < 3"
)
WANTED = {
    "id": [1, 2],
    "title": ["Dom Casmurro", "Água Viva"],
    "published": [date(1899, 1, 1), date(1973, 1, 1)],
    "half": [0.5, 1.0],
    "later": [None, 2],
}
YEARS = "SELECT strftime('%Y', max(published)) - strftime('%Y', min(published)) AS n FROM books"


def test_adbc(site, library, model):
    model.script(BOOKS)
    with (
        adbc_driver_postgresql.dbapi.connect(site.proxy.url("library")) as own,
        own.cursor() as cursor,
    ):
        for sql in (BOOKS, "SELECT * FROM nl2sql_ask('two books')"):
            cursor.execute(sql)
            assert cursor.fetch_arrow_table().to_pydict() == WANTED
        cursor.execute(f"{BOOKS} AND id = 0")
        assert cursor.fetchall() == []


def test_connectorx(site, library):
    table = connectorx.read_sql(site.proxy.url("library"), BOOKS, return_type="arrow")
    assert table.to_pydict() == WANTED


def test_arithmetic_on_texts_gives_numbers(library):
    with library.connect() as connection:
        assert rows(connection, YEARS) == [(74,)]
        assert rows(connection, f"SELECT n FROM ({YEARS}) span") == [(74,)]
        assert rows(connection, YEARS.replace("%", "%%") + " WHERE id > %s", [0]) == [(74,)]
        assert rows(connection, "SELECT strftime('%Y', min(published)) FROM books") == [("1899",)]
