"""Odd replies, stalled clients and a failing store hurt nobody else."""

import os
import signal

import psutil
import psycopg
import pytest

from tests.support.asking import echo, fails_with
from tests.support.scripted_model import Http, completion
from tests.support.servers import eventually, run_postgres
from tests.support.sites import rows
from tests.support.web import HTTP, Api, console_of


@pytest.fixture
def own_store(tmp_path):
    with run_postgres(tmp_path / "store") as server:
        yield server


@pytest.mark.parametrize(
    ("replies", "sqlstate"),
    [
        (["SELECT '\ud800'"], "NL002"),
        ([Http(400, {"error": {"message": "bad \ud800\0"}})], "NL002"),
        ([Http(429, {}, {"retry-after": "nan"}), "SELECT 1"], None),
        ([Http(429, {}, {"retry-after": "-inf"}), "SELECT 1"], None),
        ([Http(429, {}, {"retry-after": "inf"})], "NL002"),
        (["\n" * 200_000 + "SELECT 1" + " \n" * 200_000 + "That is all."], None),
        (["SELECT " + "(" * 3000 + "1" + ")" * 3000], None),
        (["SELECT " + "1 * " * 2000 + "1"], "54000"),
        (["x" * 2_000_000], "54000"),
    ],
    ids=range(9),
)
def test_an_odd_reply_gets_an_answer_or_a_clear_error(connection, model, replies, sqlstate):
    model.script(*replies)
    try:
        assert (rows(connection, "ASK 'one'"), sqlstate) == ([(1,)], None)
    except psycopg.Error as error:
        assert error.sqlstate == (sqlstate or "54000")


def test_no_record_blocks_the_audit_and_a_failure_shows(
    start_proxy, own_store, database, model, nl2sql
):
    def audited():
        return dict(own_store.run("postgres", "SELECT question, reply_tokens FROM nl2sql.audit"))

    def change(sql):
        own_store.run("postgres", f"ALTER TABLE nl2sql.audit {sql}")

    url = own_store.url("postgres")
    with start_proxy(*HTTP, store_url=url) as proxy, proxy.connect(database) as connection:
        for tokens in (3.0, "3", 1e30, None):
            reply = completion("SELECT 1")
            reply.body["usage"]["completion_tokens"] = tokens
            model.script(reply)
            rows(connection, f"ASK 'tokens {tokens!r:.4}'".replace("'3'", "as text"))
        # A record is written when its question arrives, and gets its tokens when that ends.
        eventually(lambda: len(audited()) == 4 and all(audited().values()))
        assert audited()["tokens 3.0"] == audited()["tokens as text"] == 3
        assert all(0 < tokens < 1000 for tokens in audited().values())  # The others are estimated.
        change("ADD CHECK (question <> 'refused')")
        rows(connection, "ASK 'refused'; ASK 'kept'")
        eventually(lambda: "kept" in audited() and "the store refuses it (23514)" in proxy.log)
        change("RENAME TO gone")
        rows(connection, "ASK 'waiting'")
        eventually(lambda: "audit records wait to be written" in proxy.log)
        assert "nl2sql_audit_failing 1.0" in metrics(proxy)
        assert "audit: FAILED" in nl2sql("doctor", store_url=url).stdout
        own_store.run("postgres", "ALTER TABLE nl2sql.gone RENAME TO audit")
        eventually(lambda: "waiting" in audited())


def metrics(proxy):
    with Api(console_of(proxy)) as api:
        return api.get("/metrics").text


def test_a_hung_store_is_reported(start_proxy, own_store, database, model):
    with (
        start_proxy(store_url=own_store.url("postgres"), answer_timeout=15) as proxy,
        proxy.connect(database) as connection,
    ):
        assert rows(connection, f"ASK {echo('SELECT 1')}") == [(1,)]
        with own_store.connect("postgres") as probe:
            postmaster = psutil.Process(probe.info.backend_pid).parent()
        stopped = [postmaster, *postmaster.children()]
        send(stopped, signal.SIGSTOP)
        try:
            with fails_with("NL002", "no answer in time"):
                rows(connection, f"ASK {echo('SELECT 2')}")
        finally:
            send(stopped, signal.SIGCONT)
        assert rows(connection, f"ASK {echo('SELECT 2')}") == [(2,)]


def send(processes, number):
    for process in processes:
        if process.is_running():
            os.kill(process.pid, number)


def test_a_client_that_stops_reading_loses_its_locks_in_time(
    start_proxy, postgres, database, model
):
    locks = "SELECT count(*) FROM pg_locks WHERE relation = 'books'::regclass"
    model.script("SELECT repeat('x', 1000) FROM books, generate_series(1, 100000)")
    with start_proxy(limits_statement_timeout=1) as proxy, proxy.connect(database) as connection:
        rows(connection, "SELECT nl2sql('much')")
        connection.pgconn.send_query(b"ASK 'much'")
        eventually(lambda: postgres.run(database, locks) == [(1,)])
        eventually(lambda: postgres.run(database, locks) == [(0,)])
        (result,) = iter(connection.pgconn.get_result, None)
        assert result.error_field(psycopg.pq.DiagnosticField.SQLSTATE) == b"57014"


def test_a_dump_of_our_functions_is_plain_sql(connection):
    connection.execute(
        """CREATE FUNCTION public.nl2sql_teach(question text DEFAULT NULL::text) RETURNS text
        LANGUAGE sql AS $$ SELECT 'own' $$;
        CREATE OR REPLACE FUNCTION nl2sql_forget(text) RETURNS text RETURN $1;
        CREATE SCHEMA other; CREATE TABLE other.nl2sql_teach (n int);
        INSERT INTO other.nl2sql_teach (n) VALUES (4)"""
    )
    assert rows(connection, "SELECT n FROM other.nl2sql_teach") == [(4,)]
