"""The quirks of OpenAI-compatible endpoints."""

import asyncio
from pathlib import Path

import pytest
from openai.types.chat import ChatCompletion
from tokenizers import Tokenizer

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.system.hub import download
from nl2sql_engine.model.base import PromptTooLong, Request
from nl2sql_engine.model.completion import read_completion, was_cut
from nl2sql_engine.model.endpoint import EndpointModel
from nl2sql_engine.options import ModelOptions
from tests.support.asking import one
from tests.support.scripted_model import Http, completion, text_of
from tests.support.servers import SMALL_MODEL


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


def choice(**fields):
    whole = {"message": {"content": "SELECT 1"}, "finish_reason": "stop"}
    return Http(200, {"choices": [whole | fields]})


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
    assert complete(model, "one", "two", small=True) == ["ok", "ok"]
    fields = [set(request) - {"path", "headers", "model", "messages"} for request in model.requests]
    assert fields[0] == {"temperature", "max_tokens", "logprobs"}
    assert fields[2:] == [{"max_completion_tokens", "logprobs"}] * 2


def test_the_defaults_suit_a_reasoning_model_and_settings_are_sent(model):
    model.script("ok")
    complete(model)
    complete(model, temperature=0.2, reasoning_effort="low", extra={"top_p": 0.9})
    plain, tuned = model.requests
    assert (plain["max_tokens"], "temperature" in plain) == (16_384, False)
    assert (tuned["temperature"], tuned["reasoning_effort"], tuned["top_p"]) == (0.2, "low", 0.9)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"temperature": 0}, "temperature"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"extra": {"top_k": 3}}, "top_k"),
    ],
)
def test_a_refused_setting_is_named_and_never_dropped(model, options, field):
    model.script(refusal(f"Unsupported parameter: '{field}'"), "ok")
    with pytest.raises(Nl2sqlError, match=f"refuses {field}") as caught:
        complete(model, **options)
    assert f"[model] {next(iter(options))}" in caught.value.hint


def test_an_overflow_that_names_the_cap_lowers_it_for_that_prompt_only(model):
    def vllm(sent):
        cap, prompt = sent["max_tokens"], len(text_of(sent).split())
        if prompt + cap <= 20_000:
            return "ok"
        return refusal(
            f"'max_tokens' or 'max_completion_tokens' is too large: {cap}. This model's maximum "
            f"context length is 20000 tokens and your request has {prompt} input tokens"
        )

    model.script(vllm)
    assert complete(model, "word " * 17_000, "short") == ["ok", "ok"]
    assert [sent["max_tokens"] for sent in model.requests] == [16_384, 4096, 2048, 16_384]
    with pytest.raises(PromptTooLong):
        complete(model, "word " * 19_500)


@pytest.mark.parametrize(
    ("complaint", "status", "caps"),
    [
        ("the valid range of max_tokens is [1, 8192]", 400, [8192, 8192]),
        ("The maximum tokens you requested exceeds the model limit of 10000", 400, [4096, 4096]),
        ("You requested up to 16384 tokens, but can only afford 9000", 402, [8192, 16_384, 8192]),
    ],
)
def test_only_a_models_own_limit_on_replies_is_remembered(model, complaint, status, caps):
    model.script(lambda sent: refusal(complaint, status) if sent["max_tokens"] > 8192 else "ok")
    complete(model, "one", "two")
    assert [sent["max_tokens"] for sent in model.requests] == [16_384, *caps]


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
        *(
            (completion("SELECT a FROM t", reason), "NL002", "did not finish", 1)
            for reason in ("error", "abort", "aborted", "insufficient_system_resource", None)
        ),
        (Http(200, {"error": {"code": 502, "message": "it is down"}}), "NL002", "it is down", 3),
        (Http(200, {"error": {"code": 402, "message": "no credit"}}), "NL002", "no credit", 1),
        (choice(error={"code": 403, "message": "flagged"}), "NL002", "403: flagged", 1),
        (choice(message={"content": None, "refusal": "I cannot"}), "NL002", "refused.*cannot", 1),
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
        *(completion("SELECT 1", prompt_tokens=read) for read in (4096, 2050, 514, 3000, 5000)),
    ],
)
def test_a_prompt_that_does_not_fit_is_noticed(model, reply):
    model.script(reply)
    with pytest.raises(PromptTooLong):
        complete(model, "word " * 6000)


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 6000, "prompt_tokens_details": {"cached_tokens": 5000}},
        {"prompt_tokens": 6000, "prompt_cache_hit_tokens": 5000},
        {"prompt_tokens": 1000, "cache_read_input_tokens": 5000},
    ],
)
def test_cached_tokens_are_counted_and_are_no_cut(usage):
    found = ChatCompletion.construct(**completion("SELECT 1", **usage).body)
    reply = read_completion(found, "word " * 6000, None)
    assert (reply.prompt_tokens, reply.cached_tokens) == (6000, 5000)


def test_a_small_cache_hit_that_is_counted_apart_is_no_cut():
    usage = {"prompt_tokens": 1500, "cache_read_input_tokens": 1200}
    found = ChatCompletion.construct(**completion("SELECT 1", **usage).body)
    assert read_completion(found, "word " * 2700, None).text == "SELECT 1"


def test_a_whole_prompt_is_never_taken_for_a_cut_one():
    tokenizer = Tokenizer.from_file(
        str(download(SMALL_MODEL, ["tokenizer.json"], "a tokenizer") / "tokenizer.json")
    )
    schema = (Path(__file__).parents[2] / "support/corpus.sql").read_text()
    for text in (schema, "Сколько заказов вернули? " * 300, "-- " + "=" * 9000 + " a" * 300):
        read = len(tokenizer.encode(text).ids)
        assert not was_cut(read, text)
    assert was_cut(len(tokenizer.encode(schema).ids) // 2, schema)


def test_doctor_reports_the_usable_context(nl2sql, model):
    def ollama(sent):
        tokens = len(text_of(sent).split())
        return completion("OK", prompt_tokens=tokens if tokens <= context else context // 2 + 2)

    model.script(ollama)
    context = 4096
    assert "usable context is only about 3,750 tokens" in nl2sql("doctor").stdout
    context = 32_768
    assert "usable context is at least 10,000 tokens" in nl2sql("doctor").stdout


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
