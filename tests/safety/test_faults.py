"""Each part dies in mid-answer. Nothing hangs or leaks, and it comes back by itself."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import psycopg
import pytest

from nl2sql_proxy.protocols.postgres.messages import SYNC
from tests.support.asking import ask, echo, fails_with, one
from tests.support.cutter import Cutter
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import Address, eventually, free_port
from tests.support.wire import Wire, extended


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def answers_again(connection):
    def attempt():
        with suppress(psycopg.Error):
            return ask(connection, "SELECT 2") == [(2,)]

    return eventually(attempt, 90)


def sessions(postgres, database):
    return postgres.run(
        "postgres", f"SELECT state FROM pg_stat_activity WHERE datname = '{database}'"
    )


def store_processes(home):
    postmaster = psutil.Process(int((home / "store/data/postmaster.pid").read_text().split()[0]))
    return [postmaster, *postmaster.children()]


@pytest.mark.parametrize("part", ["engine", "store"])
def test_a_killed_part_spares_the_transaction(
    start_proxy, postgres, database, model, tmp_path, part
):
    held = model.hold()
    with (
        start_proxy(home=tmp_path) as proxy,
        proxy.connect(database, autocommit=False) as connection,
        ThreadPoolExecutor() as pool,
    ):
        connection.execute("INSERT INTO notes VALUES (1)")
        answer = pool.submit(one, connection, "ASK something slow")
        assert held.arrived.wait(90)
        victims = [proxy.child("worker.main")] if part == "engine" else store_processes(tmp_path)
        for victim in victims:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        eventually(lambda: all(map(is_gone, victims)))
        held.release.set()
        if part == "engine" or answer.exception():  # The store may be back for this very answer.
            assert answer.exception().sqlstate == "NL002"
        assert one(connection, "SELECT count(*) FROM notes") == 1
        model.reset()
        assert answers_again(connection)
        survivors = [proxy.child("worker.main"), *store_processes(tmp_path)]
    assert postgres.run(database, "TABLE notes") == [(1,)]
    eventually(lambda: all(map(is_gone, survivors)))


def test_a_frozen_engine_stops_no_sql_and_is_replaced(start_proxy, shared_proxy, database, model):
    with start_proxy(answer_timeout=4) as proxy, proxy.connect(database) as connection:
        assert answers_again(connection)
        proxy.child("worker.main").send_signal(signal.SIGSTOP)
        assert one(connection, "SELECT 1") == 1
        with fails_with("57014"):
            ask(connection, "SELECT 2")
        assert answers_again(connection)


def test_a_model_that_dies_and_returns(start_proxy, shared_proxy, database):
    port = free_port()
    with (
        start_proxy(model_url=f"http://127.0.0.1:{port}/v1") as proxy,
        proxy.connect(database) as connection,
    ):
        with ScriptedModel(port) as dying, fails_with("NL002"):
            dying.script(lambda _: 1 / 0)  # Its handler dies with the request unanswered.
            dying.handle_error = lambda *_: None
            connection.execute("ASK anything")
        assert one(connection, "SELECT 1") == 1
        with ScriptedModel(port):
            assert ask(connection, "SELECT 2") == [(2,)]


@pytest.mark.parametrize("who", ["client", "server"])
def test_a_lost_connection_stops_the_model_call(proxy, postgres, database, model, who):
    held = model.hold()
    with Wire(proxy, database) as wire:
        wire.query("BEGIN; INSERT INTO notes VALUES (1)")
        wire.send(extended("ASK something slow"), SYNC)
        assert held.arrived.wait(60)
        if who == "server":
            postgres.run(database, f"SELECT pg_terminate_backend({wire.pid})")
            assert wire.until() == ["1", "E 57P01"]
    assert held.hung_up.wait(30)
    eventually(lambda: not sessions(postgres, database))


def test_a_lost_client_stops_its_running_sql(proxy, postgres, database):
    with Wire(proxy, database) as wire:
        wire.send(extended(f"SELECT pg_sleep(50) FROM nl2sql_ask({echo('SELECT 1')})"), SYNC)
        asleep = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        eventually(lambda: postgres.run(database, asleep))
    eventually(lambda: not sessions(postgres, database), 20)


def test_a_killed_proxy_leaves_nothing_and_restarts(
    start_proxy, postgres, database, model, tmp_path
):
    with start_proxy(home=tmp_path) as proxy, Wire(proxy, database) as wire:
        assert "D 7" in wire.query("ASK echo SELECT 7")
        held = model.hold()
        wire.send(extended("BEGIN"), extended("ASK something slow"), SYNC)
        assert held.arrived.wait(60)
        children = [proxy.child("worker.main"), *store_processes(tmp_path)]
        proxy.process.kill()
        assert held.hung_up.wait(30)
        eventually(lambda: all(map(is_gone, children)) and not sessions(postgres, database))
    with (
        start_proxy("--listen", f"127.0.0.1:{proxy.port}", home=tmp_path) as proxy,
        proxy.connect(database) as connection,
    ):
        assert ask(connection, "SELECT 7") == [(7,)]


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("side", ["client", "server"])
def test_a_cut_at_each_message_boundary(start_proxy, proxy, postgres, database, side, direction):
    """The batch commits whole or not at all, and no session or descriptor is left behind."""
    batch = [
        extended("INSERT INTO notes VALUES (1)"),
        extended("ASK echo SELECT id FROM books", rows=2),
        extended("INSERT INTO notes VALUES (2)"),
        SYNC,
    ]
    with ExitStack() as stack:
        cutter = stack.enter_context(Cutter(postgres.port if side == "server" else proxy.port))
        tested, entry = proxy, Address(cutter.port, None)
        if side == "server":
            tested = entry = stack.enter_context(start_proxy(url=entry.url("postgres")))
        with entry.connect(database) as connection:
            ask(connection, "SELECT id FROM books")
        descriptors = psutil.Process(tested.process.pid).num_fds()
        for count in itertools.count():
            with Wire(entry, database) as wire:
                cutter.arm(direction, count)
                wire.send(*batch)
                finished = wire.until()[-1:] == ["Z I"]
            eventually(lambda: not sessions(postgres, database))
            assert postgres.run(database, "DELETE FROM notes RETURNING n") in ([], [(1,), (2,)])
            if finished:
                break
        assert count > 10
        eventually(lambda: psutil.Process(tested.process.pid).num_fds() <= descriptors)
        assert "Traceback" not in tested.log
