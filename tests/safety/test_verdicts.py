"""A guarded query is analysed once. Its verdict must not outlive anything that it rests on."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pglast import parser

from nl2sql_proxy.link.verdicts import Verdict, Verdicts
from nl2sql_proxy.protocols.postgres import messages
from tests.support.asking import fails_with, one
from tests.support.pgbouncer import run_pgbouncer
from tests.support.servers import eventually
from tests.support.wire import Wire

POLICY = '[[policy]]\nusers = ["alice"]\nrows.books = "id = 1"\nrows.drafts = "false"\n'
REDEFINE = "CREATE OR REPLACE VIEW shelf AS SELECT id FROM books"
TRAP = "RETURNS {} LANGUAGE plpgsql AS $$ BEGIN RAISE 'user code ran'; END $$"


@pytest.fixture(scope="module")
def guarded(start_proxy, tmp_path_factory):
    (file := tmp_path_factory.mktemp("verdicts") / "nl2sql.toml").write_text(POLICY)
    with start_proxy("--read-only", "--config", file) as proxy:
        yield proxy


@pytest.fixture(params=["simple", "unnamed", "named", "in batches"])
def run(request):
    """Runs a query three times in one of the ways that drivers have, and gives its last rows."""

    def once(connection, sql):
        if request.param == "in batches":
            with connection.transaction():
                connection.execute(f"DECLARE held CURSOR FOR {sql}", prepare=False)
                rows = connection.execute("FETCH ALL FROM held", prepare=False).fetchall()
                connection.execute("CLOSE held", prepare=False)
                return rows
        is_extended = request.param != "simple"
        cursor = connection.execute(sql, prepare=request.param == "named", binary=is_extended)
        return cursor.fetchall()

    return lambda connection, sql: [once(connection, sql) for _ in range(3)][-1]


@pytest.fixture
def shelf(postgres, database):
    postgres.run(
        database,
        """CREATE TABLE events (n int) PARTITION BY LIST (n); CREATE TABLE drafts (n int);
        CREATE VIEW shelf AS SELECT id FROM authors; GRANT SELECT ON events, shelf TO alice""",
    )


def test_a_repeat_needs_no_engine(guarded, database, shelf, run):
    with guarded.connect(database) as admin, guarded.connect(database, "alice") as alice:
        sql = "SELECT count(*) FROM books WHERE id > 0"
        assert (run(admin, sql), run(alice, sql)) == ([(3,)], [(1,)])
        worker = guarded.child("worker.main")
        worker.suspend()
        try:
            assert (run(admin, sql), run(alice, sql)) == ([(3,)], [(1,)])
            assert admin.execute(sql.replace("0", "2")).fetchall() == [(1,)]
            with guarded.connect(database, "alice") as later:
                assert run(later, sql) == [(1,)]
        finally:
            worker.resume()


def test_a_new_overload_voids_it(guarded, postgres, database, run):
    with guarded.connect(database) as connection:
        calling, comparing = "SELECT upper(max(id)::text::varchar)", "SELECT max(id) + 0.5::real"
        assert run(connection, f"{calling} FROM books") == [("3",)]
        assert run(connection, f"{comparing} FROM books") == [(3.5,)]
        postgres.run(
            database,
            f"""CREATE FUNCTION upper(varchar) {TRAP.format("text")};
            CREATE FUNCTION add(int, real) {TRAP.format("real")};
            CREATE OPERATOR + (LEFTARG = int, RIGHTARG = real, FUNCTION = add)""",
        )
        assert run(connection, f"{calling} FROM books") == [("3",)]
        with fails_with("42501", "operator"):
            run(connection, f"{comparing} FROM books")
        connection.execute("SET search_path = pg_catalog")
        assert run(connection, f"{comparing} FROM public.books") == [(3.5,)]
        connection.execute("RESET search_path")
        with fails_with("42501", "operator"):
            run(connection, f"{comparing} FROM public.books")


@pytest.mark.parametrize(
    ("sql", "change"),
    [
        ("TABLE shelf", REDEFINE),
        ("TABLE events", "ALTER TABLE events ATTACH PARTITION drafts DEFAULT"),
        ("SELECT id FROM books", "REVOKE SELECT ON books FROM alice"),
    ],
)
def test_a_changed_view_table_or_grant_voids_it(
    guarded, postgres, database, shelf, run, sql, change
):
    with guarded.connect(database, "alice") as alice:
        run(alice, sql)
        postgres.run(database, change)
        with pytest.raises(Exception, match=r"permission denied|does not exist|does not fit"):
            run(alice, sql)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_an_old_snapshot_hides_no_change(guarded, postgres, database, model, shelf, run, level):
    with guarded.connect(database) as admin, guarded.connect(database, "alice") as alice:
        calling, viewing = "SELECT upper(max(title)) FROM books", "TABLE shelf"
        before = run(admin, calling)
        run(alice, viewing)
        for connection in (admin, alice):
            connection.execute(f"BEGIN ISOLATION LEVEL {level}")
        assert (run(admin, calling), run(alice, "SELECT id FROM books")) == (before, [(1,)])
        postgres.run(database, f"{REDEFINE}; CREATE FUNCTION upper(varchar) {TRAP.format('text')}")
        for connection, sql in ((admin, calling), (alice, viewing)):
            with fails_with("40001", "has changed"):
                run(connection, sql)
        postgres.run(database, "CREATE SCHEMA other; CREATE TABLE other.books ()")
        assert run(alice, "SELECT id FROM books") == [(1,)]
        with fails_with("40001", "has changed"):
            alice.execute("SELECT nl2sql('echo SELECT id FROM shelf')")


@pytest.mark.parametrize("opening", ["SELECT 1", "BEGIN", "BEGIN ISOLATION LEVEL SERIALIZABLE"])
@pytest.mark.parametrize("most_rows", [0, 1])
def test_a_change_between_bind_and_execute_voids_it(
    guarded, postgres, database, shelf, opening, most_rows
):
    with Wire(guarded, database, "alice") as wire:
        wire.query(opening)
        wire.send(messages.parse(b"", b"TABLE shelf"), messages.bind(b"", b""), messages.FLUSH)
        wire.until(b"2")
        postgres.run(database, REDEFINE)
        wire.send(messages.execute(b"", most_rows), messages.SYNC)
        assert [reply[0] for reply in wire.until()] == ["E", "Z"]


def test_describing_a_portal_runs_no_new_overload(guarded, postgres, database):
    with Wire(guarded, database) as wire:
        preparing = messages.parse(b"", b"SELECT upper('a'::varchar)")
        wire.send(preparing, messages.bind(b"", b""), messages.FLUSH)
        wire.until(b"2")
        postgres.run(database, f"CREATE FUNCTION upper(varchar) {TRAP.format('text')} IMMUTABLE")
        wire.send(messages.describe(b"P", b""), messages.SYNC)
        assert [reply[0] for reply in wire.until()] == ["T", "Z"]


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1", "SJIS"])
def test_checks_pass_on_names_beyond_ascii(guarded, postgres, database, shelf, run, encoding):
    postgres.run(database, 'ALTER TABLE authors ADD "§" int')
    with guarded.connect(database, "alice", client_encoding=encoding) as alice:
        assert run(alice, "SELECT count(*) FROM authors") == [(4,)]


@pytest.mark.parametrize("is_repeat", [True, False])
@pytest.mark.parametrize("login", ["alice", "admin"])
def test_a_migration_that_it_waits_for_voids_it(
    guarded, postgres, database, shelf, is_repeat, login
):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'shelf'::regclass"
    sql = "SELECT id + 0.5::real FROM shelf"
    overload = f"""CREATE FUNCTION add(int, real) {TRAP.format("real")};
        CREATE OPERATOR + (LEFTARG = int, RIGHTARG = real, FUNCTION = add)"""
    with (
        guarded.connect(database, login) as client,
        postgres.connect(database) as migration,
        ThreadPoolExecutor() as pool,
    ):
        if is_repeat:
            client.execute(sql)
        with migration.transaction():
            migration.execute(REDEFINE if login == "alice" else f"{REDEFINE}; {overload}")
            running = pool.submit(client.execute, sql)
            eventually(lambda: postgres.run(database, waiting))
        with fails_with("42501"):
            running.result()


def test_new_settings_void_it(start_proxy, postgres, database, tmp_path):
    postgres.run(database, "CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1'")
    (file := tmp_path / "s.toml").write_text('[guard]\nallow_functions = ["public.one"]')
    with start_proxy("--read-only", "--config", file) as proxy, proxy.connect(database) as admin:
        assert [one(admin, "SELECT one()") for _ in range(2)] == [1, 1]
        file.write_text("")
        proxy.process.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded" in proxy.log)
        with fails_with("42501"):
            admin.execute("SELECT one()")


def test_a_repeat_is_read_only_and_limited_too(guarded, postgres, database, run):
    postgres.run(database, "CREATE SEQUENCE s; CREATE VIEW v AS SELECT 1::bigint AS n")
    with guarded.connect(database) as connection:
        assert run(connection, "TABLE v") == [(1,)]
        postgres.run(database, "CREATE OR REPLACE VIEW v AS SELECT nextval('s') AS n")
        with fails_with("25006"):
            run(connection, "TABLE v")
        limit = "SELECT current_setting('statement_timeout') <> '0'"
        assert run(connection, limit) == [(True,)]
        assert one(connection, "SHOW statement_timeout") == "0"


def test_the_client_cannot_run_what_we_keep_prepared(guarded, database):
    with guarded.connect(database) as connection:
        for _ in range(3):
            connection.execute("SELECT title FROM books WHERE id = 1", prepare=True)
        listing = "SELECT name FROM pg_prepared_statements WHERE statement LIKE 'SELECT title%'"
        name = one(connection, listing)
        assert name.startswith("nl2sql_")
        refusal = connection.pgconn.exec_prepared(name.encode(), [])
        assert b"reserved" in refusal.error_message


def test_a_statement_that_is_prepared_again_is_read_again(guarded, postgres, database):
    def run_thrice(name, sql, *values):
        session.prepare(name, sql)
        results = [session.exec_prepared(name, values, [1] * len(values)) for _ in range(3)]
        return [result.error_message or result.get_value(0, 0) for result in results][-1]

    with guarded.connect(database) as connection:
        session, moment = connection.pgconn, b"SELECT extract(epoch FROM timestamptz '1970-01-02')"
        connection.execute("SET TimeZone = 'UTC'")
        assert float(run_thrice(b"a", moment)) == 86_400
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        assert float(run_thrice(b"b", moment)) == 86_400 - 9 * 3600
        postgres.run(database, "CREATE TABLE t AS SELECT 7 AS n")
        assert run_thrice(b"c", b"SELECT count(*) FROM t WHERE n = $1", (7).to_bytes(4)) == b"1"
        postgres.run(database, "ALTER TABLE t ALTER n TYPE bigint")
        assert run_thrice(b"d", b"SELECT count(*) FROM t WHERE n = $1", (7).to_bytes(8)) == b"1"


def test_tenants_and_search_paths_do_not_void_each_other(guarded, database, shelf):
    with guarded.connect(database, "alice") as first, guarded.connect(database, "alice") as second:
        second.execute("SET search_path = information_schema, public")
        sql = "SELECT count(*) FROM books"
        assert one(first, sql) == one(second, sql) == 1
        first.execute("SET nl2sql.strategy = direct")
        worker = guarded.child("worker.main")
        worker.suspend()
        try:
            assert one(first, sql) == one(second, sql) == 1
        finally:
            worker.resume()


def test_behind_a_pooler(start_proxy, postgres, database):
    with (
        run_pgbouncer(postgres, "transaction", pool_size=2) as pooler,
        start_proxy("--read-only", url=pooler.url("postgres")) as proxy,
        proxy.connect(database, prepare_threshold=None) as first,
        proxy.connect(database, prepare_threshold=None) as second,
    ):
        for _ in range(6):
            with first.transaction():  # It holds one session, so the other client gets another.
                assert one(first, "SELECT count(*) FROM books WHERE id > 1") == 2
                assert one(second, "SELECT count(*) FROM books WHERE id > 1") == 2
            first, second = second, first


QUERIES = [
    b"SELECT title FROM books WHERE id = 1",
    b"SELECT 6 / (id - 2) FROM books ORDER BY id",
    b"SELECT repeat('x', 900) FROM generate_series(1, 300)",
    b"SELECT FROM books WHERE id < 0",
]
COMMANDS = [b"BEGIN", b"COMMIT", b"ROLLBACK", b"DEALLOCATE ALL", b"SET enable_sort = on"]


def random_request(draw):
    sql, name = draw.choice(QUERIES), draw.choice([b"", b"a", b"b"])
    describing = messages.describe(b"P", b"") * draw.randrange(2)
    running = messages.bind(b"", name) + describing + messages.execute(b"") + messages.SYNC
    preparing = messages.close(b"S", name) * bool(name) + messages.parse(name, sql)
    choices = [messages.query(sql), messages.query(draw.choice(COMMANDS)), preparing + running]
    return draw.choice([*choices, running, running])


def test_repeats_match_a_direct_connection(guarded, postgres, database):
    def transcript(address, seed):
        draw, replies = random.Random(seed), []
        with Wire(address, database) as wire:
            for _ in range(30):
                requests = [random_request(draw) for _ in range(draw.choice([1, 1, 1, 3]))]
                wire.send(*requests)
                replies += wire.until(count=len(requests))
                # An error of a guarded query does not abort the transaction, as it would directly.
                if any(reply.startswith("E") for reply in replies):
                    break
        end = next((n for n, reply in enumerate(replies) if reply.startswith("E")), len(replies))
        return [reply[:40] for reply in replies[: end + 1]]

    for seed in range(60):
        assert transcript(guarded, seed) == transcript(postgres, seed), f"seed {seed}"


PIECES = [
    "7",
    "7",
    " ",
    " ",
    "=",
    "(",
    ")",
    ",",
    "'",
    '"',
    "a",
    "e",
    ".",
    "$",
    "--",
    "\n",
    "U&",
    "\\",
]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_a_verdict_passes_only_to_a_query_that_differs_in_whole_numbers(pieces):
    def tokens(sql):
        try:
            found = parser.scan(sql)
        except parser.ParseError:
            return None
        return [t.name if t.name == "ICONST" else sql[t.start : t.end + 1] for t in found]

    sql, verdicts = "SELECT " + "".join(pieces), Verdicts()
    verdicts.keep("", sql.encode(), Verdict(b"", ()))
    assert verdicts.find("", sql.encode())
    assert not verdicts.find("another login", sql.encode())
    if verdicts.find("", (other := sql.replace("7", "8")).encode()):
        assert tokens(other) == tokens(sql)
