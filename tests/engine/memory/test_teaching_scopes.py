"""Teaching where PostgreSQL has more to it: roles, tenants and the extended protocol."""

import asyncio

import asyncpg
import pytest

from tests.support.asking import fails_with, notices_of, one
from tests.support.markers import CRM, QUESTION, by_setting

SECRET = "SELECT count(*) FROM deals WHERE stage = 'SECRET Merger'"


def teach(connection, *texts):
    return one(connection, f"SELECT nl2sql_teach({', '.join('%s' for _ in texts)})", texts)


def test_a_tenants_example_stays_with_the_tenant(proxy, postgres, database, model):
    postgres.run(database, CRM + by_setting("current_setting('app.tenant')"))
    model.script("SELECT 0")
    with proxy.connect(database, "alice") as alice:
        alice.execute("SET app.tenant = 'b'")
        teach(alice, "count hot deals", SECRET)
        assert one(alice, "count hot deals") == 10
        alice.execute("SET app.tenant = 'a'")
        for statement in ("SELECT nl2sql_teach()", "THEN 'per owner'"):
            with fails_with("22023"):
                alice.execute(statement)
        for question in ("count the hot deals", "count hot deals", "count very hot deals"):
            assert one(alice, question) == 0
    assert "SECRET" not in str(model.prompts)


def test_with_tenants_that_the_scope_lacks_nothing_is_kept(proxy, postgres, database, model):
    postgres.run(database, CRM + by_setting("current_setting('app.other')"))
    model.script(SECRET, SECRET, "SELECT 0")
    with proxy.connect(database, "alice") as alice:
        alice.execute("SET app.other = 'b'")
        with fails_with("42501", "tenancy"):
            teach(alice, "count hot deals", SECRET)
        assert one(alice, QUESTION) == one(alice, "THEN again") == 10
        alice.execute("SET app.other = 'a'")
        assert "SECRET" not in one(alice, "SELECT nl2sql('THEN again')") + model.prompts[-1]


def test_what_is_pinned_for_one_connection_is_forgotten_but_not_taught(
    proxy, postgres, database, model
):
    postgres.run(database, CRM + by_setting("current_setting('app.other')"))
    model.script("SELECT 'SECRET Merger'", "SELECT 0")
    with proxy.connect(database, "alice") as alice:
        alice.execute("SET app.other = 'b'")
        assert one(alice, QUESTION) == "SECRET Merger"
        with fails_with("42501", "not pinned"):
            teach(alice, "the big deal")
        assert one(alice, "SELECT nl2sql_forget(%s)", [QUESTION]).startswith("forgotten")
        assert one(alice, QUESTION) == 0


def test_a_role_s_members_get_what_is_published(connection, proxy, database, model, nl2sql):
    role = f"readers_{database}"
    connection.execute(f"CREATE ROLE {role}; CREATE ROLE in_{role} IN ROLE {role} ROLE alice")
    teach(connection, "count notes", "SELECT count(*) + 7 FROM notes")
    pin = dict(connection.execute("EXPLAIN ASK count notes").fetchall())["pin"]
    nl2sql("pins", "publish", pin, "--role", role)
    nl2sql("pins", "forget", pin)
    model.script("SELECT 0")
    with proxy.connect(database, "alice") as alice, proxy.connect(database, "bob") as bob:
        with fails_with("42501"):
            alice.execute("SELECT nl2sql('count notes')")
        connection.execute("GRANT SELECT ON notes TO alice, bob")
        assert [one(each, "count notes") for each in (alice, bob, connection)] == [7, 0, 0]
        connection.execute(f"DROP ROLE in_{role}, {role}")
        assert one(alice, "count notes") == 0


def test_describing_teaches_nothing_and_follows_up_once(proxy, database, model):
    async def main():
        connection = await asyncpg.connect(proxy.url(database))
        await connection.prepare("SELECT nl2sql_teach('count books', 'SELECT 9')")
        assert await connection.fetchval("count books") == 1
        assert await connection.fetchval("THEN 'twice'") == 2
        taught = await connection.fetchval("SELECT nl2sql_teach($1, $2) AS t", "twice", None)
        assert taught == "taught: count books; then twice"
        await connection.close()

    model.script("SELECT 1", "SELECT 2", "SELECT 3")
    asyncio.run(main())


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT nl2sql_forget('a') WHERE false",
        "EXPLAIN SELECT nl2sql_forget('a')",
        "SELECT nl2sql_forget(title) FROM books",
        "SELECT nl2sql_forget('a') FROM books",
        "SELECT nl2sql_forget('a') || ('b')",
        "SELECT nl2sql_forget('a'), ('b')",
        "SELECT nl2sql_teach('a'), ('SELECT 1')",
        "SELECT nl2sql_forget()",
        "SELECT nl2sql_teach('a', 'b', 'c')",
    ],
)
def test_teaching_stands_by_itself(connection, statement):
    with fails_with("0A000", "must stand by itself"):
        connection.execute(statement)


def test_a_cached_result_follows_the_session(start_proxy, postgres, database, model):
    question = "ASK 'echo SELECT max(published)::timestamptz::text FROM books'"
    with start_proxy(cache_results_ttl=600) as proxy, proxy.connect(database) as connection:
        notices = notices_of(connection)
        connection.execute("SET TimeZone = 'UTC'")
        first = one(connection, question)
        postgres.run(database, "UPDATE books SET published = '2001-01-01'")
        assert one(connection, question) == first
        assert "from the cache" in notices[-1]
        with connection.transaction():
            assert one(connection, question) == "2001-01-01 00:00:00+00"
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        assert one(connection, question) == "2001-01-01 00:00:00+09"
