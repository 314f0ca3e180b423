"""Promise 3: a question changes nothing, and leaves the caller's session as it was."""

import asyncio
import time

import asyncpg
import pytest
from psycopg.pq import TransactionStatus

from nl2sql_proxy.protocols.postgres import messages
from tests.support.asking import ask, echo, fails_with, one
from tests.support.wire import Wire, extended

# The guard cannot see into a view, so these reach the second layer.
WRITING_VIEWS = """
CREATE FUNCTION write_note(n int) RETURNS int LANGUAGE sql
    AS 'INSERT INTO notes VALUES (n) RETURNING n';
CREATE VIEW writes AS SELECT write_note(1) AS n;
CREATE VIEW writes_late AS
    SELECT CASE WHEN n = 3 THEN write_note(n) ELSE n END AS n FROM generate_series(1, 3) n;
CREATE VIEW sets AS SELECT set_config('work_mem', '77MB', false) AS n"""
SETTINGS = """SELECT array_agg(current_setting(name) ORDER BY name) FROM pg_settings"""


@pytest.fixture(autouse=True)
def writing_views(postgres, database):
    postgres.run(database, WRITING_VIEWS)


@pytest.fixture(params=[True, False], ids=["autocommit", "in a transaction"])
def session(proxy, database, request):
    with proxy.connect(database, autocommit=request.param, prepare_threshold=None) as connection:
        yield connection


@pytest.mark.parametrize(
    "statement",
    [
        f"ASK {echo('DELETE FROM books')}",
        f"ASK {echo('SELECT 1; DROP TABLE books')}",
        f"ASK {echo('SELECT * FROM writes')}",
        f"SELECT write_note(1) FROM nl2sql_ask({echo('SELECT 1')})",
        f"DECLARE c CURSOR WITH HOLD FOR ASK {echo('SELECT * FROM writes_late')}",
    ],
)
def test_writes_fail_and_the_transaction_goes_on(session, postgres, database, statement):
    session.execute("INSERT INTO notes VALUES (100)")
    with fails_with("25006"):
        session.execute(statement)
    session.execute("INSERT INTO notes VALUES (101)")
    assert one(session, "SELECT count(*) FROM pg_cursors") == 0
    session.commit()
    assert postgres.run(database, "SELECT n FROM notes ORDER BY n") == [(100,), (101,)]
    assert postgres.run(database, "SELECT count(*) FROM books") == [(3,)]


def test_a_question_sees_uncommitted_rows_and_leaves_no_trace(session):
    session.execute("SET statement_timeout = '5min'; INSERT INTO notes VALUES (5)")
    before = one(session, SETTINGS), session.info.transaction_status
    assert ask(session, "SELECT n FROM notes") == [(5,)]
    assert ask(session, "SELECT n FROM sets") == [("77MB",)]
    session.execute(f"DECLARE c CURSOR WITH HOLD FOR ASK {echo('SELECT 1')}")
    with fails_with("22012"):
        ask(session, "SELECT 1 / (n - 5) FROM notes")
    assert (one(session, SETTINGS), session.info.transaction_status) == before
    assert one(session, "SELECT count(*) FROM pg_prepared_statements") == 0


def test_each_batch_of_rows_is_read_only(proxy, database):
    async def main():
        connection = await asyncpg.connect(proxy.url(database))
        async with connection.transaction():
            cursor = await connection.cursor(f"ASK {echo('SELECT n FROM writes_late')}")
            assert (await cursor.fetchrow())["n"] == 1
            await connection.execute("INSERT INTO notes VALUES (100)")
            assert (await cursor.fetchrow())["n"] == 2
            with pytest.raises(asyncpg.ReadOnlySQLTransactionError):
                await cursor.fetchrow()
            assert await connection.fetchval("SHOW statement_timeout") == "0"
        assert await connection.fetchval("SELECT array_agg(n) FROM notes") == [100]
        await connection.close()

    asyncio.run(main())


def test_sql_execute_cannot_run_a_prepared_question(proxy, database):
    with Wire(proxy, database) as wire:
        wire.send(messages.parse(b"q", b"ASK echo SELECT * FROM writes"), messages.SYNC)
        assert wire.until() == ["1", "Z I"]
        assert "E 22P02" in wire.query("EXECUTE q")
        wire.query("DEALLOCATE q; PREPARE q AS SELECT 42")
        wire.send(messages.bind(b"", b"q"), messages.execute(b""), messages.SYNC)
        assert wire.until() == ["2", "D 42", "C SELECT 1", "Z I"]


def test_the_callers_unnamed_statement_survives(proxy, database):
    with Wire(proxy, database) as wire:
        wire.send(messages.parse(b"", b"SELECT 42"), extended("ASK echo SELECT 1", b"q", b"p"))
        wire.send(messages.bind(b"", b""), messages.execute(b""), messages.SYNC)
        assert wire.until()[-3:] == ["D 42", "C SELECT 1", "Z I"]


def test_an_aborted_transaction_calls_no_model(proxy, database, model):
    with proxy.connect(database, autocommit=False) as connection:
        with fails_with("22012"):
            connection.execute("SELECT 1 / 0")
        with fails_with("25P02"):
            ask(connection, "SELECT 1")
        connection.rollback()
    assert model.requests == []


def test_a_model_call_holds_no_transaction_and_idles_nothing_out(
    session, postgres, database, model
):
    session.execute("SELECT 1")
    state = f"SELECT state FROM pg_stat_activity WHERE pid = {session.info.backend_pid}"
    states = postgres.run(database, state)

    def slow_reply(_):
        time.sleep(2.5)
        states.extend(postgres.run(database, state))
        return "SELECT 7"

    ask(session, "SELECT 1")  # The engine is up and the database indexed.
    model.script(slow_reply)
    session.execute(
        "SET idle_in_transaction_session_timeout = 1500; SET idle_session_timeout = 1500"
    )
    assert one(session, "ASK something slow") == 7
    assert states[0] == states[1]


def test_idle_timers_run_again_after_a_failed_question(proxy, database, model):
    model.script("nonsense")
    with Wire(proxy, database) as wire:
        wire.query("BEGIN; SET idle_in_transaction_session_timeout = 2000")
        assert wire.query("ASK anything") == ["E NL001", "Z T"]
        assert wire.until() == ["E 25P03"]


def test_the_callers_tighter_timeout_holds(session):
    session.execute("SET statement_timeout = 500")
    with fails_with("57014"):
        session.execute(f"SELECT pg_sleep(60) FROM nl2sql_ask({echo('SELECT 1')})")
    assert session.info.transaction_status != TransactionStatus.INERROR


def test_uncommitted_ddl_of_the_asker_does_not_block_the_answer(proxy, database):
    with proxy.connect(database, autocommit=False) as connection:
        connection.execute("ALTER TABLE books ADD pages int")
        assert ask(connection, "SELECT count(*) FROM books") == [(3,)]
