import json
from contextlib import closing

import pytest

from tests.support.sites import ALL_MAKES, ERRORS, fails_with, quoted, rows

MAKES = ALL_MAKES
pytestmark = pytest.mark.usefixtures("empty_store")

BY_AUTHOR = "books by {author} since {day}"
GRAFANA = "'1899-01-01T00:00:00.000Z'"
JOINED = "SELECT count(*) AS n FROM books b JOIN authors a ON a.id = b.author_id"
BY_AUTHOR_SQL = f"{JOINED} WHERE a.pen_name = :author AND b.published >= :day"


@pytest.fixture
def session(library):
    with closing(library.connect()) as connection:
        yield connection


def teach(connection, question, sql):
    return rows(connection, "SELECT nl2sql_teach(%s, %s)", [question, sql])


def ask(connection, question, *values):
    marks = ", %s" * len(values)
    return rows(connection, f"SELECT * FROM nl2sql_ask({quoted(question)}{marks})", values or None)


def explained(connection, question):
    return dict(rows(connection, f"EXPLAIN ASK {quoted(question)}"))


@pytest.mark.makes("postgresql", "mariadb", "sqlite")
def test_plain_words_fill_a_template_only_if_every_slot_resolves(session, model):
    teach(session, BY_AUTHOR, BY_AUTHOR_SQL)
    teach(session, "price of {title}", "SELECT id FROM books WHERE title = :title")
    teach(session, "books from {countries}", f"{JOINED} WHERE a.country IN (:countries)")
    teach(session, "top {n} books", "SELECT id FROM books ORDER BY id LIMIT :n")
    in_period = "published >= :period_start AND published < :period_end"
    teach(session, "books of {period}", f"SELECT id FROM books WHERE {in_period}")
    model.script("SELECT -1")
    answers = {
        "Books by assis since 1899-01-01?": [(1,)],
        "books by Soseki since 21 April 1914": [(0,)],
        "price of agua viva": [(2,)],
        'price of "KOKORO"': [(3,)],
        "books from brazil and Japan": [(3,)],
        "top two books": [(1,), (2,)],
        "books of April 1914": [(3,)],
        "books of 1973": [(2,)],
        "books of last month": [],
    }
    assert {question: ask(session, question) for question in answers} == answers
    assert model.requests == []
    told = explained(session, "books by ASSIS since 1 Jan 1899")
    assert (told["template"], told["verified"]) == (BY_AUTHOR, "taught by admin")
    assert told["values"].replace("DATE ", "") == "author = 'Assis'; day = '1899-01-01'"
    for near_miss in (
        "books by everyone but Assis since 1899-01-01",
        "books by Assis and Soseki since 1899-01-01",
        "books by Assis since 1899-01-01 in paperback",
        "books by Assis since 1899",
        "books by Asis since 1899-01-01",
        "books from Brazil and not Japan",
        "top 2.5 books",
        "books of Q1 1914",
    ):
        assert ask(session, near_miss) == [(-1,)], near_miss


def test_a_parameter_has_the_type_and_spelling_that_its_sql_compares(session, site, model):
    totals = "WITH t AS (SELECT author_id, sum(price) AS price FROM books GROUP BY 1)"
    counts = {
        "SELECT count(*) FROM books WHERE nullif(price, 0) > :x": ("9", 2),
        "SELECT count(*) FROM books WHERE CASE WHEN id > 1 THEN price END > :x": ("9", 1),
        f"{totals} SELECT count(*) FROM t WHERE price > :x": ("9.6", 1),
        "SELECT count(*) FROM authors WHERE lower(country) = lower(:x)": ("BRAZIL", 2),
        "SELECT count(*) FROM authors WHERE lower(country) = :x": ("brazil", -1),
    }
    model.script("SELECT -1")
    for number, (sql, (words, count)) in enumerate(counts.items()):
        teach(session, f"case c{number} {{x}}", sql)
        assert ask(session, f"case c{number} {words}") == [(count,)], sql
    teach(session, "before {x}", "SELECT count(*) FROM books WHERE published < :x")
    assert ask(session, "before {x}", "1899-01-01 15:00") == [(1,)]
    teach(session, "share {x}", "SELECT 200 * (:x / 100) AS share")
    assert ask(session, "share 19") == [(38,)]
    with pytest.raises(ERRORS, match="day after its period"):
        teach(session, "in {p}", "SELECT id FROM books WHERE published BETWEEN :p_start AND :p_end")
    if site.make == "postgresql":
        tests = "published > :d AND published < :d + 7 + :n * interval '1 day'"
        teach(session, "{n} days after {d}", f"SELECT id FROM books WHERE {tests}")
        assert ask(session, "3 days after 1914-04-11") == [(3,)]
    if site.make == "sqlite":
        with fails_with("42601", "type of :x cannot be told"):
            teach(session, "roots {x}", "SELECT count(*) FROM books WHERE sqrt(price) > :x")


@pytest.mark.makes("postgresql", "mysql", "sqlite")
def test_a_slot_tells_nothing_of_a_table_outside_the_policy(site, library, nl2sql, model, tmp_path):
    example = '{ question = "mail {m}", sql = "SELECT id FROM authors WHERE email = :m" }'
    (tmp_path / "k.toml").write_text(f"version = 2\nexample = [{example}]")
    assert nl2sql("knowledge", "import", library.url, "k.toml").returncode == 0
    (file := tmp_path / "nl2sql.toml").write_text(
        '[[policy]]\nusers = ["alice"]\ntables = ["books"]'
    )
    model.script("SELECT -1")
    with (
        site.start_proxy("--config", file) as proxy,
        closing(library.connect("alice", proxy)) as alice,
    ):
        assert ask(alice, "mail assis@example.com") == ask(alice, "mail no@example.com") == [(-1,)]


def test_a_value_stays_a_value(session, library):
    teach(session, "echo {text} {n}", "SELECT :text AS text, 1-:n AS n, ':n {n}' AS fixed")
    for text in ("'; DROP TABLE books; --", "\\' OR 1=1 #", ":n", "$1 ? %s", "é📚", "", '["a"]'):
        assert ask(session, "echo {text} {n}", text, -2) == [(text, 3, ":n {n}")]
    assert rows(session, "SELECT * FROM nl2sql_ask('echo {text} {n}', 'a', 0.5)")[0][1] == 0.5
    teach(session, BY_AUTHOR, BY_AUTHOR_SQL)
    for values in (("Assis", "1899-01-01' OR '1"), ("Assis", "1899-02-30"), ("Assis",), ()):
        with fails_with("22023"):
            ask(session, BY_AUTHOR, *values)
    with fails_with("22023", "must be a number"):
        ask(session, "echo {text} {n}", "a", "1 OR 1")
    with fails_with("0A000", "must be a literal"):
        rows(session, f"SELECT * FROM nl2sql_ask('{BY_AUTHOR}', 'Assis', current_date)")
    for sql in ("SELECT id FROM books ORDER BY :n", "SELECT id FROM :n", "SELECT :m, :n"):
        with pytest.raises(ERRORS):
            teach(session, "sorted by {n}", sql)
    assert ask(session, BY_AUTHOR, "Assis", "1899-01-01") == [(1,)]


def test_lists_nulls_and_typed_literals(session):
    sql = f"{JOINED} WHERE (:names IS NULL OR a.pen_name IN (:names)) AND b.published >= :day"
    teach(session, "books of {names} since {day}", sql)
    counts = {"('Assis', 'Soseki')": 2, "'Assis'": 1, "NULL": 3, """'["Soseki"]'""": 1}
    call = "SELECT * FROM nl2sql_ask('books of {{names}} since {{day}}', {}, DATE '1800-01-01')"
    assert rows(session, call.format("('Assis')").replace("DATE '1800-01-01'", GRAFANA)) == [(1,)]
    assert {given: rows(session, call.format(given))[0][0] for given in counts} == counts


def test_the_model_writes_a_template_once_and_follow_ups_keep_the_values(session, model):
    question = "titles over {price}"
    written = "SELECT title FROM books WHERE price > :price"
    model.script("SELECT title FROM books WHERE price > 11", written, f"{written} AND id = 1")
    assert ask(session, question, 11) == [("Água Viva",)]
    assert len(ask(session, question, 9)) == 2
    assert len(model.requests) == 2 and "the SQL has no :price" in model.prompts[1]
    assert rows(session, "THEN 'only the first'") == [("Dom Casmurro",)]
    assert "WHERE price > :price" in model.prompts[2]
    model.script("SELECT :prices AS p")
    assert ask(session, "titles over {prices}", "x") == [("x",)]
    model.script("SELECT 7")
    assert ask(session, "titles over 11") == ask(session, "the set {a}") == [(7,)]
    ask(session, question, 11)
    rows(session, "SELECT nl2sql_teach()")
    assert ask(session, "titles over 11") == [("Água Viva",)]


def test_the_model_may_pick_a_template_whose_corrections_then_reach_it(session, model):
    teach(session, BY_AUTHOR, BY_AUTHOR_SQL)
    pick = {"question": BY_AUTHOR, "values": {"author": "Assis", "day": "1899-01-01"}}
    wrong = pick | {"question": "books by {author}"}
    model.script(*(f"-- Template: {json.dumps(each)}" for each in (wrong, pick)))
    question = "books by the author Assis since the day 1899-01-01"
    told = explained(session, question)
    assert told["template"] == f"{BY_AUTHOR}, which the model picked" and "verified" in told
    assert "no template that was shown" in model.prompts[1] and "'Assis'" in told["values"]
    teach(session, BY_AUTHOR, BY_AUTHOR_SQL.replace("count(*)", "10 * count(*)"))
    assert ask(session, question) == [(10,)] and len(model.requests) == 2
    rows(session, "SELECT nl2sql_forget(%s)", [BY_AUTHOR])
    model.script("SELECT 5")
    assert ask(session, question) == [(5,)]


@pytest.mark.makes("postgresql", "mariadb", "sqlite")
def test_a_slot_reveals_no_value_that_the_caller_may_not_see(
    site, library, nl2sql, model, tmp_path
):
    example = f'[[example]]\nquestion = "{BY_AUTHOR}"\nsql = "{BY_AUTHOR_SQL}"'
    (tmp_path / "k.toml").write_text(f"version = 2\n{example}")
    assert nl2sql("knowledge", "import", library.url, "k.toml").returncode == 0
    (file := tmp_path / "nl2sql.toml").write_text(
        """[[policy]]
        users = ["alice"]
        rows = { authors = "country = 'Brazil'" }"""
    )
    model.script("SELECT -1")
    with (
        site.start_proxy("--config", file) as proxy,
        closing(library.connect("alice", proxy)) as alice,
    ):
        assert ask(alice, "books by assis since 1800-01-01") == [(1,)]
        assert ask(alice, BY_AUTHOR, "Soseki", "1800-01-01") == [(0,)]
        for name in ("soseki", "sóseki", "nobody"):
            told = explained(alice, f"books by {name} since 1800-01-01")
            assert told["sql"] == "SELECT -1" and "Soseki" not in f"{told}{model.prompts}"
