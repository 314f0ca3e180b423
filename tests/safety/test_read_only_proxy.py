"""`nl2sql serve --read-only`, for a superuser."""

import psycopg
import pytest

from nl2sql_proxy.protocols.postgres import messages
from tests.support.asking import ask, fails_with, one
from tests.support.corpus import FOR_EVERYONE
from tests.support.wire import Wire, extended


@pytest.fixture(scope="module")
def guarded(start_proxy, shared_proxy):
    with start_proxy("--read-only") as running:
        yield running


@pytest.fixture
def reader(guarded, database, model):
    with guarded.connect(database) as connection:
        yield connection


@pytest.mark.parametrize("prepare", [False, True])
def test_the_corpus_is_refused(reader, traps, prepare):
    for sql in FOR_EVERYONE:
        with pytest.raises(psycopg.Error) as caught:
            reader.execute(sql, prepare=prepare)
        assert caught.value.sqlstate in ("25006", "42501", "0A000", "42883"), sql
    assert traps() == []


def test_no_message_walks_around_the_guard(guarded, database, traps):
    with Wire(guarded, database) as wire:
        for sql in [
            "BEGIN READ WRITE; TABLE writes",
            "COMMIT; DELETE FROM books",
            "SET transaction_read_only = off; DELETE FROM books",
            "DECLARE c CURSOR WITH HOLD FOR TABLE writes",
            "COPY notes FROM STDIN",
            f"/* {'x' * 2_000_000} */ DELETE FROM books",
            "SELECT set_config('a.b', spring('argument')::text, false)",
            "SET standard_conforming_strings = off; SET a.b = '\\''; DELETE FROM books; --'",
            "\x0b; DELETE FROM books",
        ]:
            assert any(reply.startswith("E ") for reply in wire.query(sql)), sql[:50]
        wire.send(extended("COMMIT; DELETE FROM books"), messages.SYNC)
        assert wire.until() == ["E 42601", "Z I"]
        (domain,) = wire.query("SELECT 'watched'::regtype::oid")[1].split()[1:]
        wire.send(
            messages.parse(b"", b"SELECT set_config('a.b', $1, false)", [int(domain)]),
            messages.SYNC,
        )
        assert wire.until() == ["E 42501", "Z I"]
        wire.query("BEGIN")
        wire.send(extended("SELECT 1 UNION ALL TABLE writes", portal=b"p", rows=1), messages.SYNC)
        wire.until()
        ours = wire.query("SELECT name FROM pg_cursors WHERE name <> 'nl2sql_internal'")[1][2:]
        wire.send(messages.execute(ours.encode()), messages.SYNC)
        assert wire.until() == ["E 42501", "Z T"]
        wire.query("COMMIT")
        lo_creat = (957).to_bytes(4) + b"\0\0\0\1\0\0\0\2-1\0\0"
        wire.send(messages.message(b"F", lo_creat))
        assert wire.until() == ["E 42501", "Z I"]
    with pytest.raises(psycopg.OperationalError, match="cannot replicate"):
        guarded.connect(database, replication="database")
    assert traps() == []


def test_reading_and_session_commands_work(reader):
    reader.execute("SET TIME ZONE 'Asia/Tokyo'; SET application_name = report")
    reader.execute("SELECT set_config('app.tenant', %s, false)", ["7"])
    assert one(reader, "SELECT current_setting('app.tenant')") == "7"
    assert one(reader, "SHOW TimeZone") == "Asia/Tokyo"
    assert "Scan" in one(reader, "EXPLAIN SELECT * FROM books")
    assert one(reader, "SELECT pg_relation_size('books')") > 0
    assert ask(reader, "SELECT count(*) FROM books") == [(3,)]
    with reader.transaction(), reader.cursor("c") as cursor:
        assert cursor.execute("SELECT id FROM books WHERE id > %s", [1]).fetchall() == [(2,), (3,)]
    with fails_with("22012"), reader.transaction():
        reader.execute("SELECT 1 / 0")
    reader.execute("DISCARD ALL")
    assert reader.execute(" ; ").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY
