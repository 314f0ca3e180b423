"""A program that uses the statements, commands, routes and tools as the release offered them."""

import asyncio
import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import surface
from tests.support.asking import fails_with, notices_of
from tests.support.servers import environment, eventually
from tests.support.sites import rows
from tests.support.web import HTTP, failure, ok, signed_in

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text())
COUNT = "SELECT count(*) AS n FROM orders"
CHECKED = "SELECT count(*) AS n FROM public.orders"


@pytest.fixture(scope="module")
def web(start_proxy):
    with start_proxy(*HTTP, http_admins="admin", http_summaries=True) as proxy:
        yield proxy


@pytest.fixture
def shop(postgres, database, model):
    postgres.run(database, (HERE / "shop_schema.sql").read_text())
    model.script(COUNT)
    return database


def test_the_names_of_the_packages_and_the_command():
    for package in ("nl2sql_catalog", "nl2sql_engine", "nl2sql_lab", "nl2sql_proxy"):
        assert importlib.import_module(package).__doc__
    for command in ([Path(sys.executable).with_name("nl2sql")], [sys.executable, "-m", package]):
        assert subprocess.run([*command, "--version"], capture_output=True, check=True).stdout


def test_statements(web, shop, model):
    with web.connect(shop) as connection:
        notices = notices_of(connection)
        connection.execute("SET nl2sql.strategy = 'direct'")
        assert rows(connection, "ASK 'how many orders'") == [(3,)]
        assert CHECKED in notices
        assert rows(connection, "ASK how many orders") == [(3,)]
        assert rows(connection, "how many orders?") == [(3,)]
        assert rows(connection, "SELECT nl2sql('how many orders')") == [(CHECKED,)]
        assert rows(connection, "SELECT n + 1 FROM nl2sql_ask(%s)", ["how many orders"]) == [(4,)]
        typed = "SELECT * FROM nl2sql_ask('how many orders') AS t(orders text)"
        assert rows(connection, typed) == [("3",)]
        assert rows(connection, "SELECT * FROM nl2sql_json('how many orders')") == [({"n": 3},)]
        explained = dict(rows(connection, "EXPLAIN ASK 'how many orders'"))
        items = "sql meaning confidence pin tables steps tokens timings audit"
        assert explained.keys() >= set(items.split())
        model.script(f"{COUNT} WHERE status = 'open'")
        assert rows(connection, "THEN 'only open ones'") == [(1,)]
        assert rows(connection, "SELECT nl2sql_teach('open')")[0][0].startswith("taught: open")
        assert rows(connection, "SELECT nl2sql_teach('two', 'SELECT 2')") == [("taught: two",)]
        assert rows(connection, "SELECT * FROM nl2sql_ask('open'), nl2sql_ask('two') t") == [(1, 2)]
        assert rows(connection, "SELECT nl2sql_forget('two')") == [("forgotten: two",)]


@pytest.mark.parametrize(
    ("statement", "reply", "sqlstate"),
    [
        ("ASK ''", COUNT, "22023"),
        ("ASK 'delete all orders'", "DELETE FROM orders", "25006"),
        ("ASK 'the secrets'", "SELECT pg_read_file('postgresql.conf')", "42501"),
        (f"ASK '{'long ' * 500}'", COUNT, "54000"),
        ("SELECT nl2sql(current_user)", COUNT, "0A000"),
        ("ASK 'the weather'", "-- Missing: weather", "NL001"),
    ],
    ids=lambda text: text[:20],
)
def test_errors(web, shop, model, statement, reply, sqlstate):
    model.script(reply)
    with web.connect(shop) as connection, fails_with(sqlstate):
        connection.execute(statement)


def test_commands(postgres, shop, nl2sql, tmp_path):
    url = postgres.url(shop)

    def output(*arguments):
        finished = nl2sql(*arguments)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    def records(*arguments):
        return list(map(json.loads, output(*arguments, "--format", "json").splitlines()))

    assert "database: ok" in output("doctor", url)
    assert output("index", url).startswith(f'indexed "{shop}"')
    (found,) = records("search", url, "how many orders")
    assert found["tables"][0] == "orders"
    assert found.keys() >= {"question", "tokens"}
    (answer,) = records("ask", url, "how many orders")
    assert (answer["sql"], answer["columns"], answer["rows"]) == (CHECKED, ["n"], [[3]])
    assert output("ask", url, "how many orders", "--format", "csv").split() == ["n", "3"]
    assert output("ask", url, "how many orders", "--sql") == f"{CHECKED}\n"
    (record,) = records("audit", "--last", 1)
    assert (record["question"], record["sql"]) == ("how many orders", CHECKED)
    assert record["id"] in output("audit", record["id"])
    (pin,) = records("pins", "list", "--match", f'"{shop}"')
    output("pins", "forget", pin["id"])
    output("pins", "restore", pin["id"])
    assert [bool(p["retired_at"]) for p in records("pins", "show", pin["id"])] == [True, False]
    assert output("knowledge", "draft", url).startswith("version = ")
    output("knowledge", "check", url, HERE / "knowledge.toml")
    (tmp_path / "q.jsonl").write_text(json.dumps({"question": "how many orders", "sql": COUNT}))
    (run,) = records("eval", "q.jsonl", "--databases", url, "--fail-under", 80)
    assert (run["total"], run["correct"], run["items"][0]["sql"]) == (1, 1, CHECKED)
    output("store", "export", "backup.jsonl")
    output("store", "import", "backup.jsonl")
    assert nl2sql("ask", "oracle://nowhere", "why").returncode == 2


def test_every_flag_is_still_offered(nl2sql):
    offered = {
        command: surface.flags(nl2sql(*command.split(), "-h").stdout)
        for command in RELEASED["flags"]
    }
    assert not list(surface.losses(RELEASED["flags"], offered))


def test_routes(web, shop, model):
    with signed_in(web, shop) as api:
        assert api.read("session")["admin"]
        answer = api.ask("how many orders", max_rows=5)
        assert (answer["sql"], answer["rows"], answer["truncated"]) == (CHECKED, [["3"]], False)
        assert answer["columns"][0].items() >= {"name": "n", "kind": "number"}.items()
        assert ok(api.call("ask/sql", question="how many orders"))["sql"] == CHECKED
        assert api.call("ask/csv", question="how many orders").text.split()[-1] == "3"
        last_line = api.call("ask/stream", question="how many orders").text.splitlines()[-1]
        assert json.loads(last_line)["answer"]["rows"] == [["3"]]
        stale = api.call("ask", question="how many orders", expected_sql="SELECT 1")
        assert failure(stale) == (409, "55000")
        followed = api.ask("only open ones", follows="how many orders")
        assert followed["question"] == "how many orders; then only open ones"
        model.script("There are 3 orders.")
        assert api.ask("how many orders", summary=True)["summary"] == "There are 3 orders."
        assert ok(api.call("teach", question="two", sql="SELECT 2"))["outcome"] == "taught: two"
        assert api.read("schema", match="orders")["tables"][0]["name"] == "orders"
        (pin,) = api.read("admin/pins", show="unreviewed", match=f'"{shop}"')
        ok(api.call(f"admin/pins/{pin['id']}/approve"))
        ok(api.call(f"admin/pins/{pin['id']}/publish", role="alice"))
        ok(api.call(f"admin/pins/{pin['id']}/forget"))
        ok(api.call(f"admin/pins/{pin['id']}/restore"))
        assert ok(api.call("forget", question="two"))["outcome"] == "forgotten: two"
        eventually(lambda: api.read("admin/history", match=answer["audit_id"]))
        assert api.read("admin/usage", days=1)["days"]
        assert api.read("admin/drift")["enabled"] is False
        ok(api.call("admin/drift/reset"))
        assert [api.get(path).status_code for path in ("/", "/healthz", "/readyz")] == [200] * 3
        ok(api.delete("/v1/session"))
        assert failure(api.get("/v1/session")) == (401, "28000")
    assert not list(surface.losses(RELEASED["routes"], surface.routes(web)))
    assert not list(surface.losses(RELEASED["metrics"], surface.metrics(web)))


def test_tools(postgres, shop, model, home):
    url = postgres.url(shop)
    variables = environment(home, {"model_url": model.url, "model_name": "scripted"})

    async def converse():
        async with surface.mcp_client(url, variables) as client:

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            assert (await call("ask", question="how many orders", max_rows=5))["rows"] == [["3"]]
            written = await call("write_sql", question="only open ones", follows="how many orders")
            assert written["sql"] == CHECKED
            assert (await call("search_schema", question="orders"))["tables"][0]["name"] == "orders"
            assert (await call("run_sql", sql="SELECT id FROM orders", max_rows=2))["truncated"]

    asyncio.run(converse())
    assert not list(surface.losses(RELEASED["tools"], surface.tools(url, variables)))
