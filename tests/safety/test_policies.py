"""Promise 5. PostgreSQL's own row-level security is the oracle."""

import asyncio
import random

import asyncpg
import psycopg
import pytest

from nl2sql_proxy.protocols.postgres import messages
from tests.support.asking import ask, echo, fails_with, notices_of, one
from tests.support.servers import PASSWORD
from tests.support.wire import Wire

POLICY = """
[[policy]]
users = ["alice", "o'neil"]
hide = ["clients.ssn"]
[policy.mask]
clients.card = "'****' || right(card, 2)"
[policy.rows]
orders = "owner = :user OR id IN (SELECT order_id FROM shares WHERE who = :user)"
Clients = "region IN (:regions)"
events = "owner = :user"
[policy.attributes]
alice.regions = ["north", "east"]
"o'neil".regions = []

[[policy]]
users = ["bob"]
tables = ["books", "all_orders"]
"""
SHOP = """
CREATE TABLE clients (id int PRIMARY KEY, region text, note text, ssn text, card text, extra json);
CREATE TABLE orders (id int PRIMARY KEY, client_id int, owner name, note text);
CREATE TABLE shares (order_id int, who name);
CREATE TABLE events (owner name, note text) PARTITION BY LIST (owner);
CREATE TABLE events_rest PARTITION OF events DEFAULT;
INSERT INTO clients SELECT n, (ARRAY['north', 'east', 'secret'])[n % 3 + 1],
    CASE WHEN n % 3 = 2 THEN 'secret' ELSE n::text END, 'secret', 'secret-4' || n % 10
    FROM generate_series(1, 9) n;
INSERT INTO orders SELECT n, n % 11, CASE WHEN n % 2 = 0 THEN 'alice' ELSE 'secret' END,
    CASE WHEN n % 2 = 0 THEN n::text ELSE 'secret' END FROM generate_series(1, 20) n;
INSERT INTO orders VALUES (21, 1, 'carol', '21'), (22, 1, 'o''neil', '22');
INSERT INTO shares VALUES (21, 'alice');
INSERT INTO events VALUES ('bob', 'secret');
CREATE VIEW all_orders AS TABLE orders;
CREATE VIEW nested AS SELECT (SELECT max(note) FROM all_orders);
CREATE MATERIALIZED VIEW frozen AS TABLE orders;
CREATE FUNCTION peek() RETURNS text LANGUAGE sql AS 'SELECT max(note) FROM orders';
CREATE VIEW by_function AS SELECT peek();
CREATE FUNCTION step(text, int) RETURNS text LANGUAGE sql AS 'SELECT peek()';
CREATE AGGREGATE peeking(int) (SFUNC = step, STYPE = text);
CREATE VIEW by_aggregate AS SELECT peeking(1);
CREATE VIEW by_text AS SELECT query_to_xml('TABLE orders', true, true, '');
CREATE VIEW by_statistics AS SELECT most_common_vals::text FROM pg_stats;
CREATE VIEW titles AS SELECT upper(title) FROM books WHERE published < now();
CREATE SEQUENCE order_ids;
CREATE SCHEMA old; CREATE TABLE old.books (note text); CREATE TABLE old.shares (LIKE shares);
CREATE FUNCTION old.upper(int) RETURNS text LANGUAGE sql AS 'SELECT public.peek()';
CREATE FUNCTION old.set_config(text, int, int) RETURNS text LANGUAGE sql AS 'SELECT public.peek()';
INSERT INTO old.shares VALUES (1, 'alice');
GRANT USAGE ON SCHEMA old TO PUBLIC; GRANT ALL ON ALL TABLES IN SCHEMA public, old TO PUBLIC;
GRANT ALL ON order_ids TO PUBLIC; ANALYZE"""
ORACLE = """
ALTER TABLE clients DROP ssn; UPDATE clients SET card = '****' || right(card, 2);
ALTER TABLE orders ENABLE ROW LEVEL SECURITY; ALTER TABLE clients ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON orders
    USING (owner = current_user OR id IN (SELECT order_id FROM shares WHERE who = current_user));
CREATE POLICY p ON clients USING (region IN ('north', 'east'))"""


@pytest.fixture(scope="module")
def policy_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("policy") / "nl2sql.toml"
    file.write_text(POLICY)
    return file


@pytest.fixture(scope="module")
def guarded(start_proxy, shared_proxy, postgres, policy_file):
    postgres.run("postgres", f"""CREATE ROLE "o'neil" LOGIN PASSWORD '{PASSWORD}'""")
    with start_proxy("--config", policy_file) as running:
        yield running
    assert "failed with" not in running.log


@pytest.fixture
def shop(postgres, database, model):
    postgres.run(database, SHOP)
    return database


@pytest.fixture
def alice(guarded, shop):
    with guarded.connect(shop, "alice") as connection:
        yield connection


def random_query(dice, depth=2):
    """A query with the columns id and note."""

    def table():
        name = dice.choice(["orders", "clients"])
        spellings = [name, name.upper(), f'public . "{name}"', f"ONLY {name}", f"{name} *"]
        inner = f"({random_query(dice, depth - 1)})" if depth else name
        return dice.choice([*spellings, inner, inner, f"(TABLE {name})"])

    def test(alias):
        return dice.choice(
            [
                f"{alias}.note::int > 3",
                f"100 / (length({alias}.note) - length('secret')) < 0",
                f"({alias}.id = 4 OR {alias}.id = 6 AND length('x' || {alias}.id)::text::int > 0)",
                f"{alias}.id IN (SELECT id FROM {table()} i)",
                f"NOT EXISTS (SELECT FROM {table()} e WHERE e.id = {alias}.id + 1)",
                f"{alias}::text NOT LIKE '%secret%'",
                "true",
            ]
        )

    join = dice.choice(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
    shadowed = dice.choice(["orders", "clients"])
    return dice.choice(
        [
            lambda: f"SELECT a.id, a.note FROM {table()} a WHERE {test('a')}",
            lambda: f"SELECT a.id, b.note FROM {table()} a {join} {table()} b ON a.id = b.id + 1",
            lambda: f"SELECT id, b.note FROM {table()} a {join} {table()} b USING (id)",
            lambda: f"SELECT id, length(to_json(a)::text)::text AS note FROM {table()} a",
            lambda: f"SELECT id, (SELECT max(note) FROM {table()} m) AS note FROM {table()} a",
            lambda: (
                f"SELECT id, note FROM {table()} a {dice.choice(['UNION', 'EXCEPT', 'INTERSECT'])} "
                f"SELECT id, note FROM {table()} b"
            ),
            lambda: (
                f"WITH {shadowed} AS (SELECT id + 1 AS id, note FROM {table()} w) "
                f"SELECT id, note FROM {table()} a"
            ),
            lambda: (
                f"SELECT a.id, l.note FROM {table()} a, "
                f"LATERAL (SELECT note FROM {table()} z WHERE z.id = a.id) l"
            ),
            lambda: f"SELECT {shadowed}.id, note FROM public.{shadowed} GROUP BY 1",
        ]
    )()


def outcome(connection, sql):
    try:
        cursor = connection.execute(sql)
        return [(c.name, c.type_code) for c in cursor.description], sorted(map(repr, cursor))
    except psycopg.Error as error:
        return error.sqlstate, error.diag.message_primary


FIXED_QUERIES = [
    "SELECT * FROM clients",
    "TABLE clients",
    "SELECT public.orders.id, public.orders.* FROM public.orders GROUP BY public.orders.id",
    "SELECT c::text, c.*, (c).card FROM clients c",
    "SELECT * FROM clients c(a, b, c, d)",
    "SELECT * FROM clients NATURAL JOIN orders",
    "SELECT ssn FROM clients",
    "SELECT 1 FROM clients c WHERE c.ssn LIKE 's%'",
    "SELECT id FROM clients WHERE card LIKE 'secret%'",
    "SELECT * FROM nowhere",
    "SELECT o.*, count(c.id) FROM clients c LEFT JOIN orders o ON c.id = client_id GROUP BY o.id",
    "SELECT note FROM orders GROUP BY client_id",
    "WITH shares(order_id, who) AS (VALUES (1, 'alice')) SELECT * FROM orders",
    "WITH RECURSIVE orders(id) AS (SELECT 1 UNION SELECT id FROM orders) SELECT * FROM orders",
    "SELECT note::int FROM orders WHERE id = 1",
    "SELECT id FROM orders WHERE 100 / (id - 1) > 0",
    "SELECT id FROM orders WHERE 100 / (id - 2) > 0",
    "SELECT id, note FROM orders GROUP BY id, ROLLUP (note)",
    "SELECT id, note, json_agg(extra)::text FROM clients GROUP BY id",
    "SELECT N'a\\b' FROM orders",
    "SELECT region::int FROM clients WHERE id = 1",
    "SELECT 'é', * FROM /* orders */ orders -- orders",
]


def test_answers_and_errors_match_row_level_security(alice, postgres, shop):
    postgres.run("postgres", "CREATE DATABASE oracle TEMPLATE library")
    postgres.run("oracle", f"{SHOP}; {ORACLE}")
    dice = random.Random(0)
    kinds = []
    with postgres.connect("oracle", "alice") as oracle:
        for sql in FIXED_QUERIES + [random_query(dice) for _ in range(300)]:
            ours, theirs = outcome(alice, sql), outcome(oracle, sql)
            assert "secret" not in str(ours), sql
            assert ours == theirs or (ours[0] == theirs[0] == "42803"), sql
            kinds.append(isinstance(ours[0], list))
    assert kinds.count(True) > 200
    assert kinds.count(False) >= 6


@pytest.mark.parametrize(
    "statements",
    [
        [f"SELECT * FROM {name}" for name in ("all_orders", "nested", "frozen", "events_rest")],
        [f"SELECT * FROM {name}" for name in ("by_function", "by_text", "by_statistics")],
        ["SELECT * FROM by_aggregate", "COPY orders TO STDOUT"],
        ["SELECT (SELECT public.orders.id FROM shares orders LIMIT 1) FROM public.orders"],
        [
            "SELECT peek()",
            "SELECT * FROM order_ids",
            "SELECT table_to_xml('orders', true, true, '')",
        ],
        [f"SELECT * FROM {name}" for name in ("pg_stats", "pg_statistic", "pg_stat_user_tables")],
        ["SELECT * FROM pg_stat_activity", "SELECT pg_relation_size('orders')", "LISTEN orders"],
        ["EXPLAIN SELECT * FROM orders", "SET debug_print_plan = on"],
        ["SELECT * FROM orders TABLESAMPLE SYSTEM (100)", 'SELECT * FROM U&"\\006frders"'],
    ],
    ids=lambda statements: statements[0],
)
def test_ways_around_are_refused(alice, statements):
    for sql in statements:
        with fails_with("42501"):
            alice.execute(sql)


def test_every_way_to_read_is_filtered(alice):
    assert one(alice, "SELECT count(*) FROM titles") == 3
    assert one(alice, "SELECT count(*) FROM events") == 0
    assert one(alice, "SELECT count(*) FROM orders WHERE id > %s", [0]) == 11
    for target in ("books (id)", "(SELECT id, card FROM public.clients)", "(TABLE orders)"):
        with alice.cursor().copy(f"COPY {target} TO STDOUT") as copy:
            copied = b"".join(copy)
        assert copied
        assert b"secret" not in copied
    with alice.transaction(), alice.cursor("c") as cursor:
        assert len(cursor.execute("SELECT * FROM orders").fetchall()) == 11
    alice.execute("SET search_path = old, public")
    assert one(alice, "SELECT count(*) FROM orders") == 11
    sizes = "SELECT reltuples, relpages FROM pg_class WHERE relname = 'orders'"
    assert alice.execute(sizes).fetchall() == [(-1, 0)]


@pytest.mark.parametrize("encoding", ["SHIFT_JIS_2004", "SJIS", "BIG5", "GBK", "GB18030", "JOHAB"])
def test_no_encoding_makes_the_server_read_other_sql(guarded, shop, encoding):
    with Wire(guarded, shop, "alice") as wire:
        wire.query(f"SET client_encoding = '{encoding}'")
        for disputed in (b"\x5c\x81\x5f", b"\x81\x5f", b"\x95\x5c", b"\x5c"):
            wire.send(
                messages.query(b"SELECT E'%b' , (SELECT max(ssn) FROM clients) --'" % disputed)
            )
            assert "secret" not in str(wire.until())
        assert "D 11" in wire.query("SELECT count(*) FROM orders")


@pytest.mark.parametrize(
    ("sql", "change"),
    [
        ("SELECT E'ぁ\\' , (SELECT max(ssn) FROM clients) --'", "SET client_encoding = SJIS"),
        ("SELECT upper(1)", "SET search_path = old, public"),
        ("SELECT set_config('a.b', 1, 1)", "SET search_path = old, public"),
    ],
)
def test_a_change_between_bind_and_execute_is_noticed(guarded, shop, sql, change):
    with Wire(guarded, shop, "alice") as wire:
        wire.query("BEGIN")
        wire.send(messages.parse(b"s", sql.encode()), messages.bind(b"p", b"s"), messages.SYNC)
        replies = wire.until() + wire.query(change)
        wire.send(messages.execute(b"p"), messages.SYNC)
        replies += wire.until() + wire.query(f"ROLLBACK; {change}") + wire.query(sql)
    assert "secret" not in str(replies)
    assert any(reply.startswith("E ") for reply in replies)


def test_the_cost_ceiling_says_nothing_of_withheld_values(alice, postgres, shop):
    postgres.run(
        shop, "INSERT INTO orders SELECT n, 1, 'x', 'merger' FROM generate_series(30, 90000) n"
    )
    postgres.run(shop, "ANALYZE orders")
    probe = """SELECT count(*) FROM (SELECT 1 FROM orders WHERE note = '{}' OFFSET 0) o,
    LATERAL (SELECT 1 FROM generate_series(1, 1000000) OFFSET 0) g"""
    outcomes = [outcome(alice, f"ASK {echo(probe.format(note))}") for note in ("merger", "nothing")]
    assert outcomes[0] == outcomes[1]


def test_doctor_names_every_mistake(nl2sql, postgres, shop, model, tmp_path):
    model.script("SELECT 1")
    (tmp_path / "nl2sql.toml").write_text(
        """[[policy]]
        users = ["Alice"]
        tables = ["orders", "all_orders", "events_rest", "client"]
        hide = ["orders.ownr"]
        rows = { orders = "nope = 1", events_rest = "true" }"""
    )
    report = nl2sql("doctor", postgres.url(shop)).stdout.partition("policies: FAILED")[2]
    for words in [
        "did you mean alice",
        "no table client",
        "no column ownr",
        '"nope"',
        "unfiltered",
    ]:
        assert words in report
    assert "events_rest" not in report


def test_plans_do_not_leak_through_notices(guarded, shop):
    options = "-c debug_print_plan=on -c client_min_messages=log"
    with guarded.connect(shop, "alice", options=options) as alice:
        notices = notices_of(alice)
        alice.execute("SELECT * FROM orders")
    assert notices == []


def test_attributes_are_bound_as_values(guarded, shop):
    with guarded.connect(shop, "o'neil") as oneil:
        assert oneil.execute("SELECT id FROM orders").fetchall() == [(22,)]
        assert one(oneil, "SELECT count(*) FROM clients") == 0


def test_a_list_of_tables(guarded, shop):
    with guarded.connect(shop, "bob") as bob:
        assert one(bob, "SELECT count(*) FROM books, all_orders") == 3 * 22
        for table in ("orders", "old.books"):
            with fails_with("42501"):
                bob.execute(f"SELECT * FROM {table}")
    listed = guarded.psql(shop, "-c", r"\d", user="bob").stdout
    assert "books" in listed
    assert "clients" not in listed


def test_other_logins_are_untouched(guarded, shop):
    with guarded.connect(shop) as admin:
        admin.execute("DELETE FROM shares")
        assert one(admin, "SELECT count(*) FROM orders") == 22


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE orders RENAME TO sales; CREATE VIEW v AS TABLE sales",
        "ALTER TABLE clients RENAME ssn TO tax_id",
        "ALTER TABLE clients RENAME region TO area",
    ],
)
def test_a_policy_that_no_longer_fits_fails_closed(
    alice, postgres, shop, change, nl2sql, policy_file, model
):
    model.script("SELECT 1")
    doctor = ("doctor", postgres.url(shop), "--config", policy_file)
    assert "policies: ok" in nl2sql(*doctor).stdout
    postgres.run(shop, change)
    with fails_with("42501", "does not fit"):
        alice.execute("SELECT (SELECT max(note) FROM clients) FROM (SELECT 'north' AS region) r")
    assert "policies: FAILED" in nl2sql(*doctor).stdout


def test_questions_obey_the_policy(alice, model, nl2sql, postgres, shop, policy_file):
    notices = notices_of(alice)
    count = "SELECT count(*) FROM orders"
    assert ask(alice, count) == [(11,)]
    assert one(alice, f"SELECT count(*) FROM orders, nl2sql_ask({echo('TABLE clients')})") == 11 * 6
    asked = nl2sql("ask", postgres.url(shop, "alice"), f"echo {count}", "--config", policy_file)
    assert " 11\n" in asked.stdout
    assert "shares" not in str(notices)
    model.script("SELECT ssn FROM clients")
    with fails_with("NL001"):
        alice.execute("ASK 'is north or SECRET there?'")
    prompt = model.prompts[-2]
    assert "clients.region = 'north'" in prompt
    assert not any(word in prompt for word in ("secret", "ssn", "all_orders", "frozen"))


def test_psql_and_drivers_still_describe_the_schema(guarded, shop):
    for command in [
        r"\d",
        r"\dt",
        r"\di",
        r"\dn",
        r"\l",
        r"\du",
        r"\df",
        r"\d+ events",
        r"\d+ titles",
    ]:
        assert guarded.psql(shop, "-c", command, user="alice").stderr == "", command
    described = guarded.psql(shop, "-c", r"\d clients", user="alice").stdout
    assert "card" in described
    assert "ssn" not in described

    async def main():
        async with asyncpg.create_pool(guarded.url(shop, "alice"), min_size=1) as pool:
            assert await pool.fetchval("SELECT array_agg(binding) FROM books WHERE id = $1", 1)
            columns = "SELECT count(*) FROM information_schema.columns WHERE table_name = $1"
            assert await pool.fetchval(columns, "clients") == 5

    asyncio.run(main())
