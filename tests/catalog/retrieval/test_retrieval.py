"""What reaches the prompt. These use the real embedding model and pgvector."""

import json

import pytest

from tests.support.asking import ask
from tests.support.scripted_model import Http

WAREHOUSE = """
CREATE TABLE physicians (id int PRIMARY KEY, speciality text);
CREATE TABLE wards (id int PRIMARY KEY, floor int);
CREATE TABLE x17 (a int REFERENCES physicians, b int REFERENCES wards);
CREATE TABLE q9 (c text); INSERT INTO q9 VALUES ('Zanzibar');
""" + "".join(f"CREATE TABLE invoice_part_{n} (id int, amount int, tax int);" for n in range(60))


@pytest.fixture
def search(nl2sql, postgres, database, proxy):
    postgres.run(database, WAREHOUSE)

    def run(*questions, **settings):
        settings = {"answer_schema_tokens": 200} | settings
        finished = nl2sql("search", postgres.url(database), *questions, "--format=json", **settings)
        return [json.loads(line) for line in finished.stdout.splitlines()]

    return run


def test_keywords_meaning_values_and_keys_each_find_a_table(search):
    results = search(
        "what is on the shelves",
        "how many doctors are there",
        "anything about zanzibar?",
        "which physicians work in which wards",
        "anything about madagascar?",
    )
    assert [result["tables"][0] for result in results[:2]] == ["books", "physicians"]
    assert "q9" in results[2]["tables"][:3]
    assert "q9" not in results[4]["tables"][:3]
    assert set(results[3]["tables"][:3]) == {"physicians", "wards", "x17"}
    assert all(0 < result["tokens"] <= 200 for result in results)


def test_keywords_still_answer_when_the_embedder_is_dead(search):
    (result,) = search("list the wards", embedding_url="http://127.0.0.1:9/v1", embedding_name="e")
    assert result["tables"][0] == "wards"


def test_an_embeddings_endpoint_with_a_small_batch_limit(search, model):
    def embed(request):
        if len(request["input"]) > 10:
            return Http(400, {"error": {"message": "at most 10 inputs"}})
        vectors = [[1.0, float("wards" in text or "rooms" in text)] for text in request["input"]]
        return Http(200, {"data": [{"embedding": vector} for vector in vectors]})

    model.script(embed)
    (result,) = search("count rooms", embedding_url=model.url, embedding_name="e")
    assert result["tables"][0] == "wards"


def test_a_small_schema_is_sent_whole(connection, model):
    model.script("SELECT 1")
    connection.execute("ASK who wrote agua viva?")
    for text in [
        "-- Everything on our shelves\nCREATE TABLE books (\n  id integer PRIMARY KEY,",
        "price numeric, -- in euros",
        "binding public.binding, -- e.g. 'paperback', 'hardcover'",
        "FOREIGN KEY (author_id) REFERENCES authors (id)",
        "CREATE TABLE notes",
        "books.title = 'Água Viva'",
    ]:
        assert text in model.prompts[0]


def test_a_very_wide_table_keeps_its_keys_and_what_was_asked(connection, model):
    filler = ", ".join(f"measurement_of_quantity_{n} int" for n in range(1200))
    connection.execute(f"CREATE TABLE wide ({filler}, humidity int, id int PRIMARY KEY)")
    model.script("SELECT 1")
    connection.execute("ASK the highest humidity")
    assert "humidity integer,\n  id integer PRIMARY KEY" in model.prompts[0]
    assert len(model.prompts[0]) < 8000 * 3.5


def test_a_schema_change_is_noticed_at_once(connection, model):
    ask(connection, "SELECT 1")
    connection.execute(
        """CREATE SCHEMA other; CREATE TABLE other.books ("Shelf No" int); DROP TABLE notes;
        COMMENT ON COLUMN books.price IS 'in yen'; ALTER TYPE binding ADD VALUE 'scroll'"""
    )
    assert ask(connection, 'SELECT count("Shelf No") FROM other.books, books') == [(0,)]
    assert 'CREATE TABLE other.books (\n  "Shelf No" integer' in model.prompts[1]
    assert "in yen" in model.prompts[1]
    assert "'scroll'" in model.prompts[1]
    assert "notes" not in model.prompts[1]


def test_values_of_a_table_that_was_empty_when_sampled(connection, model):
    connection.execute("CREATE TABLE jobs (state text)")
    ask(connection, "SELECT 1")
    connection.execute("INSERT INTO jobs VALUES ('FAILED')")
    model.script("SELECT 1")
    connection.execute("how many jobs failed?")
    assert "jobs.state = 'FAILED'" in model.prompts[1]


def test_only_what_the_caller_may_read(proxy, postgres, database, model):
    postgres.run(
        database, "REVOKE ALL ON authors, books FROM bob; GRANT SELECT (title) ON books TO bob"
    )
    with proxy.connect(database, "bob") as bob:
        assert ask(bob, "SELECT count(title) FROM books") == [(3,)]
    assert "CREATE TABLE books (\n  title text\n);" in model.prompts[0]
    assert model.prompts[0].count("CREATE TABLE") == 1
