"""In every client and mode, each form of question gives what its SQL gives."""

import pytest

from tests.support.servers import ADMIN
from tests.support.sites import MYSQL_MAKES, PORTABLE_MAKES, fails_with, quoted, rows

MAKES = PORTABLE_MAKES
pytestmark = pytest.mark.timeout(600)

SQL = "SELECT id, title, price, published FROM books ORDER BY id"
POLICY = '[[policy]]\nusers = ["alice"]\nrows.books = "id > 1"\nhide = ["books.price"]'


def each_mode(site):
    return [(name, client, mode) for name, client in site.clients.items() for mode in client.modes]


def test_a_question_gives_what_its_sql_gives(site, library, model):
    model.script(SQL)
    for name, client, mode in each_mode(site):

        def fetch(address, *statement, client=client, mode=mode):
            return client.fetch(address, library.name, mode, *statement)

        # MariaDB's ODBC driver also mangles what lies outside the Basic Multilingual Plane.
        by_first_word = name == "odbc" and site.make != "sqlite"
        question = f"list the books for {name} {mode}"
        tricky = (
            f"{question}; what's 100% of é{'' if mode == 'latin1' or by_first_word else ' 📚'}?"
        )
        direct = fetch(site.direct(), SQL)
        assert "gua Viva" in direct
        statements = [f"SELECT * FROM nl2sql_ask({quoted(tricky)})"]
        if not by_first_word:
            statements += [f"ASK {quoted(tricky)}", question]
        for statement in statements:
            assert fetch(site.address(), statement) == direct, (name, mode, statement)
        assert any(prompt.endswith(f"Question: {tricky}") for prompt in model.prompts), (name, mode)
        if mark := client.placeholder:
            calls = len(model.prompts)
            assert "ORDER BY id" in fetch(site.address(), f"SELECT nl2sql({mark})", tricky)
            as_json = fetch(site.address(), f"SELECT * FROM nl2sql_json({mark})", tricky)
            assert "Kokoro" in as_json, (name, mode)
            assert len(model.prompts) == calls


@pytest.fixture(scope="module")
def guarded_proxy(site, tmp_path_factory):
    file = tmp_path_factory.mktemp("guarded") / "nl2sql.toml"
    file.write_text(POLICY)
    with site.start_proxy("--config", file, "--read-only") as running:
        yield running
    assert "Traceback" not in running.log


@pytest.fixture
def guarded(site, guarded_proxy):
    return site.address(guarded_proxy)


def test_guarded_connections(site, library, guarded):
    for name, client, mode in each_mode(site):

        def fetch(address, title, user=ADMIN, client=client, mode=mode):
            sql = (
                f"SELECT id, title FROM books WHERE title <> {client.placeholder or quoted(title)}"
            )
            values = [title] * bool(client.placeholder)
            return client.fetch(address, library.name, mode, sql, *values, user=user)

        assert fetch(guarded, "x") == fetch(site.direct(), "x"), (name, mode)
        assert fetch(guarded, "x", "alice") == fetch(site.direct(), "Dom Casmurro"), (name, mode)


@pytest.mark.makes(*MYSQL_MAKES)
def test_a_driver_connects_while_the_engine_is_busy(site, library, guarded_proxy, guarded):
    sql = "/* driver */ SELECT @@session.auto_increment_increment AS step, @@autocommit LIMIT 1"
    worker = guarded_proxy.child("worker.main")
    worker.suspend()
    try:
        for user in (ADMIN, "alice"):
            fetched = site.clients["jdbc"].fetch(
                guarded, library.name, "autocommit", sql, user=user
            )
            assert fetched.endswith("|1|1\n")
    finally:
        worker.resume()


@pytest.mark.makes(*MYSQL_MAKES)
def test_what_follows_a_variable_is_still_guarded(library, guarded):
    with guarded.connect(library.name, "alice") as alice:
        assert rows(alice, "SELECT @@autocommit AS one FROM books") == [(1,), (1,)]
        assert rows(alice, "SELECT @@autocommit, (SELECT min(id) FROM books)") == [(1, 2)]
        with fails_with("25006"):
            rows(alice, "SELECT @@autocommit INTO @copy")


@pytest.mark.parametrize("name", ["jdbc", "odbc"])
def test_metadata_calls(site, library, guarded, name):
    def describe_books(address, user):
        return site.clients[name].fetch(address, library.name, "metadata", "books", user=user)

    direct = describe_books(site.direct(), "bob")
    assert "price" in direct
    assert describe_books(site.address(), "bob") == describe_books(guarded, "bob") == direct
    under_policy = describe_books(guarded, "alice")
    assert "title" in under_policy
    assert "price" not in under_policy
