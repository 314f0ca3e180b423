import asyncio

import pytest

from nl2sql_catalog.databases.postgres.source import PostgresSource
from nl2sql_catalog.databases.postgres.url import parse_url
from nl2sql_catalog.profiling.personal_data import has_personal_content, is_personal_name
from nl2sql_catalog.schema import ForeignKey, TableName
from tests.support.servers import eventually


@pytest.fixture
def read(postgres, database):
    async def tables(user):
        async with PostgresSource(parse_url(postgres.url(database, user))).open(database) as reader:
            return {
                str(table.name): await reader.sample(table, 100) for table in await reader.tables()
            }

    return lambda user="admin": asyncio.run(tables(user))


def columns(table):
    return {column.name: column for column in table.columns}


def test_tables_keys_comments_and_values(read):
    books, authors = read()["public.books"], read()["public.authors"]
    assert (books.comment, books.rows, books.primary_key) == (
        "Everything on our shelves",
        3,
        ("id",),
    )
    assert books.foreign_keys == (
        ForeignKey(("author_id",), TableName("public", "authors"), ("id",)),
    )
    assert columns(books)["price"].comment == "in euros"
    assert columns(books)["binding"].labels == ("paperback", "hardcover")
    assert columns(authors)["country"].values == ("Brazil", "Japan")
    assert columns(authors)["country"].categorical
    assert not columns(authors)["pen_name"].categorical
    assert columns(authors)["email"].values == ()


def test_schemas_views_and_partitions(read, postgres, database):
    postgres.run(
        database,
        """CREATE SCHEMA "Sales"; CREATE VIEW "Sales".books AS SELECT title FROM books;
        CREATE TABLE "Sales"."Day Log" (day int, "Kind" text) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF "Sales"."Day Log" FOR VALUES FROM (0) TO (5);
        CREATE TABLE late PARTITION OF "Sales"."Day Log" DEFAULT;
        INSERT INTO "Sales"."Day Log" VALUES (1, 'a'), (9, 'b'); ANALYZE""",
    )
    tables = read()
    assert not {"public.early", "public.late"} & tables.keys()
    assert tables["Sales.Day Log"].rows == 2
    assert columns(tables["Sales.Day Log"])["Kind"].values == ("a", "b")
    assert (tables["Sales.books"].kind, tables["Sales.books"].protected) == ("view", True)
    postgres.run(database, "ALTER TABLE late ENABLE ROW LEVEL SECURITY")
    log = read()["Sales.Day Log"]
    assert (log.rows, columns(log)["Kind"].values) == (None, ())


def test_sampling_reads_a_bounded_part_of_a_big_table(read, postgres, database):
    postgres.run(
        database,
        """CREATE TABLE big AS SELECT CASE WHEN n < 200000 THEN 'old' ELSE 'new' END AS age
        FROM generate_series(1, 400000) n; ANALYZE big""",
    )
    assert set(columns(read()["public.big"])["age"].values) == {"old", "new"}
    counter = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'big'"
    assert eventually(lambda: postgres.run(database, counter)[0][0]) <= 5000


def test_a_locked_or_ungranted_table_is_still_described(read, postgres, database):
    postgres.run(database, "REVOKE ALL ON authors FROM alice")
    with postgres.connect(database, autocommit=False) as locker:
        locker.execute("LOCK books")
        tables = read("alice")
    assert "lock timeout" in tables["public.books"].unsampled
    assert not columns(tables["public.authors"])["country"].readable


@pytest.mark.parametrize(
    ("table", "column", "personal"),
    [
        ("t", "EmailAddress", True),
        ("t", "password_hash", True),
        ("customers", "name", True),
        ("orders", "customer_name", True),
        ("products", "name", False),
        ("orders", "ship_country", False),
        ("hotels", "shipping", False),
    ],
)
def test_personal_names(table, column, personal):
    assert is_personal_name(table, column) == personal


@pytest.mark.parametrize(
    ("value", "personal"),
    [
        ("write to jo@example.com", True),
        ("078-05-1120", True),
        ("4111 1111 1111 1111", True),
        ("+49 30 901820", True),
        ("DE89 3704 0044 0532 0130 00", True),
        ("2024-01-31 12:00:00", False),
        ("São Paulo", False),
    ],
)
def test_personal_content(value, personal):
    assert has_personal_content(["plain", value]) == personal
