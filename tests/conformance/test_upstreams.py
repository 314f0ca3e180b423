"""In front of PgBouncer in transaction mode, and in front of a hot standby."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from nl2sql_catalog.embedded.programs import server_account
from tests.support.asking import ask, echo, fails_with, one
from tests.support.clients.drivers import CLIENTS
from tests.support.pgbouncer import run_pgbouncer
from tests.support.servers import eventually, run_postgres

pytestmark = pytest.mark.timeout(600)

SQL = "SELECT id, title FROM books ORDER BY id"
# Without protocol-level named statements, which PgBouncer before 1.21 cannot carry.
POOLABLE = [
    ("psql", "autocommit"),
    ("psycopg", "transaction"),
    ("psycopg", "cursor"),
    ("psycopg", "pipeline"),
    ("pandas", "cursor"),
    ("odbc", "transaction"),
]


def check_clients(proxy, direct, database, cases):
    for name, mode in cases:
        asked = CLIENTS[name].fetch(proxy, database, mode, f"SELECT * FROM nl2sql_ask({echo(SQL)})")
        assert asked == CLIENTS[name].fetch(direct, database, mode, SQL), (name, mode)


def test_pgbouncer_in_transaction_mode(start_proxy, shared_proxy, postgres, database, model):
    def ask_often(number):
        with proxy.connect(database, prepare_threshold=None) as connection:
            sql = f"SELECT count(*) + {number} FROM books"
            return {
                one(connection, "SELECT * FROM nl2sql_ask(%s)", [f"echo {sql}"]) for _ in range(15)
            }

    with (
        run_pgbouncer(postgres, "transaction", pool_size=2) as pooler,
        start_proxy(url=pooler.url("postgres")) as proxy,
        ThreadPoolExecutor(6) as pool,
    ):
        check_clients(proxy, postgres, database, POOLABLE)
        assert list(pool.map(ask_often, range(6))) == [{3 + number} for number in range(6)]
        held = model.hold()
        waiters = [proxy.connect(database) for _ in range(3)]
        answers = [pool.submit(one, waiter, f"ASK slow {id(waiter)}") for waiter in waiters]
        model.wait_for_requests(len(model.requests) + 1)
        with proxy.connect(database) as other:  # The three that wait hold none of the two servers.
            eventually(lambda: sum("slow" in prompt for prompt in model.prompts) == 3)
            assert one(other, "SELECT count(*) FROM pg_prepared_statements") == 0
        held.release.set()
        assert [answer.result() for answer in answers] == [1] * 3


def test_a_hot_standby(start_proxy, shared_proxy, postgres, database, model, tmp_path):
    local, data = postgres.server.join(), tmp_path / "data"
    hba = postgres.server.data / "pg_hba.conf"
    hba.write_text(f"{hba.read_text()}local replication {local.user} trust\n")
    postgres.run("postgres", "SELECT pg_reload_conf()")
    source = f"host={local.host} port={local.port} user={local.user}"
    backup = [postgres.programs / "pg_basebackup", "-d", source, "-D", data, "-RN", "-cfast"]
    eventually(lambda: subprocess.run(backup, check=False).returncode == 0)
    for path in [data, *data.rglob("*")] if server_account() else ():
        shutil.chown(path, server_account().pw_uid)
    with run_postgres(tmp_path) as standby, start_proxy(url=standby.url("postgres")) as proxy:
        check_clients(
            proxy, standby, database, [(n, m) for n, c in CLIENTS.items() for m in c.modes]
        )
        postgres.run(
            database, "CREATE TABLE shelves (label text); INSERT INTO shelves VALUES ('Top')"
        )
        with proxy.connect(database, autocommit=False) as connection:
            assert one(connection, "SELECT pg_is_in_recovery()")
            eventually(
                lambda: one(
                    connection, "SELECT count(*) FROM pg_tables WHERE tablename = 'shelves'"
                )
            )
            assert ask(connection, "SELECT label FROM shelves") == [("Top",)]
            with fails_with("25006"):
                ask(connection, "DELETE FROM books")
