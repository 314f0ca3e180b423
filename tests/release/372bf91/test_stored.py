"""What users stored with the release opens, whole."""

import hashlib
import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.mysql import MysqlAddress
from tests.support.sites import rows
from tests.support.surface import ROOT, losses, settings_in

HERE = Path(__file__).parent
CONFIG = ("--config", HERE / "nl2sql.toml")
SCHEMA = (HERE / "shop_schema.sql").read_text()
ANSWERS = json.loads((HERE / "answers.json").read_text())
BACKUP = [json.loads(line) for line in (HERE / "backup.jsonl").read_text().splitlines()]


def restored(postgres, name, dump=None):
    postgres.run("postgres", f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    postgres.create_database(name)
    if dump:
        loading = postgres.psql(name, "-vON_ERROR_STOP=1", "-f", HERE / dump)
        assert loading.returncode == 0, loading.stderr
    return postgres.url(name)


@pytest.fixture
def shop(postgres):
    return restored(postgres, "shop", "shop.sql")


@pytest.fixture
def store(postgres):
    return restored(postgres, "released_store", "store.sql")


def assert_same_answers(make, address, model):
    expected = [answer for answer in ANSWERS if answer["make"] == make]
    assert expected
    for answer in expected:
        with address.connect("shop", answer["user"]) as connection:
            for statement in answer["before"]:
                rows(connection, statement)
            assert rows(connection, "SELECT nl2sql(%s)", [answer["question"]]) == [(answer["sql"],)]
            found = rows(connection, f"ASK '{answer['question']}'")
            assert [list(map(str, row)) for row in found] == answer["rows"]
    assert not model.requests


def assert_holds_every_row(nl2sql, store):
    exported = nl2sql("store", "export", store_url=store).stdout.splitlines()
    assert not list(losses(BACKUP[1:-1], list(map(json.loads, exported))))


def test_the_store_keeps_every_row_and_answer(start_proxy, nl2sql, shop, store, model):
    assert_holds_every_row(nl2sql, store)
    with start_proxy(*CONFIG, url=shop, store_url=store) as proxy:
        assert_same_answers("postgresql", proxy, model)
        model.script("SELECT sum(amount) FROM orders WHERE status = 'paid' AND buyer = 2")
        with proxy.connect("shop") as connection:
            assert rows(connection, "ASK 'turnover of large orders'") == [(5,)]
    for taught in ("One row for each checkout", "Paid orders only", '"large orders"'):
        assert taught in model.prompts[0]


def test_the_store_keeps_its_answers_for_sqlite(start_proxy, store, model, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(SCHEMA)
    settings = {"store_url": store, "sqlite_users": "admin=pass-4-tests,bob=pass-4-tests"}
    with start_proxy(*CONFIG, url=str(tmp_path / "shop.db"), **settings) as proxy:
        assert_same_answers("sqlite", proxy, model)


def test_the_store_keeps_its_answers_for_mariadb(start_proxy, site_of, store, model):
    server = site_of("mariadb").server
    server.create_database("shop", SCHEMA)
    with start_proxy(*CONFIG, url=server.url("shop"), store_url=store) as proxy:
        assert_same_answers("mariadb", MysqlAddress(proxy.port, "mariadb"), model)


def test_the_backup_is_imported_whole(postgres, start_proxy, nl2sql, shop, model):
    store = restored(postgres, "released_store")
    assert nl2sql("store", "import", HERE / "backup.jsonl", store_url=store).returncode == 0
    assert_holds_every_row(nl2sql, store)
    with start_proxy(*CONFIG, url=shop, store_url=store) as proxy:
        assert_same_answers("postgresql", proxy, model)


def test_the_knowledge_file_is_imported_and_flags_nothing(nl2sql, shop, store):
    file = HERE / "knowledge.toml"
    imported = nl2sql("knowledge", "import", shop, file, *CONFIG, store_url=store)
    assert imported.returncode == 0, imported.stderr
    assert "1 table, 1 column, 1 metric, 1 join, 2 examples" in imported.stdout
    assert nl2sql("pins", "--flagged", "--format", "json", store_url=store).stdout == ""
    exported = nl2sql("knowledge", "export", shop, *CONFIG, store_url=store)
    assert exported.stdout.startswith(file.read_text())


@pytest.mark.parametrize("name", ["every_setting.toml", "nl2sql.toml"])
def test_each_setting_keeps_its_value(name):
    written = tomllib.loads((HERE / name).read_text())
    assert not list(losses(written, settings_in(HERE / name)))


def test_the_installed_extension_is_answered(postgres, start_proxy, shop, store, model):
    with start_proxy(*CONFIG, url=shop, store_url=store) as proxy, postgres.connect("shop") as own:
        own.execute(
            "UPDATE nl2sql_private.service SET conninfo = regexp_replace(conninfo, %s, %s)",
            [r"port=\d+", f"port={proxy.port}"],
        )
        first = ANSWERS[0]
        assert rows(own, "SELECT nl2sql(%s)", [first["question"]]) == [(first["sql"],)]
        assert rows(own, "SELECT * FROM nl2sql_json('large orders')") == [({"id": 1},)]
        assert rows(own, "SELECT * FROM nl2sql_ask('large orders') AS t(id int)") == [(1,)]
        assert not model.requests
        model.script("SELECT max(amount) AS most FROM orders")
        assert rows(own, "SELECT * FROM nl2sql_json('the largest amount')") == [({"most": 30},)]
        assert rows(own, "SELECT nl2sql_teach('most')")[0][0].startswith("taught: most")
        assert rows(own, "SELECT nl2sql_forget('most')") == [("forgotten: most",)]


def test_no_released_script_has_changed():
    for name, checksum in json.loads((HERE / "surface.json").read_text())["scripts"].items():
        (script,) = [*ROOT.glob(f"catalog/**/{name}"), *ROOT.glob(f"pg_extension/{name}")]
        assert hashlib.sha256(script.read_bytes()).hexdigest() == checksum, name
