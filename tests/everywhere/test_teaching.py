"""Teaching, follow-ups, publishing and the caches, on every database."""

import json
from contextlib import closing

import pytest

from tests.support.servers import eventually
from tests.support.sites import ALL_MAKES, fails_with, quoted, rows

MAKES = ALL_MAKES
pytestmark = pytest.mark.usefixtures("empty_store")
CHEAP = "SELECT title FROM books WHERE price < 9"
SETTINGS = """
[answer]
verified_only = ["bob"]
[cache]
results_ttl = 600
[[policy]]
users = ["alice"]
hide = ["authors.email"]
rows.books = "id > 0"
"""


@pytest.fixture
def session(library):
    with closing(library.connect()) as connection:
        yield connection


@pytest.fixture(scope="module")
def strict(site, tmp_path_factory):
    (file := tmp_path_factory.mktemp("strict") / "nl2sql.toml").write_text(SETTINGS)
    with site.start_proxy("--config", file) as proxy:
        yield proxy


def call(connection, function, *texts):
    ((outcome,),) = rows(connection, f"SELECT nl2sql_{function}({', '.join(map(quoted, texts))})")
    return outcome


def ask(connection, question):
    return rows(connection, f"ASK {quoted(question)}")


def explained(connection, question):
    return dict(rows(connection, f"EXPLAIN ASK {quoted(question)}"))


def test_taught_sql_replaces_the_pin_until_it_is_forgotten(session, model):
    model.script("SELECT 1", "SELECT 2")
    assert ask(session, "cheap books") == [(1,)]
    assert call(session, "teach", "Cheap books?", f"{CHEAP};") == "taught: Cheap books?"
    assert ask(session, "cheap books") == [("Kokoro",)]
    assert explained(session, "cheap books")["verified"] == "taught by admin"
    assert len(model.requests) == 1
    assert call(session, "forget", "cheap books") == "forgotten: cheap books"
    assert call(session, "forget", "cheap books") == "nothing was stored for: cheap books"
    assert ask(session, "cheap books") == [(2,)]


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [("DELETE FROM books", "25006"), ("SELECT 1 FROM nowhere", "42P01"), ("SELECT f(1)", "42501")],
)
def test_taught_sql_must_pass_the_guard(session, model, sql, sqlstate):
    with fails_with(sqlstate):
        call(session, "teach", "bad", sql)
    assert call(session, "forget", "bad").startswith("nothing")


def test_a_follow_up_is_taught_under_the_full_question(session, library, model):
    model.script("SELECT title FROM books ORDER BY id", "SELECT 'wrong'")
    ask(session, "all titles?")
    assert rows(session, "THEN only cheap ones") == [("wrong",)]
    assert "books ORDER BY id" in model.prompts[-1]
    assert "Question: all titles; then only cheap ones" in model.prompts[-1]
    full = "all titles; then only cheap ones"
    assert call(session, "teach", "only cheap ones", CHEAP) == f"taught: {full}"
    assert call(session, "forget", "only cheap books").startswith("nothing")
    with closing(library.connect()) as other:
        assert ask(other, full) == [("Kokoro",)]
        assert len(ask(other, "all titles")) == 3
        assert rows(other, "SELECT * FROM nl2sql_ask('THEN only cheap ones')") == [("Kokoro",)]
    assert len(model.requests) == 2


def test_only_a_follow_up_reads_history(session, model):
    with fails_with("22023", "no answered question to follow"):
        rows(session, "THEN 'only cheap ones'")
    model.script(CHEAP, "-- Missing: colours", "SELECT 3")
    ask(session, "cheap books")
    with fails_with("25006"):
        rows(session, "THEN 'delete all of them'")
    with fails_with("NL001"):
        rows(session, "THEN 'remove the red ones'")
    with fails_with("22023", "no answer to teach"):
        call(session, "teach")
    assert dict(rows(session, "EXPLAIN THEN 'by date'"))["question"] == "cheap books; then by date"
    ask(session, "authors of Japan")
    assert "cheap" not in model.prompts[-1]


def test_the_last_answer_can_be_taught_and_becomes_an_example(session, library, model):
    model.script(CHEAP, "SELECT 1")
    ask(session, "titles of cheap books")
    ask(session, "titles of very cheap books")
    assert "price < 9" not in model.prompts[-1]
    ask(session, "titles of cheap books")
    assert call(session, "teach") == "taught: titles of cheap books"
    ask(session, "titles of cheap old books")
    assert f'"titles of cheap books":\n{CHEAP};' in model.prompts[-1]
    ask(session, "country with most authors")
    assert "price < 9" not in model.prompts[-1]


def test_no_example_crosses_a_scope_until_it_is_published(session, library, model, nl2sql):
    model.script("SELECT 1")
    call(session, "teach", "titles of cheap books", CHEAP)
    wordings = ["titles of cheap books", "list the titles of cheap books", "cheap book titles"]
    with closing(library.connect("alice")) as alice, closing(library.connect("bob")) as bob:
        assert [ask(alice, question) for question in wordings] == [[(1,)]] * 3
        pin = explained(session, wordings[0])["pin"]
        assert nl2sql("pins", "publish", pin, "--role", "alice").returncode == 0
        assert [ask(bob, question) for question in wordings] == [[(1,)]] * 3
        assert not any("price < 9" in prompt for prompt in model.prompts)
        assert ask(alice, wordings[0]) == [("Kokoro",)]
        assert call(alice, "forget", wordings[0]).startswith("the published answer stays")
        assert ask(alice, wordings[0]) == [("Kokoro",)]
        ask(alice, "titles of old cheap books")
        assert "price < 9" in model.prompts[-1]


def test_what_is_published_runs_under_the_members_own_rights(
    session, library, strict, model, nl2sql
):
    model.script("SELECT 1")
    call(session, "teach", "emails of authors", "SELECT email AS secret FROM authors")
    nl2sql("pins", "publish", explained(session, "emails of authors")["pin"], "--role", "public")
    with closing(library.connect("alice", strict)) as alice:
        with fails_with("42501") as caught:
            rows(alice, "SELECT nl2sql('emails of authors')")
        assert ask(alice, "list the emails of authors") == [(1,)]
    assert "secret" not in f"{caught.value} {model.prompts}"


def test_a_verified_only_role_gets_nothing_else(session, library, strict, model, nl2sql):
    model.script("SELECT 1")
    with closing(library.connect("bob")) as bob:
        ask(bob, "pinned before")
    call(session, "teach", "cheap books", CHEAP)
    nl2sql("pins", "publish", explained(session, "cheap books")["pin"], "--role", "bob")
    with closing(library.connect("bob", strict)) as bob:
        assert ask(bob, "cheap books") == [("Kokoro",)]
        for refused in (
            *("THEN 'by date'", "ASK pinned before", "ASK 'list cheap books'", "ASK anything"),
            *("SELECT nl2sql_teach('a', 'SELECT 1')", "SELECT nl2sql_forget('cheap books')"),
        ):
            with fails_with("42501", "only verified answers"):
                rows(bob, refused)
    assert len(model.requests) == 1


def test_only_a_true_paraphrase_reuses_sql(session, model):
    model.script("SELECT 1", "SELECT 2", "SELECT 3")
    assert ask(session, "How many books came out in January?") == [(1,)]
    assert ask(session, "count the number of books came out in January") == [(1,)]
    assert ask(session, "How many books came out in February?") == [(2,)]
    call(session, "forget", "How many books came out in January?")
    assert ask(session, "count the number of books came out in January") == [(3,)]
    assert ask(session, "How many books came out in January?") == [(3,)]
    assert len(model.requests) == 4


def test_a_schema_change_replaces_a_pin_on_record_but_no_taught_sql(
    session, library, model, nl2sql
):
    model.script("SELECT max(price) FROM books", "SELECT count(*) FROM books", "SELECT 2")
    before = [explained(session, question)["pin"] for question in ("dearest", "books")]
    call(session, "teach", "cheap books", CHEAP)
    library.run("ALTER TABLE books RENAME COLUMN price TO cost")
    assert ask(session, "dearest") == [(2,)]
    assert explained(session, "books")["pin"] == before[1]
    with fails_with("NL001", "no longer fits"):
        ask(session, "cheap books")
    shown = nl2sql("pins", "show", before[0], "--format=json").stdout
    old, new = map(json.loads, shown.splitlines())
    assert "no longer fits the schema" in old["retired_because"]
    assert (new["sql"], new["retired_at"]) == ("SELECT 2", None)


def test_results_are_cached_but_never_of_protected_tables(library, strict, model):
    library.run("CREATE VIEW shelf AS SELECT id FROM books")
    plain, view = (f"echo SELECT count(*) FROM {table}" for table in ("books", "shelf"))
    nested = f"SELECT (SELECT count(*) FROM books) FROM nl2sql_ask('{plain}')"
    with (
        closing(library.connect(proxy=strict)) as admin,
        closing(library.connect("alice", strict)) as alice,
        closing(library.connect()) as uncached,
    ):

        def counts():
            asked = [ask(admin, plain), ask(admin, view), ask(alice, plain), ask(uncached, plain)]
            return [found[0][0] for found in (*asked, rows(admin, nested))]

        assert counts() == [3, 3, 3, 3, 3]
        library.run("DELETE FROM books WHERE id = 1")
        assert counts() == [3, 2, 2, 2, 2]


@pytest.mark.makes("postgresql", "mariadb")
def test_a_cached_result_expires(site, library, model):
    question = "echo SELECT count(*) FROM books"
    with (
        site.start_proxy(cache_results_ttl=1) as proxy,
        closing(library.connect(proxy=proxy)) as connection,
    ):
        assert ask(connection, question) == [(3,)]
        library.run("DELETE FROM books WHERE id = 1")
        eventually(lambda: ask(connection, question) == [(2,)])
