"""The audit record, the limits on tokens, the fallback and `nl2sql status`."""

import asyncio
import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import pytest

from tests.support.scripted_model import Http, ScriptedModel, completion
from tests.support.servers import eventually
from tests.support.sites import ONE_PER_DIALECT, ask, fails_with, rows
from tests.support.web import HTTP, Api, console_of

MAKES = ONE_PER_DIALECT
pytestmark = pytest.mark.usefixtures("empty_store")


@pytest.fixture
def audit(nl2sql):
    def read(*flags, **fields):
        """Returns the records that the flags select, and that have these values."""
        lines = nl2sql("audit", "--format=json", *flags).stdout.splitlines()
        records = [json.loads(line) for line in lines]
        return [record for record in records if fields.items() <= record.items()]

    return read


def test_a_record_tells_who_asked_from_where_and_what_came_of_it(site, library, model, audit):
    application = f"reports_{secrets.token_hex(4)}"
    named = {"program_name" if site.make == "mysql" else "application_name": application}

    def outcomes():
        return [record["outcome"] for record in audit(application=application)]

    library.grant("books")
    with library.connect("bob", **named) as connection:
        assert len(ask(connection, "SELECT title FROM books")) == 3
        model.script("SELECT no_such_thing(1, 2) FROM nowhere")
        with pytest.raises(Exception, match=r"nowhere|no_such_thing"):
            rows(connection, "ASK 'the impossible'")
    # A run's success is reported after a pause, so the later question's failure may come first.
    eventually(lambda: outcomes() == ["ran", "unanswered"])
    ran, failed = audit("--login=bob", "--since=1m", "--last=2")
    assert (ran["client_address"], ran["application"]) == ("127.0.0.1", application)
    assert (ran["rows"], ran["model"], ran["message"]) == (3, "scripted", None)
    assert ran["run_seconds"] > 0
    assert "nowhere" in failed["rejected_sql"] and failed["message"]
    assert audit("--failed", "--last=1") == [failed]
    assert audit("--login=nobody") == audit("--until=2001-01-01") == []


def test_a_question_from_asyncpg_counts_once(proxy, database, model, audit):
    async def twice():
        connection = await asyncpg.connect(proxy.url(database))
        for _ in range(2):
            await connection.fetch("ASK 'echo SELECT id FROM books'")
        await connection.close()

    def ours():
        return audit(database=database)

    asyncio.run(twice())
    eventually(lambda: [record["outcome"] for record in ours()] == ["ran", "ran"])
    assert [(record["prompt_tokens"], record["rows"]) for record in ours()] == [(11, 3), (0, 3)]


def test_the_cost_is_fixed_when_asked_and_includes_the_judge(start_proxy, database, model, audit):
    model.script(completion("SELECT 1", prompt_tokens_details={"cached_tokens": 10}))
    prices = {"audit_prompt_price": 1e6, "audit_reply_price": 2e6, "model_cached_price": 1e5}
    judge = {
        "judge_url": model.url,
        "judge_reply_price": 0,
        "drift_enabled": "on",
        "drift_share": 1,
    }
    with start_proxy(**prices, **judge) as proxy, proxy.connect(database) as connection:
        rows(connection, "ASK 'one'")
        eventually(lambda: [r["judge_tokens"] for r in audit(database=database)] == [18])
    (record,) = audit("--last=1")
    assert (record["outcome"], record["cached_tokens"]) == ("ran", 10)
    assert record["cost"] == pytest.approx((1 + 10 * 0.1 + 7 * 2) + 11)


def test_limits_on_tokens_hold_across_restarts(start_proxy, shared_proxy, database, model):
    limits = {"limits_tokens_per_login_per_day": 30, "limits_tokens_per_day": 50}
    limits["source_name"] = secrets.token_hex(4)
    with start_proxy(**limits) as proxy, proxy.connect(database, "alice") as alice:
        ask(alice, "SELECT 1")
        model.script(completion("SELECT 2", "content_filter"))  # It has been paid for too.
        with fails_with("NL002", "filter"):
            ask(alice, "SELECT 2")
        model.reset()
        with fails_with("54000", "alice has used up"):
            ask(alice, "SELECT 3")
    with start_proxy(**limits) as proxy, proxy.connect(database, "bob") as bob:
        ask(bob, "SELECT 4")
        with fails_with("54000", "today's 50 tokens"):
            ask(bob, "SELECT 5")
        assert ask(bob, "SELECT 4") == [(4,)]
    assert len(model.requests) == 1


def test_the_fallback_answers_while_the_model_is_down(start_proxy, database, model):
    with (
        ScriptedModel() as spare,
        start_proxy(*HTTP, fallback_url=spare.url, fallback_name="spare") as proxy,
        proxy.connect(database) as connection,
    ):

        def health():
            return Api(console_of(proxy)).get("/metrics").text

        model.script(completion(None, "content_filter"))
        with fails_with("NL002"):  # That is no outage.
            ask(connection, "SELECT 0")
        assert 'nl2sql_up{part="model"} 1.0' in health() and not spare.requests
        model.script(Http(503, {}))
        assert ask(connection, "SELECT 1") == [(1,)]
        tried = len(model.requests)
        assert ask(connection, "SELECT 2") == [(2,)]
        assert len(model.requests) == tried
        assert "spare (fallback)" in dict(rows(connection, "EXPLAIN ASK 'echo SELECT 1'"))["model"]
        assert 'nl2sql_up{part="model"} 0.0' in health()
        assert 'nl2sql_up{part="fallback"} 1.0' in health()
        spare.script(Http(401, {}))
        with fails_with("NL002") as caught:
            ask(connection, "SELECT 3")
        assert "[fallback] api_key" in caught.value.diag.message_hint


def test_a_model_that_hangs_leaves_the_fallback_time(start_proxy, database, model):
    with (
        ScriptedModel() as spare,
        start_proxy(fallback_url=spare.url, answer_timeout=12) as proxy,
        proxy.connect(database) as connection,
    ):
        eventually(lambda: rows(connection, "SELECT * FROM nl2sql_tables('books')"))
        model.hold()
        assert ask(connection, "SELECT 7") == [(7,)]


def test_status_shows_connections_questions_the_queue_and_indexes(
    proxy, database, model, nl2sql, tmp_path
):
    held = model.hold()
    with (
        proxy.connect(database, "alice", application_name="bi") as alice,
        ThreadPoolExecutor() as pool,
    ):
        asking = pool.submit(rows, alice, "ASK 'something slow'")
        assert held.arrived.wait(30)
        lines, table = nl2sql("status", "--format=json").stdout, nl2sql("status").stdout
        held.release.set()
        asking.result()
    (status,) = (json.loads(line) for line in lines.splitlines() if f':{proxy.port}"' in line)
    (connection,) = (each for each in status["connections"] if each["database"] == database)
    assert (connection["application"], connection["state"]) == ("bi", "asking")
    (question,) = status["questions"]
    assert (question["login"], question["stage"]) == ("alice", "waiting for the model")
    assert status["models"][0]["queue"] == 1
    (index,) = (each for each in status["indexes"] if each["database"] == database)
    assert index["tables"] and 0 <= index["age_seconds"] < 100
    assert "something slow" in table
    assert "no proxy is running" in nl2sql("status", home=tmp_path).stderr
