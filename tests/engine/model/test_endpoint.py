"""The quirks of OpenAI-compatible endpoints."""

import asyncio

import pytest

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.model.base import PromptTooLong, Request
from nl2sql_engine.model.endpoint import EndpointModel
from nl2sql_engine.options import ModelOptions
from tests.support.asking import one
from tests.support.scripted_model import Http, completion


def complete(model, *prompts, **options):
    async def main():
        client = EndpointModel(ModelOptions(**{"url": model.url, "name": "m"} | options))
        try:
            return [
                (await client.complete(Request(p), lambda _: None)).text for p in prompts or ["?"]
            ]
        finally:
            await client.close()

    return asyncio.run(main())


def refusal(message, status=400, **headers):
    return Http(status, {"error": {"message": message}}, headers)


def test_an_endpoint_without_a_system_role_gets_one_message(start_proxy, database, model):
    model.script(refusal("System role not supported"), "SELECT 1")
    with start_proxy() as proxy, proxy.connect(database) as own:
        assert one(own, "ASK 'one'") == 1
    assert [len(request["messages"]) for request in model.requests] == [2, 1]
    assert model.prompts[0] == model.prompts[1]


def test_refused_fields_are_renamed_or_dropped_for_good(model):
    model.script(
        refusal("'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        Http(400, [{"error": {"message": "temperature is deprecated for this model"}}]),
        "ok",
    )
    assert complete(model, "one", "two") == ["ok", "ok"]
    fields = [set(request) - {"path", "headers", "model", "messages"} for request in model.requests]
    assert fields[0] == {"temperature", "max_tokens"}
    assert fields[2:] == [{"max_completion_tokens"}] * 2


def test_passing_failures_are_retried(model):
    model.script(refusal("busy", 429, **{"retry-after-ms": "5"}), refusal("loading", 503), "ok")
    assert complete(model) == ["ok"]


@pytest.mark.parametrize(
    ("reply", "sqlstate", "words", "calls"),
    [
        (Http(429, {"error": {"code": "insufficient_quota"}}), "NL002", "insufficient_quota", 1),
        (refusal("later", 429, **{"retry-after": "3600"}), "NL002", "later", 1),
        (refusal("broken", 500), "NL002", "broken", 3),
        (refusal("bad key sk-secret", 403), "NL002", r"bad key \*\*\*", 1),
        (Http(404, [{"error": {"message": "no such model"}}]), "NL002", "404: no such model", 1),
        (Http(200, "<html>Welcome</html>"), "NL002", "not a chat completion", 1),
        (Http(200, {"choices": []}), "NL002", "not a chat completion", 1),
        (completion("SELECT a FROM t", "length"), "54000", "token limit", 1),
        (completion(None, "content_filter"), "NL002", "content filter", 1),
    ],
)
def test_failures_name_their_cause(model, reply, sqlstate, words, calls):
    model.script(reply)
    with pytest.raises(Nl2sqlError, match=words) as caught:
        complete(model, api_key="sk-secret")
    assert (caught.value.sqlstate, len(model.requests)) == (sqlstate, calls)
    assert caught.value.hint


@pytest.mark.parametrize(
    "reply",
    [
        Http(400, {"error": {"type": "exceed_context_size_error", "n_ctx": 4096}}),
        refusal("Request too large for this model on tokens per min", 429),
        completion("SELECT 1", prompt_tokens=4096),
    ],
)
def test_a_prompt_that_does_not_fit_is_noticed(model, reply):
    model.script(reply)
    with pytest.raises(PromptTooLong):
        complete(model, "word " * 6000)


def test_the_engine_then_shows_fewer_tables(connection, model):
    for n in range(200):
        connection.execute(f"CREATE TABLE shelf_{n} (id int, width int, height int, depth int)")
    too_long = refusal("maximum context length exceeded")
    model.script(lambda sent: too_long if len(str(sent["messages"])) > 9000 else "SELECT 1")
    assert one(connection, "how many books are there?") == 1
    assert len(model.prompts) > 1
    assert "CREATE TABLE books" in model.prompts[-1]


def test_null_content_is_an_empty_reply(model):
    model.script(completion(None))
    assert complete(model) == [""]


def test_azure_and_custom_headers(model):
    model.script("ok")
    url = f"{model.url}/deployments/d/chat/completions?api-version=2024-10-21"
    complete(model, url=url, api_key="key", headers={"X-Team": "data"})
    (request,) = model.requests
    assert request["path"] == "/v1/deployments/d/chat/completions?api-version=2024-10-21"
    assert (request["headers"]["api-key"], request["headers"]["x-team"]) == ("key", "data")


def test_a_lone_model_needs_no_name_and_loopback_ignores_web_proxies(model, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-endpoint")
    model.script("ok")
    complete(model, name="")
    assert model.requests[0]["model"] == "the-only-model"
    assert "not-for-this-endpoint" not in str(model.requests[0]["headers"])
