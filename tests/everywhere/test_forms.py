"""What users type, and the promises about it, hold alike on every database."""

import json

import pytest

from tests.support.sites import ALL_MAKES, ask, fails_with, quoted, rows

MAKES = ALL_MAKES
JOIN = (
    "SELECT a.id, b.id, title FROM authors a JOIN books b ON author_id = a.id ORDER BY title DESC"
)


@pytest.fixture
def session(library):
    with library.connect("alice") as connection:
        yield connection


def test_a_bare_question_gives_the_same_rows(session, model):
    model.script("SELECT count(*), max(price) FROM books b, authors a WHERE a.id = b.author_id")
    assert rows(session, "how many books are by authors from japan, and what's the dearest?") == [
        (3, 12)
    ]
    assert "authors.country = 'Japan'" in model.prompts[0]
    assert "FOREIGN KEY (author_id) REFERENCES authors (id)" in model.prompts[0]


def test_names_are_unique_and_the_order_survives_nesting(session, library):
    call = f"nl2sql_ask({quoted(f'echo {JOIN}')})"
    for sql in (f"SELECT * FROM {call}", f"WITH books AS (SELECT 1) SELECT * FROM {call} q"):
        with session.cursor() as cursor:
            cursor.execute(sql)
            assert [column[0] for column in cursor.description] == ["id", "id_2", "title"]
            assert list(cursor.fetchall()) == library.run(JOIN)
    assert rows(session, f"SELECT max(b) FROM {call} AS t(a, b, c)") == [(3,)]
    with fails_with("42601", "does not match"):
        rows(session, f"SELECT * FROM {call} AS t(a decimal)")


def test_a_long_expression_can_name_a_column(session):
    sql = f"SELECT {' + '.join(['id'] * 30)} FROM books ORDER BY id DESC"
    assert rows(session, f"SELECT * FROM nl2sql_ask('echo {sql}')") == [(90,), (60,), (30,)]


def test_json_explain_and_sql(session, model):
    model.script("SELECT id, title FROM books WHERE title = 'Kokoro'")
    ((row,),) = rows(session, "SELECT * FROM nl2sql_json(%s)", ["a \\ book's data"])
    assert (json.loads(row) if isinstance(row, str) else row) == {"id": 3, "title": "Kokoro"}
    ((sql,),) = rows(session, "SELECT nl2sql(%s)", ["a \\ book's data"])
    assert rows(session, sql) == [(3, "Kokoro")]
    assert len(model.prompts) == 1
    assert "a \\ book's data" in model.prompts[0]
    assert dict(rows(session, "EXPLAIN ASK 'one book'"))["sql"] == sql


def test_several_statements_in_one_string(session):
    with session.cursor() as cursor:
        cursor.execute("SELECT 1; ASK 'echo SELECT 2'; SELECT 3")
        results = [cursor.fetchone()]
        while cursor.nextset():
            results.append(cursor.fetchone())
    assert results == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("statement", "sqlstate"),
    [
        ("ASK 'echo DELETE FROM books'", "25006"),
        ("ASK 'delete all books'", "25006"),
        ("INSERT INTO notes SELECT * FROM nl2sql_ask('echo SELECT 1')", "25006"),
        ("ASK 'echo SELECT nothing_like_it FROM books'", "NL001"),
        ("ASK 'echo SELECT sleep(1)'", "42501"),
        (f"ASK '{'long ' * 500}'", "54000"),
        ("ASK ''", "22023"),
    ],
)
def test_an_error_leaves_the_connection_usable(session, statement, sqlstate):
    with fails_with(sqlstate):
        rows(session, statement)
    assert ask(session, "SELECT count(*) FROM books") == [(3,)]


def test_a_pin_holds_until_the_schema_breaks_it(library, model):
    model.script("SELECT max(binding) FROM books", "SELECT max(cover) FROM books")
    for _ in range(2):
        with library.connect("alice") as session:
            assert rows(session, "ASK 'the last kind of cover'") in (
                [("paperback",)],
                [("hardcover",)],
            )
    assert len(model.prompts) == 1
    library.run("ALTER TABLE books RENAME COLUMN binding TO cover")
    with library.connect("alice") as session:
        assert "cover" in rows(session, "SELECT nl2sql('the last kind of cover')")[0][0]
    assert len(model.prompts) == 2


def test_a_slow_query_is_stopped(site, library, model):
    slow = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
    SELECT max(a.i * b.i + c.i % d.i) FROM n a, n b, n c, n d"""
    model.script(slow)
    limits = {"limits_statement_timeout": 0.3, "limits_plan_cost": 1e18}
    with site.start_proxy(**limits) as proxy, library.connect(proxy=proxy) as session:
        with fails_with("57014"):
            rows(session, "ASK 'something slow'")
        assert rows(session, "SELECT 1") == [(1,)]


def test_the_commands(library, nl2sql, model):
    model.script("SELECT title, price, published FROM books WHERE id = 3")
    answer = json.loads(nl2sql("ask", library.url, "the third book", "--format=json").stdout)
    assert answer["columns"] == ["title", "price", "published"]
    assert answer["rows"] == [["Kokoro", 8.25, "1914-04-20"]]
    assert "3 tables and views, 11 columns" in nl2sql("index", library.url).stdout
    found = json.loads(nl2sql("search", library.url, "authors of Japan", "--format=json").stdout)
    assert found["tables"][:2] == ["authors", "books"]
    doctor = nl2sql("doctor", library.url)
    assert (doctor.returncode, "authors (email): personal data" in doctor.stdout) == (0, True)


def test_an_unknown_name_in_double_quotes_is_an_error(session):
    assert ask(session, """SELECT "title" FROM books WHERE "id" = 3""") == [("Kokoro",)]
    for sql in ('SELECT "label" FROM books', """SELECT count(*) FROM books WHERE "label" = 'x'"""):
        with fails_with("NL001", "label"):
            ask(session, sql)
