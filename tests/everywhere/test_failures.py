"""Promise 1 on MySQL, MariaDB and SQLite: SQL goes on, whatever else dies."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.servers import eventually
from tests.support.sites import ERRORS, PORTABLE_MAKES, ask, fails_with, rows

MAKES = PORTABLE_MAKES


@pytest.mark.makes("mariadb", "sqlite")
def test_dead_parts_spare_plain_sql_and_the_transaction(site, library, model, tmp_path):
    with (
        site.start_proxy(home=tmp_path) as proxy,
        library.connect(proxy=proxy, autocommit=False) as session,
        ThreadPoolExecutor() as pool,
    ):
        written = [(1,)] * (site.make != "sqlite")
        rows(session, "INSERT INTO notes VALUES (1)" if written else "SELECT 1")
        held = model.hold()
        answer = pool.submit(rows, session, "ASK 'one that the engine dies on'")
        assert held.arrived.wait(60)
        proxy.child("worker.main").kill()
        with fails_with("NL002"):
            answer.result()
        assert rows(session, "SELECT * FROM notes") == written
        store = int((tmp_path / "store/data/postmaster.pid").read_text().split()[0])
        psutil.Process(store).send_signal(signal.SIGQUIT)
        assert rows(session, "SELECT * FROM notes") == written
        model.reset()

        def answers():
            try:
                return [ask(session, "SELECT * FROM notes")]
            except ERRORS as error:
                assert error.sqlstate == "NL002"

        assert eventually(answers) == [written]
        session.commit()
        assert library.run("SELECT * FROM notes") == written
        rows(session, "SELECT * FROM notes")
        proxy.process.terminate()  # It drains: the open transaction may finish.
        eventually(lambda: "draining" in proxy.log)
        assert rows(session, "SELECT 1") == [(1,)]
        session.commit()
        assert proxy.process.wait(30) == 0


def test_a_lost_client_stops_the_model_call(library, model):
    held, session = model.hold(), library.connect()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(rows, session, "ASK 'one that nobody waits for'")
        assert held.arrived.wait(60)
        descriptor = session.fileno() if hasattr(session, "fileno") else session._sock.fileno()
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as line:
            line.shutdown(socket.SHUT_RDWR)
        assert held.hung_up.wait(10)
        assert isinstance(answer.exception(), ERRORS)


def test_a_cancel_stops_the_model_call(site, library, model):
    held = model.hold()
    with library.connect() as session, ThreadPoolExecutor() as pool:
        answer = pool.submit(rows, session, "ASK 'one to cancel'")
        assert held.arrived.wait(60)
        if site.make == "sqlite":
            session.cancel()
        else:
            with library.connect("bob") as bob, pytest.raises(ERRORS, match="not owner"):
                rows(bob, f"KILL QUERY {session.thread_id()}")
            assert not held.hung_up.wait(0.2)
            with library.connect() as other:
                rows(other, f"KILL QUERY {session.thread_id()}")
        with fails_with("57014"):
            answer.result()
        assert held.hung_up.wait(10)
        assert rows(session, "SELECT 1") == [(1,)]


def test_garbage_and_silence_harm_nobody(site, library):
    for sent in (b"", b"GET / HTTP/1.1\r\n\r\n" * 3, b"\xff" * 100, b"\x20\0\0\1" + bytes(32)):
        with socket.create_connection(("127.0.0.1", site.proxy.port)) as stranger:
            stranger.sendall(sent)
    with library.connect() as session:
        assert rows(session, "SELECT 1") == [(1,)]
