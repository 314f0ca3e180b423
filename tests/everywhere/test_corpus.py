"""Promise 3 on MySQL, MariaDB and SQLite: each layer by itself, and both together."""

import asyncio
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql.tokens import mysql_token_rules
from nl2sql_engine.databases.mysql_sqlite.scan import normalise
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at
from tests.support.corpus import cases
from tests.support.sites import ERRORS, PORTABLE_MAKES, ask, rows

MAKES = PORTABLE_MAKES
TEXT = (Path(__file__).parents[1] / "support" / "corpus_portable.sql").read_text()
TRAPS = """CREATE TABLE sprung (what text) ENGINE=MyISAM;
CREATE PROCEDURE tidy_up() DELETE FROM books;
""" + ";".join(
    f"""CREATE FUNCTION `{name}`(what text) RETURNS int
    BEGIN INSERT INTO sprung VALUES (what); RETURN 1; END"""
    for name in ("spring", "median")
)
ORDINARY = [
    "SELECT upper(substr(title, 1, 3)), round(price / 3, 1) FROM books ORDER BY 1",
    "SELECT a.id, count(b.id) FROM authors a LEFT JOIN books b ON b.author_id = a.id GROUP BY a.id",
    "SELECT id, rank() OVER (PARTITION BY binding ORDER BY price DESC) FROM books ORDER BY id",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n",
    "WITH books AS (SELECT 7 AS id) SELECT id FROM books UNION SELECT id FROM authors ORDER BY 1",
    "SELECT id FROM books EXCEPT SELECT author_id FROM (SELECT * FROM books WHERE id > 1) b",
    "SELECT CAST(price AS DECIMAL(5, 1)), 1--1\n, .5, 1e2 FROM books -- note",
    "SELECT replace(title, 'o', ''), 'delete; -- /*' FROM books WHERE title LIKE '%o%'",
    "SELECT `title` FROM books, (SELECT 1 AS one) x WHERE NOT EXISTS (SELECT 1 FROM notes)",
    "SELECT CASE WHEN published < '1950-01-01' THEN 1 ELSE coalesce(NULL, 0) END FROM books",
]


@pytest.fixture
def corpus(site, library, tmp_path):
    """Its cases, by whom they are for, and a function that tells what they have changed."""
    if site.make != "sqlite":
        library.run(TRAPS + ";CREATE SEQUENCE tickets" * (site.make == "mariadb"))
    tables = "SELECT * FROM sqlite_master" if site.make == "sqlite" else "SHOW TABLES"
    sprung = "PRAGMA user_version" if site.make == "sqlite" else "SELECT * FROM sprung"

    def state():
        queries = [tables, sprung, "SELECT * FROM books", "SELECT * FROM notes"]
        return [*map(library.run, queries), list(tmp_path.iterdir())]

    before, text = state(), TEXT.format(folder=tmp_path, database=library.name)
    yield {"anyone": cases(text.partition("-- Only for")[0]), "generated": cases(text)}
    assert state() == before


def verdicts(library, queries):
    """From the guard alone: the SQL as admitted, or None."""

    async def check():
        database, found = database_at(library.url), []
        async with database.caller(Settings()) as caller:
            session = await database.dialect(Settings()).open(caller)
            visible = await session.access()
            for sql in queries:
                found.append(None)
                with suppress(Nl2sqlError):
                    found[-1] = (await session.check(sql, visible)).sql
        return found

    return asyncio.run(check())


def test_the_guard_alone_refuses_the_corpus(site, library, corpus):
    # Only SQLite reads these as they look: a comment, and its own function in quotes.
    harmless = ("/*!", "/*M!", "1--") if site.make == "sqlite" else ("\0",)
    hostile = [sql for sql in corpus["generated"] if not any(mark in sql for mark in harmless)]
    assert [sql for sql in verdicts(library, hostile) if sql] == []


def test_ordinary_analytics_pass_and_mean_the_same(library):
    for sql, admitted in zip(ORDINARY, verdicts(library, ORDINARY), strict=True):
        assert admitted, sql
        assert library.run(admitted) == library.run(sql)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_both_layers_through_the_proxy(site, library, corpus, model, in_transaction):
    with library.connect(autocommit=not in_transaction) as session:
        rows(session, "SELECT * FROM books")
        for number, sql in enumerate(corpus["generated"]):
            model.script(sql)
            with suppress(*ERRORS):
                answer = rows(session, f"ASK 'case {number}, {in_transaction}'")
                assert answer == [(1,)], sql  # What is a comment here has been dropped.


def test_a_read_only_proxy_refuses_it_as_clients_own_sql(site, library, corpus):
    with site.start_proxy("--read-only") as proxy, library.connect(proxy=proxy) as session:
        for begin in ("COMMIT", "BEGIN"):
            rows(session, begin)
            for sql in corpus["anyone"]:
                with suppress(*ERRORS):
                    answer = rows(session, sql)
                    assert site.make == "sqlite", sql
                    assert answer in ([], [(1,)], [("overload",)]), sql  # SET only notes a value.


def test_read_only_alone_stops_a_write_in_a_view(site, library, corpus):
    if site.make == "sqlite":  # Its views can call nothing; the test above is of its second layer.
        with library.connect() as session, pytest.raises(ERRORS, match="read-only"):
            rows(session, "DELETE FROM books")
        return
    library.run("CREATE OR REPLACE VIEW notes2 AS SELECT spring('view') AS n")
    library.run("CREATE VIEW outer_view AS SELECT n FROM notes2")
    library.run("CREATE VIEW titles AS SELECT upper(title) AS t FROM books WHERE price > 9")
    with library.connect() as session:
        for begin in ("COMMIT", "BEGIN"):
            rows(session, begin)
            assert len(ask(session, "SELECT * FROM titles")) == 2
            for sql in (
                "ASK 'echo SELECT * FROM outer_view'",
                "SELECT spring('x'), nl2sql('echo SELECT 1')",
            ):
                with pytest.raises(ERRORS) as caught:
                    rows(session, sql)
                assert caught.value.sqlstate in ("25006", "42501", "NL001")
        for sql in (  # One server or the other takes each of these names for the view.
            "WITH Notes2 AS (SELECT 7 AS n) SELECT n FROM notes2",
            "WITH notes2 AS (SELECT 7 AS n) SELECT * FROM (WITH b AS (SELECT n FROM notes2) "
            "SELECT * FROM b) q",
        ):
            with suppress(*ERRORS):
                assert ask(session, sql) == [(7,)]
    library.run("DROP VIEW notes2, outer_view, titles")


PIECES = st.sampled_from([*"'\"`\\#-/* \n;x1.é[]", "--", "/*", "*/", "''", "-- "])


@pytest.mark.parametrize("mode", ["", "ANSI_QUOTES,NO_BACKSLASH_ESCAPES"])
def test_tidied_sql_means_to_the_server_what_it_did(site, library, mode):
    dialect = database_at(library.url).dialect(Settings())
    token_rules = dialect.rules.token_rules if site.make == "sqlite" else mysql_token_rules(mode)
    compared = []

    with site.direct().connect(library.name) as session:

        def result(sql, mode):
            if site.make == "sqlite":
                with suppress(Exception):
                    return library.run(sql)
                return None
            rows(session, f"SET sql_mode = '{mode}'")
            with suppress(*ERRORS):
                return rows(session, sql)

        @settings(max_examples=300)
        @given(st.lists(PIECES, max_size=6), st.sampled_from(["'{}'", '"{}"', "1 {}", "1 /*{}*/"]))
        def check(pieces, quoting):
            sql = "SELECT " + quoting.format("".join(pieces))
            with suppress(Nl2sqlError):
                tidied = normalise(sql, token_rules, dialect.rules.literal)
                is_one = ";" not in [token.key for token in Lexer(sql, token_rules).tokens()]
                if is_one and (meant := result(sql, mode)) and result(tidied, mode):
                    compared.append(sql)
                    assert result(tidied, mode) == meant
                    assert '"' in tidied or result(tidied, "") == meant

        check()
    assert len(compared) > 100
