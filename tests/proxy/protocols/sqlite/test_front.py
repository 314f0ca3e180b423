"""An SQLite file behind PostgreSQL's protocol."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import asyncpg
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_proxy.protocols.postgres.scram import Verifier
from nl2sql_proxy.protocols.sqlite.parameters import read_parameter
from nl2sql_proxy.protocols.sqlite.pg_types import NUMERIC
from tests.support.sites import fails_with, rows

MAKES = ["sqlite"]
TYPED = """CREATE TABLE "Mixed Case" (Id INTEGER, r REAL, n DECIMAL(9, 3), t NVARCHAR(9), b BLOB,
    flag BOOLEAN, d DATE, ts DATETIME, anything);
INSERT INTO "Mixed Case" VALUES
    (1, 0.5, -12345.678, 'é', x'00ff', 1, '2024-02-29', '2024-02-29T10:11:12.5', 7);
CREATE VIEW Dear AS SELECT title, price FROM books WHERE price > 9"""
VALUES = (
    *(1, 0.5, Decimal("-12345.678"), "é", b"\0\xff", True),
    *(date(2024, 2, 29), datetime(2024, 2, 29, 10, 11, 12, 500000), 7),
)
NAMES = ["Id", "r", "n", "t", "b", "flag", "d", "ts", "anything"]


@pytest.fixture
def session(library):
    library.run(TYPED)
    with library.connect() as connection:
        yield connection


def by_asyncpg(site, sql, *parameters):
    async def fetch():
        connection = await asyncpg.connect(site.proxy.url("library"))
        try:
            return [tuple(row) for row in await connection.fetch(sql, *parameters)]
        finally:
            await connection.close()

    return asyncio.run(fetch())


@pytest.mark.parametrize("binary", [False, True])
def test_typed_results_and_parameters(session, binary):
    assert session.execute('SELECT * FROM public."Mixed Case"', binary=binary).fetchall() == [
        VALUES
    ]
    for name, value in zip(NAMES, VALUES, strict=True):
        compared = "strftime('%%Y%%f', {})" if name == "ts" else "{}"
        test = f"{compared.format(name)} = {compared.format('%b' if binary else '%t')}"
        assert rows(session, f'SELECT id FROM "mixed case" WHERE {test}', [value]) == [(1,)], name


def test_a_driver_that_asks_for_types_first(site, session):
    assert by_asyncpg(site, 'SELECT * FROM "Mixed Case" WHERE id = $1 LIMIT $2', 1, 5) == [
        (*VALUES[:-1], "7")
    ]
    sql = "SELECT sum(price), count(*) FROM books WHERE published < $1 HAVING count(*) > $2"
    assert by_asyncpg(site, sql, date(1950, 1, 1), 1) == [(Decimal("17.75"), 2)]
    assert by_asyncpg(site, "SELECT $1::int + 1, sqlite_version() > ''", 4) == [(5, True)]


def test_values_that_do_not_fit_widen_their_column(site, library, session):
    library.run("UPDATE books SET author_id = 'anon', published = 'soon' WHERE id = 1")
    sql = "SELECT author_id, published FROM books WHERE id < {}"
    assert rows(session, sql.format(3)) == [("anon", "soon"), ("2", "1973-01-01")]
    assert by_asyncpg(site, sql.format(2)) == [("anon", "soon")]
    assert rows(session, "SELECT 1 UNION ALL SELECT 1.5") == [(1.0,), (1.5,)]
    with pytest.raises(asyncpg.PostgresError, match='"author_id" holds a value that is no bigint'):
        by_asyncpg(site, sql.format("$1"), 3)


def test_psql_describes_the_file_as_it_is_now(site, library, session):
    assert "public|Mixed Case|table" in site.proxy.psql("library", "-c", r"\dt").stdout
    assert "public|Dear|view" in site.proxy.psql("library", "-c", r"\dv").stdout
    library.run("ALTER TABLE books ADD isbn TEXT; CREATE UNIQUE INDEX by_isbn ON books (isbn)")
    described = site.proxy.psql("library", "-Ptuples_only=off", "-c", r"\d books").stdout
    for line in ("title|text||not null", '"by_isbn" UNIQUE', "(author_id) REFERENCES authors(id)"):
        assert line in described


def test_the_mirror_answers_only_about_definitions(session):
    for sql in (
        "SELECT * FROM books, pg_class",
        "SELECT * FROM pg_catalog.pg_stat_activity",
        "SELECT pg_catalog.pg_read_file('/etc/hostname')",
        "SELECT pg_catalog.lo_create(0)",
        "SELECT * FROM pg_catalog.pg_authid",
    ):
        with fails_with("42501"):
            rows(session, sql)
    assert ("nl2sql",) not in rows(session, "SELECT nspname FROM pg_namespace")


def test_a_writer_is_seen_and_never_kept_waiting(site, library, session):
    with session.transaction(), session.cursor(name="slow") as cursor:
        cursor.execute("SELECT id FROM books")
        assert cursor.fetchone() == (1,)
        with closing(sqlite3.connect(site.file, timeout=0, isolation_level=None)) as writer:
            writer.execute("DELETE FROM books")
        assert cursor.fetchall() == [(2,), (3,)]
        assert rows(session, "SELECT count(*) FROM books") == [(0,)]


def test_copy_and_settings(session):
    with session.cursor().copy(
        "COPY (SELECT *, NULL, 'a,\"' FROM nl2sql_ask('echo SELECT id FROM books LIMIT 1'))"
        " TO STDOUT (FORMAT csv, HEADER)"
    ) as copy:
        assert b"".join(copy).splitlines()[1:] == [b'1,,"a,"""']
    rows(session, "SET statement_timeout = '50ms'")
    assert rows(session, "SHOW statement_timeout") == [("50ms",)]
    with fails_with("57014"):
        rows(
            session,
            "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n",
        )


def test_a_bad_file_is_named_as_such(site, library, nl2sql, tmp_path):
    (tmp_path / "text.db").write_text("not a database, " * 100)
    for name, complaint in [
        ("none.db", "No such file"),
        ("text.db", "not an SQLite"),
        (".", "not a file"),
    ]:
        for command in (["serve", name], ["ask", f"sqlite:///{name}", "how many"]):
            finished = nl2sql(*command)
            assert (finished.returncode, complaint in finished.stderr) == (1, True)
    assert not (tmp_path / "none.db").exists()
    with closing(sqlite3.connect(site.file, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert "locked" in nl2sql("index", site.file, limits_lock_timeout=0.1).stderr


def test_users_and_passwords(site, library, nl2sql):
    for user, password in [("alice", "wrong"), ("nobody", "x")]:
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(site.proxy.url("library", user, password))
    with (
        site.start_proxy(sqlite_users=f"carol={Verifier.of('pässword', 4096)}") as proxy,
        psycopg.connect(proxy.url("any", "carol", "pässword")) as session,
    ):
        assert rows(session, "SELECT count(*) FROM books") == [(3,)]
    with (
        site.start_proxy(sqlite_users="") as proxy,
        psycopg.connect(proxy.url("a", "b", "")) as session,
    ):
        assert rows(session, "SELECT 1") == [(1,)]
    refused = nl2sql("serve", site.file, "--listen", "0.0.0.0:0")
    assert (refused.returncode, "name no users" in refused.stderr) == (2, True)


@given(st.integers(-(2**63) + 1, 2**63 - 1) | st.decimals(-(10**9), 10**9, places=5).map(float))
def test_a_numeric_survives_its_binary_form(value):
    assert read_parameter(NUMERIC.binary(value), NUMERIC.oid, "utf-8", binary=True) == value


def test_counted_truths_are_numbers_and_casts_are_exact(session):
    counts = rows(session, "SELECT * FROM (SELECT sum(price > 10), (1 > 0) + 0 FROM books)")
    assert repr(counts) == "[(1, 1)]"
    sql = "SELECT 'on'::bool + 0, '-Infinity'::float8, '2021-01-01'::timestamp || ''"
    assert rows(session, sql) == [(1, float("-inf"), "2021-01-01 00:00:00")]
    for cast in ("'abc'::int", "'5.7'::int", "'NaN'::float8", "'1 day'::interval", "id::text"):
        with pytest.raises(psycopg.Error, match=r"valid value|SQLite"):
            rows(session, f"SELECT {cast} FROM books")
