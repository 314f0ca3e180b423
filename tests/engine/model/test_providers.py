"""The manual's settings for each provider, against imitations of what their documentation says."""

import asyncio
import json
import re
import socket
import threading
import tomllib
from pathlib import Path

import httpx2
import pytest

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.index.embedding import EndpointEmbedder
from nl2sql_catalog.options import EmbeddingOptions
from nl2sql_engine.model.base import Request
from nl2sql_engine.model.endpoint import EndpointModel
from nl2sql_engine.options import ModelOptions
from tests.support.scripted_model import Http, completion

MANUAL = (Path(__file__).parents[3] / "docs/models.md").read_text()
LISTED = dict(re.findall(r"^\| (\w+)[^|]*\| `(https://[^`]+)` \|", MANUAL, re.M))
OPENAI_VARIABLES = {
    "OPENAI_API_KEY": "sk-ambient",
    "OPENAI_ORG_ID": "org-ambient",
    "OPENAI_PROJECT_ID": "project-ambient",
    "OPENAI_CUSTOM_HEADERS": "X-Own: ambient\nAuthorization: Bearer ambient",
}


@pytest.fixture
def wire(monkeypatch):
    """The requests that would have left this machine. Each gets the reply in `wire.reply`."""

    class Wire(list):
        reply = completion("SELECT 1")

    async def handle(transport, request):
        sent.append(request)
        return httpx2.Response(sent.reply.status, json=sent.reply.body)

    sent = Wire()
    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", handle)
    for name, value in OPENAI_VARIABLES.items():
        monkeypatch.setenv(name, value)
    return sent


def complete(**options):
    request = Request("the question", preamble="the schema")
    return asyncio.run(EndpointModel(ModelOptions(**options)).complete(request, lambda _: None))


@pytest.mark.parametrize(
    ("provider", "address"),
    [
        ("Anthropic", "api.anthropic.com/v1"),
        ("Gemini", "generativelanguage.googleapis.com/v1beta/openai"),
        ("Bedrock", "bedrock-runtime.us-east-1.amazonaws.com/openai/v1"),
        ("OpenRouter", "openrouter.ai/api/v1"),
    ],
)
def test_a_provider_gets_its_own_key_and_nothing_of_openais(wire, provider, address):
    assert complete(url=LISTED[provider], name="m", api_key="own").text == "SELECT 1"
    complete(url=LISTED[provider], name="m")
    request, keyless = wire
    assert str(request.url) == f"https://{address}/chat/completions"
    assert request.headers["authorization"] == "Bearer own"
    assert json.loads(request.content).keys() == {"model", "messages", "max_tokens"}
    assert not re.search("ambient|openai-|stainless", str([*keyless.headers.items()]), re.I)


def test_only_openai_gets_its_variable(wire):
    for host in ("api.openai.com", "api.openai.com.example", "notapi.openai.com"):
        complete(url=f"https://{host}/v1", name="m")
    assert ["sk-ambient" in r.headers["authorization"] for r in wire] == [True, False, False]
    assert "prompt_cache_key" in json.loads(wire[0].content)


def test_the_schema_is_marked_for_the_cache_where_that_is_needed(wire, model):
    complete(url=LISTED["OpenRouter"], name="anthropic/a-model")
    (part,) = json.loads(wire[0].content)["messages"][0]["content"]
    assert (part["text"], part["cache_control"]) == ("the schema", {"type": "ephemeral"})


def test_geminis_reasoning_counts_as_reply(wire):
    wire.reply = completion("SELECT 1", total_tokens=511)
    assert complete(url=LISTED["Gemini"], name="m").reply_tokens == 500


@pytest.mark.parametrize(
    ("status", "body", "setting"),
    [
        (401, {"error": {"type": "authentication_error", "message": "bad x-api-key"}}, "api_key"),
        (400, [{"error": {"code": 400, "message": "API key not valid."}}], "api_key"),
        (403, {"message": "Authentication failed"}, "api_key"),
        (404, {"error": {"type": "not_found_error", "message": "model: m"}}, "name"),
        (400, {"error": {"code": 400, "message": "m is not a valid model ID"}}, "name"),
    ],
)
def test_a_wrong_key_or_name_names_the_setting(wire, status, body, setting):
    wire.reply = Http(status, body)
    with pytest.raises(Nl2sqlError) as caught:
        complete(url="https://models.example/v1", name="m")
    assert f"[model] {setting}" in caught.value.hint


def test_the_manuals_example_is_valid():
    for block in re.findall(r"```toml\n(.*?)```", MANUAL, re.S):
        for section in tomllib.loads(block).values():
            assert EndpointModel(ModelOptions(**section))


def test_a_socks_proxy_is_used_and_an_unknown_kind_is_named(monkeypatch):
    greetings = []

    def refuse_all():
        for _ in range(3):
            with socks.accept()[0] as client:
                greetings.append(client.recv(1))
                client.sendall(b"\5\xff")

    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as socks:
        threading.Thread(target=refuse_all, daemon=True).start()
        for scheme, words in [("socks5", "cannot reach the model"), ("socks4", "ALL_PROXY")]:
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{socks.getsockname()[1]}")
            with pytest.raises(Nl2sqlError, match=words):
                complete(url="https://models.example/v1", name="m")
    assert greetings == [b"\5"] * 3


def test_embeddings_are_handled_as_chat_is(model, nl2sql, monkeypatch):
    def embed(sent):
        if len(sent["input"]) > 2:
            return Http(413, "too large")
        return Http(200, {"data": [{"embedding": [float(text), 1.0]} for text in sent["input"]]})

    model.script(embed)
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    url = f"{model.url}/deployments/d/embeddings?api-version=1"
    embedder = EndpointEmbedder(EmbeddingOptions(url, "e", "key"))
    assert [vector[0] for vector in asyncio.run(embedder.embed("12345"))] == [1, 2, 3, 4, 5]
    assert model.requests[-1]["path"] == "/v1/deployments/d/embeddings?api-version=1"
    assert model.requests[-1]["headers"]["api-key"] == "key"
    model.script(lambda sent: Http(401, {}) if "input" in sent else "OK")
    said = nl2sql("doctor", embedding_url=model.url).stdout
    assert "embedding: FAILED" in said and "[embedding] api_key" in said
