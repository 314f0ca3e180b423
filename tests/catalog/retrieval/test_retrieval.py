"""What reaches the prompt. These use the real embedding model and pgvector."""

import json
import re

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
        "-- Everything on our shelves\n-- about 3 rows\nCREATE TABLE books (\n  id integer",
        "price numeric(6,2), -- in euros",
        "binding public.binding, -- one of 'paperback', 'hardcover'",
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
    assert len(model.prompts[0]) < 6000 * 3.5
    assert re.search(r"\d+ more columns", model.prompts[0])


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
    assert re.search(r"CREATE TABLE books \(\n  title text.*\n\);", model.prompts[0])
    assert model.prompts[0].count("CREATE TABLE") == 1


def test_the_callers_own_schema_stands_for_its_equals(proxy, postgres, database, model):
    postgres.run(
        database,
        "".join(
            f"""CREATE SCHEMA tenant_{n}; CREATE TABLE tenant_{n}.orders (id int, total int);
            CREATE TABLE tenant_{n}.refunds (id int, order_id int);"""
            for n in range(200)
        ),
    )
    model.script("SELECT 1")
    with proxy.connect(database, options="-csearch_path=tenant_150") as connection:
        connection.execute("ASK 'the total of all orders'")
        connection.execute("ASK 'the total of all orders of tenant_7'")
    own, named = (set(re.findall(r"CREATE TABLE (\S*orders)", p)) for p in model.prompts)
    assert (own, named) == ({"orders"}, {"orders", "tenant_7.orders"})
    assert "tenant_0, tenant_1, tenant_10, tenant_100, tenant_101 and 194 more" in model.prompts[0]


def test_postgresqls_own_kinds_of_table_and_type(connection, model):
    connection.execute(
        """CREATE DOMAIN percent AS smallint CHECK (VALUE <= 100);
        CREATE TABLE readings (level percent, day date) PARTITION BY RANGE (day);
        CREATE TABLE books_2020 () INHERITS (books);
        CREATE TABLE rare_books (vault text) INHERITS (books);
        CREATE SCHEMA _timescaledb_internal;
        CREATE TABLE _timescaledb_internal._hyper_1_1_chunk () INHERITS (notes)"""
    )
    ask(connection, "SELECT 1")
    (prompt,) = model.prompts
    for text in ("a domain over smallint", "VALUE <= 100", "partitioned by (day)", "rare_books"):
        assert text in prompt
    assert not any(text in prompt for text in ("books_2020", "_hyper_"))


def test_statistics_add_values_that_the_sample_missed(connection, model):
    connection.execute(
        """CREATE TABLE big AS SELECT CASE WHEN n BETWEEN 14000 AND 14020 THEN 'rare' ELSE 'usual'
        END AS kind, repeat('x', 70) AS padding FROM generate_series(1, 29000) n; ANALYZE big"""
    )
    ask(connection, "SELECT 1")
    assert "sampled values: 'usual', 'rare'" in model.prompts[0]


def test_a_users_cast_is_not_run_by_the_indexer(proxy, postgres, database, model):
    postgres.run(
        database,
        """CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE days AS SELECT '{ok}'::mood[] AS moods;
        CREATE FUNCTION as_json(mood) RETURNS json LANGUAGE sql RETURN to_json('ran'::text);
        ALTER FUNCTION as_json OWNER TO alice; CREATE CAST (mood AS json) WITH FUNCTION as_json""",
    )
    with proxy.connect(database) as connection:
        ask(connection, "SELECT 1")
    assert "moods public.mood[]\n" in model.prompts[0]


def test_the_first_message_is_the_same_for_every_question(start_proxy, postgres, database, model):
    postgres.run(database, WAREHOUSE)
    model.script("SELECT 1")
    with start_proxy(answer_schema_tokens=1800) as proxy, proxy.connect(database) as connection:
        connection.execute("ASK 'count the wards'")
        connection.execute("ASK 'list the books'")
    one, other = (request["messages"] for request in model.requests)
    assert (one[0] == other[0], one[0]["role"], one[1] == other[1]) == (True, "system", False)
    assert "invoice_part_59" in one[0]["content"]


def test_a_description_is_whole_or_marked(start_proxy, postgres, database, model):
    postgres.run(database, f"COMMENT ON COLUMN books.price IS '{'very ' * 400}dear'")
    model.script("SELECT 1")
    for tokens, ending in ((5000, "very dear"), (400, "[cut]")):
        with start_proxy(answer_schema_tokens=tokens) as proxy, proxy.connect(database) as session:
            steps = dict(session.execute(f"EXPLAIN ASK 'books priced {tokens}'").fetchall())[
                "steps"
            ]
        assert ending in model.prompts[-1]
        assert ("cut the description of books" in steps) == (ending == "[cut]")
