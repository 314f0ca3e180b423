from pathlib import Path

import pytest

from tests.support.asking import fails_with, one

pytestmark = pytest.mark.timeout(900)
SCRIPT_OF_1_0 = Path(__file__).parents[2] / "pg_extension/nl2sql--1.0.sql"


def test_follow_ups_and_teaching(alice, service, server, database, model):
    model.script("SELECT 1", "SELECT 2", "SELECT 3")
    assert one(alice, "SELECT nl2sql('count books')") == "SELECT 1"
    with server.connect(database, "alice") as other, fails_with("22023"):
        other.execute("SELECT nl2sql('THEN twice')")
    assert one(alice, "SELECT nl2sql('THEN twice')") == "SELECT 2"
    assert one(alice, "SELECT nl2sql_teach()") == "taught: count books; then twice"
    assert one(alice, "SELECT nl2sql_teach('count books', 'SELECT 4')") == "taught: count books"
    with fails_with("25006"):
        alice.execute("SELECT nl2sql_teach('count books', 'DELETE FROM books')")
    with service.connect(database, "alice") as relayed:
        assert [one(relayed, "count books"), one(relayed, "THEN twice")] == [4, 2]
    assert one(alice, "SELECT nl2sql_forget('count books')") == "forgotten: count books"
    assert one(alice, "SELECT nl2sql('count books')") == "SELECT 3"


def test_templates_flags_and_listings(alice, model):
    question = "'books by {author} since {day}'"
    sql = """SELECT count(*) AS n FROM books b JOIN authors a ON a.id = b.author_id
        WHERE pen_name IN (:author) AND published >= :day"""
    alice.execute(f"SELECT nl2sql_teach({question}, %s)", [sql])
    counts = {
        "'Assis', '1899-01-01'": 1,
        "'Assis', DATE '1900-01-01'": 0,
        "ARRAY['Assis', 'Soseki'], '1899-01-01'": 2,
        "ARRAY['Assis', 'a''b'], DATE '1899-01-01'": 1,
    }
    for values, count in counts.items():
        assert one(alice, f"SELECT * FROM nl2sql_ask({question}, {values}) t(n int)") == count
        assert one(alice, f"SELECT nl2sql_json({question}, {values})") == {"n": count}
    assert one(alice, "SELECT nl2sql_json('books by assis since 1 May 1800')") == {"n": 1}
    model.script("SELECT id FROM books WHERE price > :price")
    assert one(alice, "SELECT nl2sql('books over {price}', 9.50)").endswith("price > 9.50")
    assert one(alice, "SELECT kind FROM nl2sql_examples()") == "template"
    assert one(alice, "SELECT description FROM nl2sql_tables('books') LIMIT 1").startswith("Every")
    assert "flagged" in one(alice, "SELECT nl2sql_flag('books over {price}', 'not in euros')")
    with fails_with("22023", "must be a date"):
        alice.execute(f"SELECT nl2sql({question}, 'Assis', 5)")


def test_version_1_0_is_upgraded_in_place(install, service, server, database, major, model):
    if major == "18":
        server.run(database, "CREATE EXTENSION nl2sql VERSION '1.0' CASCADE")
    else:
        server.run(database, "CREATE EXTENSION dblink;" + SCRIPT_OF_1_0.read_text())
    server.run(database, "CREATE VIEW kept AS SELECT length(nl2sql('count books'))")
    assert install(service.port).returncode == 0
    model.script("SELECT 1", "SELECT :n AS n")
    assert server.run(database, "TABLE kept") == [(len("SELECT 1"),)]
    with server.connect(database, "alice") as alice:
        assert one(alice, "SELECT nl2sql_json('just {n}', 'this')") == {"n": "this"}
    versions = server.run(database, "SELECT extversion FROM pg_extension WHERE extname = 'nl2sql'")
    assert versions == [("1.1",)] * (major == "18")


def test_a_view_that_asks_is_not_looked_into_and_can_be_read(alice, server, database, model):
    server.run(
        database,
        """CREATE VIEW bestsellers AS SELECT * FROM nl2sql_ask('top title') t(title text);
        GRANT SELECT ON bestsellers TO alice""",
    )
    model.script("SELECT 'Kokoro' AS title", "SELECT count(*) AS n FROM bestsellers")
    assert one(alice, "TABLE bestsellers") == "Kokoro"
    with alice.transaction():
        assert one(alice, "SELECT nl2sql_json('how many bestsellers are Kokoro')") == {"n": 1}
        assert one(alice, "TABLE bestsellers") == "Kokoro"
    assert len(model.requests) == 2


def test_a_view_that_is_part_of_its_own_answer_fails_soon(alice, server, database, model):
    server.run(
        database,
        """CREATE VIEW loops AS SELECT * FROM nl2sql_ask('count of loops') t(n int);
        GRANT SELECT ON loops TO alice""",
    )
    model.script("SELECT n FROM loops")
    with fails_with("54001"):
        alice.execute("TABLE loops")
    assert len(model.requests) <= 9
    model.script("SELECT 1 AS n")
    with alice.transaction():
        assert [one(alice, "SELECT nl2sql_json('one')") for _ in range(10)] == [{"n": 1}] * 10
