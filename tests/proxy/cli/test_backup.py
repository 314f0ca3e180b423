import json
from contextlib import suppress

import psutil
import pytest

from nl2sql_catalog.store.migrate import migrations
from nl2sql_engine.caller import Scope
from tests.support.asking import one
from tests.support.servers import eventually, run_postgres

pytestmark = pytest.mark.timeout(600)

TEACH = "SELECT nl2sql_teach(%s, %s)"
AWKWARD = "SELECT '=\U0001f4da \"\n\u2028' AS x"
KNOWLEDGE = 'version = 1\n[[metric]]\nname = "worth"\nsql = "SELECT sum(price) FROM books"\n'


@pytest.fixture
def backup(start_proxy, postgres, database, nl2sql, model, tmp_path):
    """Of a store with something of each kind. Its lines are in old.jsonl."""
    home = tmp_path / "old"
    model.script("SELECT sum(price) FROM books")
    (tmp_path / "k.toml").write_text(KNOWLEDGE)
    with start_proxy(home=home) as proxy, proxy.connect(database) as connection:
        url = postgres.url(database)
        nl2sql("knowledge", "import", url, "k.toml", home=home)
        nl2sql("extension", "install", url, "--service", f"127.0.0.1:{proxy.port}", home=home)
        for question in ("total worth", "count books"):
            connection.execute(question)
        connection.execute(TEACH, ["count books", AWKWARD])
        nl2sql("pins", "publish", 3, "--role", "alice", home=home)
    exported = nl2sql("store", "export", "old.jsonl", home=home)
    assert "4 pins, 1 knowledge, 1 extensions, 2 audit" in exported.stderr
    return (tmp_path / "old.jsonl").read_text()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != "zombie"
    return False


def test_an_acknowledged_teach_survives_kill_9(start_proxy, database, model, tmp_path):
    with start_proxy(home=tmp_path) as proxy, proxy.connect(database) as connection:
        connection.execute(TEACH, ["count books", "SELECT 1"])
        store = psutil.Process(int((tmp_path / "store/data/postmaster.pid").read_text().split()[0]))
        roots = [store, psutil.Process(proxy.process.pid)]
        everything = {*roots, *(child for root in roots for child in root.children(True))}
        connection.execute(TEACH, ["count books", "SELECT 2"])
        for process in everything:
            with suppress(psutil.NoSuchProcess):  # It ended with its parent.
                process.kill()
        eventually(lambda: not any(map(is_alive, everything)))
    with start_proxy(home=tmp_path) as proxy, proxy.connect(database) as connection:
        assert one(connection, "count books") == 2
    assert model.requests == []


def test_a_move_to_another_major_version_and_back_loses_nothing(
    backup, nl2sql, start_proxy, database, model, tmp_path
):
    with run_postgres(tmp_path / "shared", major="17") as older:
        shared = {"store_url": older.url("postgres")}
        assert older.run("postgres", "SHOW server_version")[0][0].startswith("17")
        assert nl2sql("store", "import", "old.jsonl", **shared).returncode == 0
        assert "added: 0 pins, 0 know" in nl2sql("store", "import", "old.jsonl", **shared).stderr
        nl2sql("store", "export", "moved.jsonl", **shared)
    nl2sql("store", "import", "moved.jsonl", home=tmp_path / "new")
    assert nl2sql("store", "export", home=tmp_path / "new").stdout == backup
    assert (tmp_path / "moved.jsonl").stat().st_mode & 0o77 == 0
    model.reset()
    with start_proxy(home=tmp_path / "new") as proxy, proxy.connect(database, "alice") as alice:
        assert one(alice, "SELECT nl2sql('count books')") == AWKWARD
        assert one(alice, "ASK echo SELECT 5") == 5


def test_an_import_adds_to_a_store_or_leaves_it_untouched(
    backup, nl2sql, start_proxy, database, tmp_path
):
    home, lines = tmp_path / "new", backup.splitlines(keepends=True)
    newer = lines[0].replace(str(len(migrations())), "999")
    with start_proxy(home=home) as proxy, proxy.connect(database) as connection:
        connection.execute(TEACH, ["count books", "SELECT 9"])
        before = nl2sql("store", "export", home=home).stdout
        for damaged, words in [
            (lines[:-1], "its end is missing"),
            ([*lines[:2], *lines[3:]], "is not what it should be"),
            ([backup.replace('"answered"', "null").replace('"ran"', "null")], "unusable"),
            ([newer, *lines[1:]], "Upgrade nl2sql"),
            ([KNOWLEDGE], "no backup"),
        ]:
            (tmp_path / "bad").write_text("".join(damaged))
            assert words in nl2sql("store", "import", "bad", home=home).stderr
        assert "is no backup" in nl2sql("store", "export", "k.toml", home=home).stderr
        assert nl2sql("store", "export", home=home).stdout == before
        assert "1 pins kept as history" in nl2sql("store", "import", "old.jsonl", home=home).stderr
        assert one(connection, "count books") == 9
        history = nl2sql("pins", "show", 1, "--format=json", home=home).stdout.splitlines()
        (displaced,) = [pin for pin in map(json.loads, history) if pin["sql"] == AWKWARD]
        nl2sql("pins", "restore", displaced["id"], home=home)
        assert one(connection, "SELECT nl2sql('count books')") == AWKWARD


def test_an_import_puts_taught_before_guessed_and_carries_a_forget(
    backup, nl2sql, start_proxy, database, model, tmp_path
):
    with start_proxy(home=tmp_path / "new") as proxy, proxy.connect(database) as connection:
        model.script("SELECT 1", "SELECT 2")
        assert one(connection, "count books") == 1
        nl2sql("store", "import", "old.jsonl", home=tmp_path / "new")
        assert one(connection, "SELECT nl2sql('count books')") == AWKWARD
        forgotten = backup.replace('"retired_at": null', '"retired_at": "2030-01-01"')
        (tmp_path / "later.jsonl").write_text(forgotten)
        nl2sql("store", "import", "later.jsonl", home=tmp_path / "new")
        assert one(connection, "count books") == 2


def test_a_store_of_version_5_keeps_its_pins(postgres, start_proxy, database, nl2sql, model):
    postgres.create_database(store := f"store_{database}")
    postgres.run(store, "CREATE SCHEMA nl2sql; CREATE TABLE nl2sql.migrations (version int)")
    for number, script in enumerate(migrations()[:5], 1):
        postgres.run(store, f"{script}; INSERT INTO nl2sql.migrations VALUES ({number})")
    scope = Scope("default", database, "admin", "admin", ("public",))
    postgres.run(
        store,
        f"""INSERT INTO nl2sql.pins (key, scope, question, sql)
        VALUES ('{scope.key("count books")}', '{scope.json}', 'count books', 'SELECT 7')""",
    )
    with start_proxy(store_url=postgres.url(store)) as proxy, proxy.connect(database) as connection:
        assert one(connection, "count books") == 7
    postgres.run(store, "INSERT INTO nl2sql.migrations VALUES (999)")
    refused = nl2sql("pins", "forget", 1, store_url=postgres.url(store))
    assert "left untouched" in refused.stderr
    assert postgres.run(store, "SELECT retired_at FROM nl2sql.pins") == [(None,)]
