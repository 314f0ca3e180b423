"""Promise 6: the same question gives the same SQL, within a scope."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import pytest

from tests.support.asking import fails_with, one
from tests.support.scripted_model import Held

QUESTION = "how many books are there?"


def test_a_pin_outlives_connection_restart_and_model(start_proxy, database, model, tmp_path):
    model.script("SELECT count(*) FROM books", "SELECT 0")
    for name, wording in [("first", QUESTION), ("second", "How many  books are there")]:
        with start_proxy(home=tmp_path, model_name=name) as proxy, proxy.connect(database) as conn:
            assert one(conn, wording) == 3
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "change",
    ["SET ROLE alice", "SET search_path = information_schema, public", "SET app.tenant = 7"],
)
def test_each_scope_has_its_own_pin(connection, model, change):
    model.script("SELECT 1", "SELECT 2")
    assert one(connection, QUESTION, None) == 1
    connection.execute(change)
    assert one(connection, QUESTION) == 2
    connection.execute("RESET ALL; RESET ROLE")
    assert one(connection, QUESTION) == 1


def test_a_prepared_question_follows_a_change_of_tenant(proxy, database, model):
    async def main():
        connection = await asyncpg.connect(proxy.url(database))
        assert await connection.fetchval(QUESTION) == 1
        await connection.execute("SET app.tenant = 7")
        assert await connection.fetchval(QUESTION) == "other columns"
        await connection.close()

    model.script("SELECT 1", "SELECT 'other columns'")
    asyncio.run(main())


def test_only_an_invalid_pin_is_replaced(connection, model):
    model.script("SELECT max(price) FROM books", "SELECT max(cost) FROM books")
    connection.execute(QUESTION)
    connection.execute("ALTER TABLE books ADD pages int")
    connection.execute(QUESTION)
    assert len(model.requests) == 1
    connection.execute("ALTER TABLE books RENAME price TO cost")
    assert one(connection, QUESTION) == one(connection, QUESTION) == 12
    assert len(model.requests) == 2


def test_a_lost_privilege_is_an_error_not_new_sql(proxy, postgres, database, model):
    model.script("SELECT count(*) FROM books", "SELECT count(*) FROM authors")
    with proxy.connect(database, "alice") as alice:
        assert one(alice, QUESTION) == 3
        postgres.run(database, "REVOKE SELECT ON books FROM alice")
        with fails_with("42501"):
            alice.execute("SELECT nl2sql(%s)", [QUESTION])
        postgres.run(database, "GRANT SELECT ON books TO alice")
        assert one(alice, QUESTION) == 3


def test_of_two_racing_pins_the_first_wins(proxy, start_proxy, database, model):
    model.script(slow := Held("SELECT 2"), "SELECT 1")
    with (
        start_proxy(tenancy_settings="app.tenant") as replica,
        replica.connect(database) as late,
        proxy.connect(database) as early,
        ThreadPoolExecutor() as pool,
    ):
        late_answer = pool.submit(one, late, QUESTION)
        assert slow.arrived.wait(60)
        assert one(early, QUESTION) == 1
        slow.release.set()
        assert late_answer.result() == 1


def test_with_the_store_down_a_question_fails_and_sql_goes_on(start_proxy, database, model):
    with (
        start_proxy(store_url="postgresql://127.0.0.1:9/none") as proxy,
        proxy.connect(database) as connection,
    ):
        with fails_with("NL002", "store is unavailable"):
            connection.execute(QUESTION)
        assert one(connection, "SELECT 1") == 1
    assert model.requests == []


def test_uncommitted_ddl_replaces_no_pin(connection, model):
    model.script("SELECT max(price) FROM books", "SELECT min(id) FROM books")
    connection.execute(QUESTION)
    with connection.transaction(force_rollback=True):
        connection.execute("ALTER TABLE books RENAME price TO cost")
        assert one(connection, QUESTION) == 1
    assert one(connection, QUESTION) == 12


@pytest.mark.parametrize(
    "pair", [("titles ending in ?", "titles ending in !"), ('"a b"', '"a  b"')]
)
def test_questions_that_differ_in_a_value_share_no_pin(connection, model, pair):
    model.script("SELECT 1", "SELECT 2")
    assert [one(connection, f"ASK 'list {question}'") for question in pair] == [1, 2]


def test_a_pinned_star_keeps_its_column_names_unique(connection, model):
    model.script("SELECT * FROM notes, authors")
    connection.execute(QUESTION)
    connection.execute("ALTER TABLE notes ADD id int")
    assert [c.name for c in connection.execute(QUESTION).description][:3] == ["n", "id", "id_2"]
