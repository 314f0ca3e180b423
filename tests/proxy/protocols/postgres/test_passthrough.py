"""Promise 1: SQL passes untouched."""

import socket
import threading

import psycopg
import pytest

from nl2sql_proxy.protocols.postgres import messages
from tests.support.asking import ask, fails_with, one
from tests.support.servers import PASSWORD, eventually
from tests.support.wire import Wire, extended


@pytest.fixture(scope="module")
def old_logins(postgres):
    hba = postgres.server.data / "pg_hba.conf"
    rules = "host all by_md5 samehost md5\nhost all by_password samehost password\n"
    hba.write_text(rules + hba.read_text())
    postgres.run(
        "postgres",
        f"""SET password_encryption = md5; CREATE ROLE by_md5 LOGIN PASSWORD '{PASSWORD}';
        CREATE ROLE by_password LOGIN PASSWORD '{PASSWORD}'; SELECT pg_reload_conf()""",
    )


@pytest.mark.parametrize(
    ("user", "method"), [("alice", "scram-sha-256"), ("by_md5", "md5"), ("by_password", "password")]
)
def test_logins_pass_through(proxy, database, old_logins, user, method):
    with proxy.connect(database, user, require_auth=method) as connection:
        assert one(connection, "SELECT system_user") == f"{method}:{user}"
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(proxy.url(database, user, "wrong"))


def test_unknown_database_is_the_servers_own_error(proxy):
    with pytest.raises(psycopg.OperationalError, match='database "nowhere" does not exist'):
        proxy.connect("nowhere")


def test_startup_options_reach_the_server(proxy, database):
    with proxy.connect(database, options="-c search_path=elsewhere") as connection:
        assert one(connection, "SHOW search_path") == "elsewhere"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'nl2sql(''x'')' /* nl2sql_ask('y') */ -- ASK 'z'",
        "SELECT $q$; how many books are there? $q$ AS nl2sql",
        "WITH nl2sql(a) AS (SELECT 1) SELECT * FROM nl2sql AS nl2sql_ask(b)",
        "DO $$ BEGIN PERFORM 1; /* x */ EXCEPTION WHEN others THEN NULL; END $$",
        "CREATE FUNCTION nl2sql(text) RETURNS int LANGUAGE sql RETURN 1; DROP FUNCTION nl2sql",
        f"SELECT length('nl2sql {'x' * 3_000_000}')",
    ],
    ids=lambda sql: sql[:40],
)
def test_the_server_gets_the_very_text(proxy, postgres, database, model, sql):
    with Wire(proxy, database) as through, Wire(postgres, database) as direct:
        assert through.query(sql) == direct.query(sql)
        seen = f"SELECT query FROM pg_stat_activity WHERE pid = {through.pid}"
        assert postgres.run(database, seen) == [(sql[:1023],)]
    assert model.requests == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELEC * FROM books",
        "DELETE FORM books",
        "select the top books",
        "HOW search_path",
        "how transaction isolation level",
        "count(*) from books",
        "WHERE id > 1",
        "total from books where total > 5",
        "top 5 title FROM books",
        "list * from books",
    ],
)
def test_mistyped_sql_never_reaches_the_model(connection, model, sql):
    with fails_with("42601"):
        connection.execute(sql)
    assert model.requests == []


def test_copy_in_and_out(connection):
    with connection.cursor().copy("COPY notes FROM STDIN") as copy:
        for n in range(100_000):
            copy.write_row([n])
    with connection.cursor().copy("COPY notes TO STDOUT") as copy:
        assert sum(int(n) for (n,) in copy.rows()) == sum(range(100_000))
    assert ask(connection, "SELECT count(*) FROM notes") == [(100_000,)]


def test_a_question_after_copy_in_the_extended_protocol(proxy, database):
    with Wire(proxy, database) as wire:
        wire.send(extended("COPY notes FROM STDIN"), messages.SYNC)
        wire.until(b"G")
        wire.send(messages.message(b"d", b"7\n"), messages.message(b"c"), messages.SYNC)
        assert wire.until() == ["C COPY 1", "Z I"]
        assert wire.query("ASK echo SELECT n FROM notes") == ["T n:23", "D 7", "C SELECT 1", "Z I"]


def test_notifications_arrive_unasked_and_during_a_question(connection, postgres, database, model):
    connection.execute("LISTEN news")
    postgres.run(database, "NOTIFY news, 'first'")
    assert next(connection.notifies(timeout=10)).payload == "first"

    def notify_then_reply(_):
        postgres.run(database, "NOTIFY news, 'second'")
        return "SELECT 1"

    model.script(notify_then_reply)
    connection.execute("ASK anything")
    assert next(connection.notifies(timeout=10)).payload == "second"


def test_flush_gets_an_answer_without_sync(proxy, database):
    with Wire(proxy, database) as wire:
        wire.send(
            messages.parse(b"", b"SELECT 1 AS a"), messages.describe(b"S", b""), messages.FLUSH
        )
        assert wire.until(b"T") == ["1", "t 0000", "T a:23"]


@pytest.mark.parametrize("protocol", ["3.0", "3.2"])
def test_cancel_reaches_the_server(proxy, postgres, database, protocol):
    with proxy.connect(database, max_protocol_version=protocol) as connection:
        asleep = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

        def cancel():
            eventually(lambda: postgres.run(database, asleep))
            connection.cancel_safe()

        threading.Thread(target=cancel).start()
        with fails_with("57014"):
            connection.execute("SELECT pg_sleep(60)")


def test_another_protocol_gets_a_clean_error(proxy):
    with socket.create_connection(("127.0.0.1", proxy.port)) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert b"not the PostgreSQL protocol" in stranger.recv(1000)


def test_a_bad_length_ends_only_that_connection(proxy, database, connection):
    with Wire(proxy, database) as wire:
        wire.send(b"Q\0\0\0\1")
        assert wire.until() == ["E 08P01"]
    assert one(connection, "SELECT 1") == 1
