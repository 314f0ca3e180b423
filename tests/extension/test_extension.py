import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from nl2sql_engine.model.embedded.weights import fetch_weights
from tests.support.asking import echo, fails_with, notices_of, one
from tests.support.servers import PASSWORD, SMALL_MODEL

pytestmark = pytest.mark.timeout(900)

BOOK = echo(
    "SELECT b.id, title, price, country FROM books b JOIN authors a ON a.id = author_id "
    "WHERE b.id = 2"
)
OBJECTS = """SELECT (SELECT count(*) FROM pg_proc), (SELECT count(*) FROM pg_class),
    (SELECT count(*) FROM pg_namespace), (SELECT count(*) FROM pg_extension)"""


def test_the_three_functions_and_the_proxy_agree(alice, service, database, model):
    statements = {
        f"SELECT * FROM nl2sql_ask({BOOK}) AS t(id bigint, title text, price numeric, land text)": (
            (2, "Água Viva", Decimal("12.00"), "Brazil")
        ),
        f"SELECT j ->> 'title' FROM nl2sql_json({BOOK}) j": ("Água Viva",),
        f"SELECT left(nl2sql({BOOK}), 11)": ("SELECT b.id",),
    }
    notices = notices_of(alice)
    with service.connect(database, "alice") as proxied:
        for statement, row in statements.items():
            assert alice.execute(statement).fetchall() == [row]
            assert proxied.execute(statement).fetchall() == [row]
        assert one(proxied, f"SELECT title FROM nl2sql_ask({BOOK})") == "Água Viva"
    assert len(model.requests) == 1
    assert sum("FROM public.books" in notice for notice in notices) == 2
    assert "nl2sql_private" not in model.prompts[0]
    with fails_with("42601", "List every column"):
        alice.execute(f"SELECT * FROM nl2sql_ask({BOOK}) AS t(id int)")
    with fails_with("22023"):
        alice.execute("SELECT nl2sql(NULL)")


def test_a_question_runs_read_only_inside_the_callers_transaction(installed, server, database):
    server.run(database, "CREATE SEQUENCE s; CREATE VIEW v AS SELECT nextval('s') AS n")
    with server.connect(database, autocommit=False) as connection:
        connection.execute("INSERT INTO notes VALUES (1)")
        assert one(connection, f"SELECT * FROM nl2sql_json({echo('TABLE notes')})") == {"n": 1}
        for call in ("nl2sql_json({})", "nl2sql_ask({}) t(n int8)"):
            with fails_with("25006"), connection.transaction():
                connection.execute("SELECT * FROM " + call.format(echo("TABLE v")))
        connection.execute("INSERT INTO notes VALUES (2)")
        assert one(connection, "SHOW lock_timeout") == "0"
        assert one(connection, "SELECT count(*) FROM pg_cursors") == 0
        many = echo("SELECT n, repeat('x', 50) AS x FROM generate_series(1, 200000) n")
        assert (
            one(connection, f"SELECT count(*) FROM nl2sql_ask({many}) t(n int, x text)") == 200_000
        )


def test_cancel_and_timeout_stop_the_model_call(alice, model):
    alice.execute(f"SELECT nl2sql({BOOK})")
    held = model.hold()
    notices = notices_of(alice)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(alice.execute, "SELECT nl2sql('something slow')")
        assert held.arrived.wait(30)
        alice.cancel_safe()
    assert asking.exception().sqlstate == "57014"
    assert held.hung_up.wait(30)
    held = model.hold()
    alice.execute("SET statement_timeout = '4s'")
    with fails_with("57014", "statement timeout"):
        alice.execute("SELECT nl2sql('something slow')")
    assert held.hung_up.wait(30)
    assert any("waiting for the model" in notice for notice in notices)
    assert one(alice, f"SELECT nl2sql({BOOK})")


def test_a_stopped_service(start_proxy, shared_proxy, install, server, database, model):
    held = model.hold()
    with server.connect(database, "alice") as alice, ThreadPoolExecutor() as pool:
        with start_proxy(url=server.url("postgres")) as service:
            assert install(service.port).returncode == 0
            asking = pool.submit(alice.execute, "SELECT nl2sql('something slow')")
            assert held.arrived.wait(60)
        assert asking.exception().sqlstate == "NL002"
        with fails_with("NL002", "cannot reach the nl2sql service"):
            alice.execute("SELECT nl2sql('anything')")


def test_the_installer_waits_for_a_service_that_is_slow_to_start(install, service):
    service.process.send_signal(signal.SIGSTOP)
    threading.Timer(7, service.process.send_signal, [signal.SIGCONT]).start()
    assert install(service.port).returncode == 0


def test_install_and_uninstall(install, nl2sql, service, server, database, major):
    before = server.run(database, OBJECTS)
    assert "cannot use the service" in install(9).stderr
    assert "may create dblink" in install(service.port, user="alice").stderr
    assert server.run(database, OBJECTS) == before
    assert install(service.port).returncode == install(service.port).returncode == 0
    assert install(9).returncode == 1
    assert server.run(database, f"SELECT nl2sql({echo('SELECT 1')})") == [("SELECT 1",)]
    as_extension = server.run(database, "SELECT 1 FROM pg_extension WHERE extname = 'nl2sql'")
    assert bool(as_extension) == (major == "18")
    server.run(database, "CREATE VIEW kept AS SELECT nl2sql('x')")
    assert "Drop what depends" in nl2sql("extension", "uninstall", server.url(database)).stderr
    server.run(database, "DROP VIEW kept; CREATE TABLE nl2sql_private.mine ()")
    assert nl2sql("extension", "uninstall", server.url(database)).returncode == 1
    server.run(database, "DROP TABLE nl2sql_private.mine")
    assert nl2sql("extension", "uninstall", server.url(database)).returncode == 0
    assert server.run(database, OBJECTS) == before


def test_uninstall_leaves_a_dblink_that_the_user_took_over(installed, nl2sql, server, database):
    server.run(database, "ALTER EXTENSION dblink SET SCHEMA public")
    assert nl2sql("extension", "uninstall", server.url(database)).returncode == 0
    assert server.run(database, "SELECT dblink_get_connections()") == [(None,)]


def test_a_managed_server_without_a_superuser_or_utf8(nl2sql, service, server, model):
    server.run("postgres", f"CREATE ROLE keeper LOGIN PASSWORD '{PASSWORD}'")
    server.run(
        "postgres", "CREATE DATABASE managed OWNER keeper ENCODING latin1 TEMPLATE template0"
    )
    server.run("managed", "CREATE EXTENSION dblink")
    address = f"127.0.0.1:{service.port}"
    finished = nl2sql("extension", "install", server.url("managed", "keeper"), "--service", address)
    assert finished.returncode == 0, finished.stderr
    with server.connect("managed", "keeper") as keeper:
        keeper.execute("CREATE TABLE cafés AS SELECT 'crème' AS é")
        assert one(keeper, f"SELECT * FROM nl2sql_json({echo('TABLE cafés')})") == {"é": "crème"}


@pytest.mark.parametrize("major", ["18"], indirect=True)
def test_with_the_real_embedded_model(start_proxy, shared_proxy, install, server, database):
    fetch_weights(SMALL_MODEL)
    server.run(database, "DROP TABLE notes, books")
    with start_proxy(url=server.url("postgres"), model_url="", model_name=SMALL_MODEL) as service:
        assert install(service.port).returncode == 0
        asked = "SELECT * FROM nl2sql_ask('how many authors are there?') AS t(n int)"
        assert server.run(database, asked) == [(4,)]


def test_the_pgxs_regression_tests(make, server, major):
    address = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGPASSWORD": PASSWORD}
    make(server.programs, "install")
    try:
        assert "All 1 tests passed" in make(
            server.programs, "installcheck", PGUSER="admin", **address
        )
    finally:
        make(server.programs, "uninstall" if major == "15" else "install")
