"""Several proxies on one store."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import psycopg
import pytest

from tests.support.asking import one
from tests.support.firm import FIRM, REPORTS, script
from tests.support.haproxy import run_haproxy
from tests.support.servers import eventually
from tests.support.sites import ERRORS, fails_with, rows
from tests.support.web import HTTP, Api

MAKES = ["mariadb", "sqlite"]
pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def store_url(postgres):
    postgres.create_database("replicas_store")
    return postgres.url("replicas_store")


@pytest.fixture(scope="module")
def replicas(start_proxy, store_url, tmp_path_factory):
    with ExitStack() as stack:
        homes = [tmp_path_factory.mktemp("replica") for _ in range(3)]
        yield [stack.enter_context(start_proxy(*HTTP, home=h, store_url=store_url)) for h in homes]


def wait_for_listeners(postgres, count):
    listening = """SELECT count(*) FROM pg_stat_activity
        WHERE datname = 'replicas_store' AND query ~ '^(LISTEN|SELECT$|SELECT pg_notify)'"""
    eventually(lambda: postgres.run("postgres", listening)[0][0] >= count, 60)


def test_every_replica_knows_what_was_learnt_or_forgotten(
    replicas, postgres, database, model, nl2sql, store_url, tmp_path
):
    def knowing(question):
        model.reset()
        model.script("SELECT 1")
        for number, replica in enumerate(replicas):
            with replica.connect(database) as connection:
                connection.execute(f"ASK '{question} accounts {number}'")
        return ["WHERE accounts.is_test = 0" in prompt for prompt in model.prompts]

    postgres.run(database, FIRM)
    (tmp_path / "reports.sql").write_text(script(REPORTS))
    nl2sql("learn", postgres.url(database), "reports.sql", store_url=store_url)
    assert knowing("count") == [True] * 3
    nl2sql("learn", postgres.url(database), "--forget", store_url=store_url)
    assert knowing("list") == [False] * 3


def test_one_replica_indexes_and_all_agree_on_a_pin(replicas, postgres, database, model):
    numbers = itertools.count()
    model.script(lambda _: f"SELECT {next(numbers)} AS racer")
    with postgres.connect("replicas_store") as holder, ThreadPoolExecutor() as pool:
        holder.execute("SELECT pg_advisory_lock(hashtext('default'), hashtext(%s))", [database])
        connections = [replica.connect(database) for replica in replicas]
        answers = [pool.submit(one, each, "SELECT nl2sql('who wins')") for each in connections]
        waiting = """SELECT count(*) FROM pg_locks
            WHERE NOT granted AND objid = hashtext(%s)::oid"""
        eventually(lambda: holder.execute(waiting, [database]).fetchone() == (3,), 90)
        holder.execute("""
            CREATE TABLE saves (database text);
            CREATE FUNCTION note_save() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO public.saves VALUES (new.database); RETURN new; END';
            CREATE TRIGGER saved AFTER INSERT OR UPDATE ON nl2sql_index.catalogs
            FOR EACH ROW EXECUTE FUNCTION note_save();
            SELECT pg_advisory_unlock_all()""")
        assert len({answer.result() for answer in answers}) == 1
        saves = holder.execute("SELECT count(*) FROM saves WHERE database = %s", [database])
        assert saves.fetchone() == (1,)
    calls = len(model.requests)
    sql = one(connections[0], "SELECT nl2sql('pinned on the first')")
    assert [one(each, "SELECT nl2sql('pinned on the first')") for each in connections] == [sql] * 3
    assert len(model.requests) == calls + 1
    for connection in connections:
        connection.close()


def test_a_cancel_through_the_balancer_stops_the_model_call(
    replicas, postgres, database, model, tmp_path
):
    wait_for_listeners(postgres, 3)
    with run_haproxy(replicas, tmp_path) as (balancer, _), balancer.connect(database) as connection:
        for turn in range(3):  # Each cancel is a new connection, and so reaches the next replica.
            held = model.hold()
            with ThreadPoolExecutor() as pool:
                answer = pool.submit(rows, connection, f"ASK 'to cancel {turn}'")
                assert held.arrived.wait(60)
                connection.cancel()
                assert held.hung_up.wait(10)
                with fails_with("57014"):
                    answer.result()


def test_a_killed_replica_takes_only_its_own_connections(replicas, database, model, tmp_path):
    taught, stop = [], threading.Event()

    def work(number, connection):
        """Whether its connection lasted."""
        try:
            for turn in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                question, sql = f"example {number} of {turn}", f"SELECT {number * 1000 + turn}"
                connection.execute("SELECT nl2sql_teach(%s, %s)", [question, sql])
                taught.append((question, sql))
                assert one(connection, "SELECT count(*) FROM books") == 3
        except psycopg.OperationalError:
            return False
        return True

    with (
        run_haproxy(replicas, tmp_path) as (balancer, console),
        Api(console) as api,
        ThreadPoolExecutor(6) as pool,
    ):
        api.sign_in(database)
        connections = [balancer.connect(database) for _ in range(6)]
        ports = [one(connection, "SELECT inet_client_port()") for connection in connections]
        victim = psutil.Process(replicas[0].process.pid)
        its_ports = {socket.laddr.port for socket in victim.net_connections("tcp")}
        workers = [pool.submit(work, *numbered) for numbered in enumerate(connections)]
        try:
            eventually(lambda: len(taught) > 30, 60)
            for process in [victim, *victim.children()]:
                process.kill()
            before = len(taught)
            eventually(lambda: len(taught) > before + 30, 60)
        finally:
            stop.set()
        lasted = [worker.result() for worker in workers]
        assert lasted == [port not in its_ports for port in ports]
        assert lasted.count(False) == 2
        for _ in range(3):
            assert api.ask(taught[0][0])["sql"] == taught[0][1]
            balancer.connect(database).close()
        with balancer.connect(database) as connection:
            for question, sql in taught:
                assert one(connection, f"SELECT nl2sql('{question}')") == sql
        for connection in connections:
            connection.close()
    assert model.requests == []


def test_other_databases_pass_a_cancel_on_too(site, library, store_url, model, tmp_path):
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        pair = [stack.enter_context(site.start_proxy(*HTTP, store_url=store_url)) for _ in range(2)]
        for proxy in pair:
            with closing(library.connect(proxy=proxy)) as connection:
                rows(connection, "ASK echo SELECT 1")
        balancer, _ = stack.enter_context(run_haproxy([*pair, pair[1]], tmp_path))
        held, session = model.hold(), stack.enter_context(library.connect(proxy=balancer))
        stack.callback(held.release.set)
        answer = pool.submit(rows, session, "ASK 'one to cancel'")
        assert held.arrived.wait(60)
        if site.make == "sqlite":
            session.cancel()
        else:
            kill = f"KILL QUERY {session.thread_id()}"
            with library.connect("bob", pair[1]) as bob, pytest.raises(ERRORS, match="not owner"):
                rows(bob, kill)
            assert not held.hung_up.wait(0.3)
            with library.connect(proxy=pair[1]) as killer:
                rows(killer, kill)
        assert held.hung_up.wait(10)
        with fails_with("57014"):
            answer.result()
