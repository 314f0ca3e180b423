"""In every client and mode, each form of question gives what its SQL gives directly."""

import pytest

from nl2sql_catalog.databases.postgres.quoting import literal
from tests.support.clients.drivers import CLIENTS

pytestmark = pytest.mark.timeout(600)  # The first use of a client may install it.

SQL = "SELECT id, title, price, published FROM public.books ORDER BY id"
AS_JSON = f"SELECT row_to_json(a) AS nl2sql_json FROM ({SQL}) a"
AS_TEXT = f"SELECT {literal(SQL)}::text AS nl2sql"
TYPED = "AS t(id int, title text, price numeric(6, 2), published date)"
# The statement, with {q} for a quoted question or {p} for a parameter, and SQL that equals it.
FORMS = {
    "ask": ("ASK {q}", SQL),
    "bare": ("{bare}", SQL),
    "rows": ("SELECT * FROM nl2sql_ask({q})", SQL),
    "nested": (
        "WITH a AS (SELECT * FROM nl2sql_ask({q})) SELECT title FROM a WHERE id > 1",
        f"SELECT title FROM ({SQL}) a WHERE id > 1",
    ),
    "json": ("SELECT * FROM nl2sql_json({q})", AS_JSON),
    "sql": ("SELECT nl2sql({q})", AS_TEXT),
    "rows by parameter": (f"SELECT * FROM nl2sql_ask({{p}}) {TYPED}", SQL),
    "json by parameter": ("SELECT * FROM nl2sql_json({p})", AS_JSON),
    "sql by parameter": ("SELECT nl2sql({p})", AS_TEXT),
}
CASES = [(name, mode) for name, client in CLIENTS.items() for mode in client.modes]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "mode"), CASES)
def test_a_question_gives_what_its_sql_gives(setup, model, name, mode, form):
    client, (template, sql) = CLIENTS[name], FORMS[form]
    question = f"list the books for {name} {mode} {form}"
    if form != "bare":
        question += f"; what's 100% of {{d}} é{'' if mode == 'latin1' else ' 📚'}?"
    statement = template.format(q=literal(question), p=client.placeholder, bare=question)
    parameters = [question] * ("{p}" in template)
    model.script(SQL)
    through = client.fetch(setup.proxy, setup.database, mode, statement, *parameters)
    direct = client.fetch(setup.direct, setup.database, mode, sql)
    if name == "psql" and parameters:  # It cannot describe a statement with parameters.
        direct = direct.partition("described")[0]
    assert through == direct
    assert "SELECT id" in through or "gua Viva" in through
    (prompt,) = model.prompts
    assert prompt.endswith(f"Question: {question}")


@pytest.fixture(scope="module")
def guarded(start_proxy, tmp_path_factory):
    file = tmp_path_factory.mktemp("guarded") / "nl2sql.toml"
    file.write_text('[[policy]]\nusers = ["alice"]\nrows.books = "id > 1"\nhide = ["books.price"]')
    with start_proxy("--config", file, "--read-only") as running:
        yield running


@pytest.mark.parametrize(("name", "mode"), CASES)
def test_guarded_connections(setup, guarded, name, mode):
    client = CLIENTS[name]
    sql = f"SELECT id, title FROM books WHERE title <> {client.placeholder} ORDER BY id"
    everything = client.fetch(setup.direct, setup.database, mode, sql, "x")
    assert client.fetch(guarded, setup.database, mode, sql, "x") == everything
    filtered = client.fetch(setup.direct, setup.database, mode, sql, "Dom Casmurro")
    assert client.fetch(guarded, setup.database, mode, sql, "x", user="alice") == filtered


@pytest.mark.parametrize("name", ["jdbc", "odbc"])
def test_metadata_calls(setup, guarded, name):
    def describe_books(address, user):
        return CLIENTS[name].fetch(address, setup.database, "metadata", "books", user=user)

    direct = describe_books(setup.direct, "bob")
    assert "price" in direct
    assert describe_books(setup.proxy, "bob") == describe_books(guarded, "bob") == direct
    under_policy = describe_books(guarded, "alice")
    assert "books_pkey" in under_policy
    assert "price" not in under_policy
