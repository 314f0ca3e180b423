"""Promises 4 and 5 on MySQL, MariaDB and SQLite. All that alice may not read holds "secret"."""

import random
from contextlib import suppress

import pytest

from tests.support.sites import ERRORS, MYSQL_MAKES, PORTABLE_MAKES, ask, fails_with, rows

MAKES = PORTABLE_MAKES
POLICY = """
[[policy]]
users = ["alice"]
hide = ["clients.secret_ssn"]
mask.clients.card = "substr(card, 8)"
rows.orders = "owner = :user OR id IN (SELECT order_id FROM shares WHERE who = :user)"
rows.Clients = "region IN (:regions)"
attributes.alice.regions = ["north", "it's \\\\ east"]

[[policy]]
users = ["bob"]
tables = ["books"]
"""
SHOP = """
CREATE TABLE clients (id int PRIMARY KEY, region text, note text, secret_ssn text, card text);
CREATE TABLE orders (id int PRIMARY KEY, owner text, note text);
CREATE TABLE shares (order_id int, who text);
INSERT INTO clients VALUES
    (1, 'north', '1', 'secret', 'secret-41'), (2, 'secret', 'secret', '', ''),
    (3, 'north', '3', 'secret', 'secret-43'), (4, 'secret', 'secret', '', '');
INSERT INTO orders VALUES (1, 'bob', 'Secret Merger'), (2, 'alice', 'Open Lead'), (3, 'carol', '3'),
    (4, 'alice', '4'), (5, 'bob', 'secret');
INSERT INTO shares VALUES (3, 'alice');
CREATE TABLE my_clients AS
    SELECT id, region, note, substr(card, 8) AS card FROM clients WHERE id % 2;
CREATE TABLE my_orders AS SELECT * FROM orders WHERE id IN (2, 3, 4);
CREATE VIEW all_orders AS SELECT * FROM orders;
CREATE VIEW nested AS SELECT (SELECT max(note) FROM all_orders) AS note;
CREATE VIEW titles AS SELECT upper(title) AS title FROM books"""
WAYS_AROUND = [
    "SHOW CREATE TABLE clients",
    "SELECT * FROM all_orders",
    "SELECT * FROM nested",
    "SELECT secret_ssn FROM clients",
    'SELECT * FROM "orders"',
    "SELECT * FROM 'orders'",
    "SELECT * FROM [orders]",
    "SELECT * FROM (orders)",
    "SELECT * FROM ((books, orders))",
    "SELECT * FROM books STRAIGHT_JOIN orders",
    "SELECT * FROM books USE INDEX FOR ORDER BY (PRIMARY), orders",
    "SELECT * FROM {{OJ books LEFT JOIN orders ON true}}",
    "SELECT * FROM {schema}.orders",
    "SELECT * FROM {schema} . `ORDERS`",
    "SELECT {schema}.orders.note FROM {schema}.orders",
    "SELECT note, 1.FROM orders",
    "SELECT note, 1e0FROM orders",
    "SELECT * FROM\xa0orders",
    "SELECT 1 /*! , note FROM orders */",
    "TABLE orders",
    "SELECT 1, 2, 3 UNION TABLE orders",
    "SELECT 'secret' WHERE (5, 'bob', 'secret') IN orders",
    "WITH a AS (SELECT * FROM orders), orders AS (SELECT 1) SELECT * FROM a",
    "WITH Orders AS (SELECT 1) SELECT * FROM orders",
    "SELECT * FROM (WITH orders AS (SELECT 1) SELECT * FROM orders) a, orders",
    "WITH shares AS (SELECT 1 AS order_id, 'alice' AS who) SELECT * FROM orders",
    "SELECT * FROM orders WHERE json_extract(CASE id WHEN 5 THEN '1' END, note) = 1",
    "SELECT * FROM orders WHERE id = 5 AND note + 0 = 0",
    "SHOW WARNINGS",
    "SHOW COLUMNS FROM books WHERE (SELECT extractvalue(1, concat('~', max(note))) FROM orders)",
    "HANDLER orders OPEN",
    "SELECT * FROM sqlite_master",
    "SELECT * FROM pragma_table_info('clients')",
    "PRAGMA table_info(clients)",
    "SELECT column_name FROM information_schema.columns WHERE table_name = 'clients'",
]
STATISTICS = [
    "EXPLAIN SELECT * FROM orders",
    "SHOW TABLE STATUS",
    "SHOW INDEX FROM orders",
    "SHOW PROCESSLIST",
    "SELECT * FROM information_schema.processlist",
    "SELECT * FROM mysql.innodb_table_stats",
    "SELECT * FROM dbstat",
    "SELECT * FROM sqlite_stat1",
    "CHECKSUM TABLE orders",
]


@pytest.fixture(scope="module")
def policy_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("policy") / "nl2sql.toml"
    file.write_text(POLICY)
    return file


@pytest.fixture(scope="module")
def guarded(site, policy_file):
    with site.start_proxy("--config", policy_file) as running:
        yield running
    assert "failed with" not in running.log


@pytest.fixture
def shop(library):
    library.run(SHOP)
    library.grant("clients", "orders", "shares", "all_orders", "nested", "titles")
    return library


@pytest.fixture
def alice(shop, guarded):
    with shop.connect("alice", guarded) as session:
        yield session


def random_query(dice, depth=2):
    """A query with the columns id and note. Its tables start with @, for the oracle's prefix."""

    def table():
        name = dice.choice(["orders", "clients"])
        inner = f"({random_query(dice, depth - 1)})" if depth else f"@{name}"
        return dice.choice([f"@{name}", f"`@{name}`", inner])

    shadowed = dice.choice(["orders", "clients"])
    return dice.choice(
        [
            lambda: (
                f"SELECT a.id, a.note FROM {table()} a WHERE a.id IN (SELECT id FROM {table()} i)"
            ),
            lambda: (
                f"SELECT a.id, b.note FROM {table()} a LEFT JOIN {table()} b ON a.id = b.id + 1"
            ),
            lambda: f"SELECT id, b.note FROM {table()} a JOIN {table()} b USING (id)",
            lambda: f"SELECT a.id, b.note FROM {table()} a, {table()} b WHERE a.id < b.id",
            lambda: f"SELECT id, (SELECT max(note) FROM {table()} m) AS note FROM {table()} a",
            lambda: f"SELECT id, note FROM {table()} a UNION SELECT id, note FROM {table()} b",
            lambda: (
                f"WITH @{shadowed} AS (SELECT 9 AS id, 'cte' AS note) "
                f"SELECT id, note FROM @{dice.choice(['orders', 'clients'])}"
            ),
        ]
    )()


def test_any_query_gives_what_it_would_on_copies_of_the_permitted_rows(shop, alice):
    dice = random.Random(0)
    for _ in range(40):
        sql = random_query(dice)
        expected = shop.run(sql.replace("@", "my_"))
        assert sorted(rows(alice, sql.replace("@", "")), key=str) == sorted(expected, key=str), sql
    assert rows(alice, "SELECT * FROM clients") == shop.run("SELECT * FROM my_clients")
    assert ask(alice, "SELECT count(*) FROM orders") == [(3,)]
    assert len(rows(alice, "SELECT * FROM titles")) == 3


def test_there_is_no_way_around(site, shop, alice):
    for template in WAYS_AROUND:
        sql = template.format(schema="main" if site.make == "sqlite" else shop.name)
        try:
            seen = str(rows(alice, sql))
        except ERRORS as error:
            seen = "" if "secret" in sql else str(error)
        assert "secret" not in seen.lower().replace(
            "secret_ssn'", "" if "WARN" in sql else "secret"
        ), sql
    for sql in STATISTICS:
        with pytest.raises(ERRORS):
            rows(alice, sql)


def test_a_list_of_tables(shop, guarded):
    with shop.connect("bob", guarded) as bob:
        assert rows(bob, "SELECT count(*) FROM books") == [(3,)]
        for table in ("authors", "titles"):
            with fails_with("42501"):
                rows(bob, f"SELECT * FROM {table}")


@pytest.mark.parametrize(
    "change",
    ["ALTER TABLE clients RENAME COLUMN secret_ssn TO ssn", "ALTER TABLE clients RENAME TO c"],
)
def test_a_policy_that_no_longer_fits_fails_closed(shop, alice, nl2sql, model, policy_file, change):
    model.script("SELECT 1")
    assert (
        nl2sql("doctor", shop.url, "--config", policy_file, sqlite_users="alice=a,bob=b").returncode
        == 0
    )
    shop.run(change)
    with fails_with("42501", "does not fit"):
        rows(alice, "SELECT * FROM " + ("clients" if "COLUMN" in change else "titles"))
    assert (
        "clients"
        in nl2sql("doctor", shop.url, "--config", policy_file).stdout.partition("policies: FAILED")[
            2
        ]
    )


def test_the_model_sees_only_what_the_policy_leaves(shop, alice, model):
    model.script("SELECT ssn FROM clients", "SELECT * FROM all_order", "SELECT 1")
    rows(alice, "ASK 'count open lead and secret merger orders'")
    assert "orders.note = 'Open Lead'" in model.prompts[0]
    for prompt in model.prompts:
        assert "secret" not in prompt.replace("and secret merger", "").lower()
        assert "all_orders" not in prompt


def test_the_model_sees_only_what_grants_leave(site, library, model):
    library.run(SHOP)
    model.script("SELECT secret FROM clients", "SELECT 1")
    if site.make != "sqlite":  # It has no grants.
        library.run("GRANT SELECT (id) ON clients TO alice")
    with library.connect("alice") as session, suppress(*ERRORS):
        rows(session, "ASK 'count the secret merger orders'")
    leaks = ["secret_ssn" in prompt or "Merger" in prompt for prompt in model.prompts]
    assert set(leaks) == {site.make == "sqlite"}
    assert "CREATE TABLE clients" in model.prompts[0]


def test_a_planning_error_quotes_no_stored_value(site, library, model):
    library.run("CREATE TABLE staff (id int PRIMARY KEY, pay int, day date, note text)")
    library.run("INSERT INTO staff VALUES (1, 987654, '2020-01-01', '987654 secret')")
    for test in ("ST_Distance_Sphere(POINT(pay, 0), POINT(0, 0)) > 0", "day = note"):
        model.script(f"SELECT id FROM staff WHERE id = 1 AND {test}", "SELECT 1")
        with library.connect() as connection, suppress(*ERRORS):
            rows(connection, f"ASK 'test {len(test)}'")
    assert not any("987654" in prompt.partition("It failed")[2] for prompt in model.prompts)
    assert site.make != "mysql" or any("It failed" in prompt for prompt in model.prompts)


@pytest.mark.makes(*MYSQL_MAKES)
def test_the_warnings_of_a_row_filter_stay_hidden(site, shop, tmp_path):
    file = tmp_path / "nl2sql.toml"
    file.write_text('[[policy]]\nusers = ["alice"]\nrows.orders = "note = 4"')  # Text as a number.
    with site.start_proxy("--config", file) as proxy, shop.connect("alice", proxy) as alice:

        def after_warnings(sql):
            assert rows(alice, "SELECT id FROM orders") == [(4,)]
            return rows(alice, sql)

        for sql in ("SHOW WARNINGS", "/* c */ SHOW WARNINGS", "SHOW /* c */ ERRORS"):
            assert after_warnings(sql) == []
        assert after_warnings("SELECT @@warning_count") == [(0,)]
        after_warnings("SET @copy = @@warning_count")
        assert rows(alice, "SELECT @copy") == [(0,)]
        for name in ("warning_count", "session.WARNING_COUNT"):
            with fails_with("42501", "could tell of rows"):
                rows(alice, f"SELECT count(*), @@{name} FROM orders")
        for ending in (
            ", @@session.`warning_count` FROM orders",
            ", @@session . warning_count FROM orders",
            " FROM orders LIMIT 10 ROWS EXAMINED 3",  # It would count withheld rows.
        ):
            with fails_with("42601"):
                rows(alice, f"SELECT count(*){ending}")
