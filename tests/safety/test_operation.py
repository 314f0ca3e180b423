"""Audit, limits, drain and reload."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.asking import ask, fails_with, notices_of, one
from tests.support.servers import eventually


def audit_of(nl2sql, database, **settings):
    lines = nl2sql("audit", "--last=50", "--format=json", **settings).stdout.splitlines()
    return [record for record in map(json.loads, lines) if record["database"] == database]


def test_every_question_is_audited(proxy, database, nl2sql):
    with proxy.connect(database) as connection:
        connection.execute("SET ROLE alice")
        ask(connection, "SELECT 1")
        ask(connection, "SELECT 1")
        for sql in ("SELECT 1 / (id - 1) FROM books", "DELETE FROM books"):
            with pytest.raises(psycopg.Error):
                ask(connection, sql)

    def ended():
        records = audit_of(nl2sql, database)
        return [record for record in records if record["outcome"] not in ("asked", "answered")]

    records = eventually(lambda: (found := ended())[3:] and found)
    assert [(r["outcome"], r["sqlstate"], r["prompt_tokens"]) for r in records] == [
        ("ran", None, 11),
        ("ran", None, 0),
        ("failed", "22012", 33),
        ("unanswered", "25006", 11),
    ]
    first = records[0]
    assert (first["login"], first["role"], first["sql"]) == ("admin", "alice", "SELECT 1")
    assert first["question"] == "echo SELECT 1"
    assert first["seconds"] > 0


def test_old_audit_records_are_dropped(nl2sql, postgres, database):
    store = {"store_url": postgres.url(database), "audit_keep_days": 7}
    for number, age in enumerate([2, 6, 0]):
        nl2sql("ask", postgres.url(database), f"echo SELECT {number}", **store)
        postgres.run(database, f"UPDATE nl2sql.audit SET asked_at = asked_at - interval '{age} d'")
    assert [record["sql"] for record in audit_of(nl2sql, database, **store)] == [
        "SELECT 1",
        "SELECT 2",
    ]


def test_identical_questions_share_one_model_call(proxy, database, model):
    held = model.hold("SELECT 5")
    with ExitStack() as stack, ThreadPoolExecutor(5) as pool:
        logins = ["alice"] * 4 + ["bob"]
        connections = [stack.enter_context(proxy.connect(database, login)) for login in logins]
        notices = [notices_of(connection) for connection in connections]
        answers = [pool.submit(one, connection, "ASK the same") for connection in connections]
        eventually(lambda: all("waiting for the model" in str(seen) for seen in notices))
        connections[0].cancel_safe()
        assert answers[0].exception().sqlstate == "57014"
        held.release.set()
        assert [answer.result() for answer in answers[1:]] == [5] * 4
    assert len(model.requests) == 2  # One for each scope.


def test_limits_refuse_at_once(start_proxy, shared_proxy, database, model):
    limits = {"connections": 2, "login_timeout": 2, "questions_per_minute": 3, "model_queue": 1}
    with start_proxy(**{f"limits_{name}": value for name, value in limits.items()}) as proxy:
        with socket.create_connection(("127.0.0.1", proxy.port)) as silent:
            assert b"login took too long" in silent.recv(1000)
        with proxy.connect(database) as first, proxy.connect(database) as second:
            with pytest.raises(psycopg.OperationalError, match="limit of 2 connections"):
                proxy.connect(database)
            assert ask(first, "SELECT 1") == [(1,)]
            held = model.hold()
            with ThreadPoolExecutor() as pool:
                waiting = pool.submit(one, first, "ASK something slow")
                assert held.arrived.wait(30)
                with fails_with("54000", "model_queue"):
                    second.execute("ASK something else")
                first.cancel_safe()  # It needs a third connection, which is let in.
            assert waiting.exception().sqlstate == "57014"
            with fails_with("54000", "questions_per_minute"):
                second.execute("ASK one too many")
            assert ask(second, "SELECT 1") == [(1,)]


def test_sigterm_drains(start_proxy, shared_proxy, postgres, database, model):
    held = model.hold()
    with start_proxy() as proxy, ThreadPoolExecutor() as pool:
        idle, asking = proxy.connect(database), proxy.connect(database)
        writing = proxy.connect(database, autocommit=False)
        writing.execute("INSERT INTO notes VALUES (1)")
        answer = pool.submit(one, asking, "ASK something slow")
        assert held.arrived.wait(60)
        proxy.process.terminate()
        eventually(lambda: "draining" in proxy.log)
        with pytest.raises(psycopg.OperationalError):
            proxy.connect(database)
        with fails_with("57P01"):
            eventually(lambda: not idle.execute("SELECT 1"))
        held.release.set()
        assert answer.result() == 1
        writing.commit()
        assert proxy.process.wait(30) == 0
    assert postgres.run(database, "TABLE notes") == [(1,)]


def test_the_drain_has_an_end(start_proxy, shared_proxy, database):
    with start_proxy(proxy_drain_timeout=0.2) as proxy:
        stubborn = proxy.connect(database, autocommit=False)
        stubborn.execute("SELECT 1")
        proxy.process.terminate()
        assert proxy.process.wait(60) == 0


def test_sighup_reloads(start_proxy, shared_proxy, database, model, tmp_path):
    def reload(text, expected):
        (tmp_path / "s.toml").write_text(text)
        proxy.process.send_signal(signal.SIGHUP)
        eventually(lambda: expected in proxy.log)

    (tmp_path / "s.toml").write_text("")
    held = model.hold()
    with start_proxy("--config", tmp_path / "s.toml") as proxy, ThreadPoolExecutor() as pool:
        admin, alice = proxy.connect(database), proxy.connect(database, "alice")
        reload("[limits", "keeping the old settings")
        reload('[proxy]\nread_only = true\nopeners = ["select"]', "cannot open a question")
        proxy.connect(database).execute("INSERT INTO notes VALUES (1)")
        in_flight = pool.submit(one, admin, "ASK something slow")
        assert held.arrived.wait(60)
        policy = '[[policy]]\nusers = ["alice"]\nrows.books = "id = 1"'
        reload(f"[limits]\nquestion_characters = 5\n{policy}", "reloaded")
        held.release.set()
        assert in_flight.result() == 1
        with fails_with("54000"):
            admin.execute("ASK something long")
        with fails_with("57P01"):
            alice.execute("SELECT count(*) FROM books")
        assert one(proxy.connect(database, "alice"), "SELECT count(*) FROM books") == 1
        eventually(lambda: len(proxy.children("worker.main")) == 1)
