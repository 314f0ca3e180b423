"""The two ways in that connect by themselves, on every database and under a policy."""

import asyncio
import csv
import io
import json

import pytest
from mcp import Client, StdioServerParameters

from tests.support.servers import ADMIN, NL2SQL, PASSWORD, environment, eventually
from tests.support.sites import ONE_PER_DIALECT, rows
from tests.support.web import HTTP, Api, console_of, failure, ok, signed_in

MAKES = ONE_PER_DIALECT
pytestmark = pytest.mark.usefixtures("empty_store")
POLICY = """
[[policy]]
users = ["alice"]
tables = ["books", "authors"]
hide = ["authors.email"]
rows.books = "price < 10"
"""
PRICES = "SELECT title, id * 2 AS copies FROM books ORDER BY id"


@pytest.fixture(scope="module")
def web(site, tmp_path_factory):
    (file := tmp_path_factory.mktemp("web") / "nl2sql.toml").write_text(POLICY)
    with site.start_proxy("--config", file, *HTTP, limits_plan_cost=1e15) as proxy:
        yield proxy
    assert "failed with" not in proxy.log


def test_only_the_database_lets_anyone_in(site, web, library):
    wrong = [
        (library.name, "alice", "guess"),
        (library.name, "alice", ""),
        (library.name, "nobody", PASSWORD),
        (library.name, "ALICE", PASSWORD),
        *([("no_such_database", "alice", PASSWORD)] if site.make != "sqlite" else []),
    ]
    with Api(console_of(web)) as api:
        assert {failure(api.try_sign_in(*login)) for login in wrong} == {(401, "28P01")}
        assert failure(api.call("ask", question="echo SELECT 1")) == (401, "28000")


def test_answers_downloads_and_the_schema_keep_to_the_policy(web, library, model):
    model.script(PRICES)
    with signed_in(web, library.name, "alice") as alice, signed_in(web, library.name, "bob") as bob:
        answer = alice.ask("copies of each book")
        assert answer["rows"] == [["Dom Casmurro", "2"], ["Kokoro", "6"]]
        assert [column["kind"] for column in answer["columns"]] == ["text", "number"]
        assert (answer["chart"]["kind"], answer["truncated"]) == ("bar", False)
        assert "email" not in model.prompts[0] + json.dumps(alice.read("schema"))
        download = alice.call("ask/csv", question="copies of each book").content.decode("utf-8-sig")
        assert list(csv.reader(io.StringIO(download))) == [["title", "copies"], *answer["rows"]]
        hidden = alice.call("teach", question="addresses", sql="SELECT email FROM authors")
        assert hidden.status_code in (403, 422)

        cut = bob.ask("copies of each book", max_rows=2)
        assert (len(cut["rows"]), cut["truncated"], cut["chart"]) == (2, True, None)
        assert not bob.ask("copies of each book", max_rows=3)["truncated"]
        (books,) = bob.read("schema", match="BOOK")["tables"]
        assert [join["parent"] for join in books["joins"]] == ["authors"]


def test_templates_flags_and_a_stale_correction(web, library, model):
    question, sql = "titles of {ids}", "SELECT title FROM books WHERE id IN (:ids) ORDER BY id"
    with signed_in(web, library.name, "alice") as alice:
        ok(alice.call("teach", question=question, sql=sql, seen_pin=0))
        answer = alice.ask(question, arguments=[[1, 2, 3]])
        assert answer["rows"] == [["Dom Casmurro"], ["Kokoro"]]
        correction = {"question": question, "seen_pin": int(answer["explanation"]["pin"])}
        ok(alice.call("teach", sql=f"{sql} DESC", **correction))
        assert failure(alice.call("teach", sql=sql, **correction)) == (409, "55000")
        assert alice.ask("titles of 1 and 3")["rows"] == answer["rows"][::-1]
        assert [each["question"] for each in alice.read("examples")["examples"]] == [question]
        assert alice.ask("what can I ask?")["rows"] == [
            ["template", question, "ids: list of integer"]
        ]
        assert alice.read("tables", match="authors")["tables"][0]["name"] == "authors"
        ok(alice.call("flag", question="titles of 1", reason="backwards"))
        assert "reported" in alice.ask(question, arguments=[1])["explanation"]["warning"]


def test_http_and_sql_clients_share_what_was_taught(web, library, model):
    model.script(PRICES, "SELECT 1 AS wrong")
    with signed_in(web, library.name) as api, library.connect(proxy=web) as connection:
        first = api.ask("copies of each book")
        second = api.ask("only Kokoro", follows=first["question"])
        assert second["question"] == "copies of each book; then only Kokoro"
        assert first["sql"] in model.prompts[1]
        ok(api.call("teach", question=second["question"], sql="SELECT 6 AS copies"))
        rows(connection, "ASK 'copies of each book'")
        assert rows(connection, "THEN only Kokoro") == [(6,)]
        stale = api.call("ask/csv", question=second["question"], expected_sql=second["sql"])
        assert failure(stale) == (409, "55000")
        assert failure(api.call("ask", question="THEN only Kokoro")) == (400, "22023")
        assert failure(api.call("ask", question="delete all books")) == (422, "25006")


def test_leaving_stops_the_running_sql(site, web, library, model):
    tables = ", ".join(f"authors a{n}" for n in range(15))
    endless = f"SELECT sum({' + '.join(f'a{n}.id' for n in range(15))}) AS n FROM {tables}"
    running = {
        "postgresql": "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query ^@ '/* nl'",
        "sqlite": "SELECT 1 WHERE false",
    }.get(site.make, "SELECT 1 FROM information_schema.processlist WHERE info LIKE '/* nl%'")
    with signed_in(web, library.name) as api:
        model.script(endless)
        with api.stream("POST", "/v1/ask/stream", json={"question": "endless"}) as response:
            lines = response.iter_lines()
            assert '{"progress": "running the SQL"}' in lines
            eventually(lambda: site.make == "sqlite" or library.run(running))
        eventually(lambda: not library.run(running), 5)
        model.reset()
        assert api.ask("echo SELECT 1")["rows"] == [["1"]]


@pytest.mark.makes("postgresql")
def test_an_agent_uses_each_tool_over_mcp(site, library, model, home, tmp_path):
    (tmp_path / "nl2sql.toml").write_text(POLICY.replace("alice", ADMIN))
    settings = {"model_url": model.url, "model_name": "scripted"}
    server = StdioServerParameters(
        command=NL2SQL[0],
        args=[*NL2SQL[1:], "mcp", library.url],
        env=environment(home, settings) | {"LOGNAME": ADMIN},
        cwd=tmp_path,
    )

    async def converse(client):
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

        tools = (await client.list_tools()).tools
        reading = ["ask", "write_sql", "search_schema", "run_sql", "list_examples"]
        assert [tool.name for tool in tools] == [*reading, "flag_answer"]
        assert [tool.name for tool in tools if tool.annotations.read_only_hint] == reading
        model.script("SELECT title FROM books WHERE id = :id")
        assert (await call("ask", question="book {id}", arguments=[3]))["rows"] == [["Kokoro"]]
        assert "flagged" in str(await call("flag_answer", question="book {id}", reason="no price"))
        assert await call("list_examples") == {"examples": []}
        model.script(PRICES)
        answer = await call("ask", question="copies of each book")
        assert answer["rows"] == [["Dom Casmurro", "2"], ["Kokoro", "6"]]
        assert (await call("write_sql", question="copies of each book"))["sql"] == answer["sql"]
        found = await call("search_schema", question="countries of authors")
        assert found["tables"][0]["name"] == "authors"
        assert "email" not in json.dumps(found)
        twins = await call("run_sql", sql="SELECT id, id FROM books ORDER BY 1;", max_rows=1)
        assert (twins["rows"], twins["truncated"]) == ([["1", "1"]], True)
        assert (await call("run_sql", sql="SELECT count(*) FROM books"))["rows"] == [["2"]]
        assert "25006" in await call("run_sql", sql="DELETE FROM books")
        for sql in ("SELECT email FROM authors", "SELECT * FROM notes", "SELECT 1; SELECT 2"):
            assert isinstance(await call("run_sql", sql=sql), str)
        held = model.hold()
        asking = asyncio.create_task(call("ask", question="one to cancel"))
        assert await asyncio.to_thread(held.arrived.wait, 30)
        asking.cancel()
        assert await asyncio.to_thread(held.hung_up.wait, 10)

    async def connect():
        async with Client(server) as client:
            await converse(client)

    asyncio.run(connect())
    assert library.run("SELECT count(*) FROM books") == [(3,)]
