"""Calls any OpenAI-compatible endpoint. We send few fields, and learn which of them it refuses."""

import asyncio
import email.utils
import math
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from nl2sql_catalog.errors import BadInput, OverLimit, Unavailable
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_engine.model.base import PromptTooLong, Reply, Report, Request
from nl2sql_engine.options import ModelOptions

UNNAMED = "the model"
RETRIES = 2
LONGEST_PAUSE = 120
REPLY_TOKENS = 4096  # Reasoning counts against it.
SMALL_REPLY_TOKENS = 400
SCHEMA_TOKENS = 5000
SMALL_SCHEMA_TOKENS = 1500  # A CPU reads some tens of tokens a second.
SAMPLING_TEMPERATURE = 0.7
LONGEST_REPLY = 1_000_000
MOST_TOKENS_COUNTED = 10_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")
_NEWER_NAME = "max_completion_tokens"
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|request too large"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_REFUSES_SYSTEM_ROLE = re.compile(
    r"system\W+(role|message|prompt|instruction)|role.{0,60}system|roles must alternate"
    r"|developer instruction",
    re.IGNORECASE,
)
_MALFORMED = (
    openai.OpenAIError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
_HINTS = {
    401: "Check [{section}] api_key.",
    403: "Check [{section}] api_key, and that it may use this model.",
    404: "Check [{section}] name, and [{section}] url, which usually ends in /v1.",
    429: "Wait, or check the account's limits and quota.",
}


class EndpointModel:
    """The `Model` behind an OpenAI-compatible endpoint."""

    def __init__(self, options: ModelOptions, section: str = "model") -> None:
        self._section = section
        self.is_small = options.small
        self.schema_tokens = SMALL_SCHEMA_TOKENS if options.small else SCHEMA_TOKENS
        self._client, self._address = _make_client(options, section)
        self._name = options.name
        self._secrets = [
            secret for secret in (options.api_key, *options.headers.values()) if secret
        ]
        self._longest = options.max_tokens or (
            SMALL_REPLY_TOKENS if options.small else REPLY_TOKENS
        )
        self._renamed: dict[str, str] = {}
        """The endpoint's name for each field that it refused, or "" if it has no such field."""
        self._has_system_role = True

    def __str__(self) -> str:
        return f"{self._name or UNNAMED} at {self._address}"

    async def prepare(self) -> None:
        """Finds the model's name if the settings give none and the server has only one."""
        if not self._name:
            with suppress(openai.OpenAIError, AttributeError, TypeError, ValueError):
                (only,) = (await self._client.models.list(timeout=5)).data
                self._name = only.id

    async def close(self) -> None:
        await self._client.close()

    async def complete(self, request: Request, report: Report) -> Reply:
        report("waiting for the model")
        await self.prepare()
        failures = 0
        while True:
            fields, messages = self._fields(request), self._messages(request)
            try:
                completion = await self._client.chat.completions.create(
                    model=self._name or "default",
                    messages=messages,
                    extra_body=fields,
                )
                return _read(completion, request.text, self._section)
            except (openai.APIStatusError, openai.APIConnectionError) as error:
                if isinstance(error, openai.APIStatusError) and self._adapt(error, fields):
                    continue
                if len(messages) > 1 and _REFUSES_SYSTEM_ROLE.search(error.message):
                    self._has_system_role = False
                    continue
                pause = _pause_before_retry(error, failures)
                if pause is None:
                    raise self._failure(error) from None
            except _MALFORMED:
                raise Unavailable(
                    f"what {self._address} sent is not a chat completion", hint=self._hint(404)
                ) from None
            failures += 1
            await asyncio.sleep(pause)

    def _messages(self, request: Request) -> list[Any]:
        if not (request.preamble and self._has_system_role):
            return [{"role": "user", "content": request.text}]
        return [
            {"role": "system", "content": request.preamble},
            {"role": "user", "content": request.prompt},
        ]

    def _fields(self, request: Request) -> dict[str, Any]:
        temperature = SAMPLING_TEMPERATURE if request.sample else 0
        wanted: dict[str, Any] = {"temperature": temperature, "max_tokens": self._longest}
        if self.is_small:
            extras = {"logprobs": True, "seed": request.sample, "grammar": request.grammar}
            wanted |= {field: value for field, value in extras.items() if value}
        return {name: v for field, v in wanted.items() if (name := self._renamed.get(field, field))}

    def _adapt(self, error: openai.APIStatusError, sent: dict[str, Any]) -> bool:
        """Renames or drops, for good, the field that the endpoint complains of."""
        complaint = error.response.text
        named = next((field for field in sent if field in complaint), None)
        refused = error.status_code in (400, 422)
        if refused and named:
            is_renamed = named == "max_tokens" and _NEWER_NAME in complaint
            field = named.replace(_NEWER_NAME, "max_tokens")
            self._renamed[field] = _NEWER_NAME if is_renamed else ""
            return True
        if error.status_code == 413 or _TOO_LONG.search(complaint):
            raise PromptTooLong from None
        return False

    def _failure(self, error: openai.APIStatusError | openai.APIConnectionError) -> Unavailable:
        if isinstance(error, openai.APIConnectionError):
            return Unavailable(
                f"cannot reach the model at {self._address}",
                hint=f"Start the model server, or correct [{self._section}] url.",
            )
        message = _message(error)
        for secret in self._secrets:
            message = message.replace(secret, "***")
        if error.status_code == 401:
            message = "the key was refused"  # Providers quote parts of it.
        return Unavailable(
            f"the model at {self._address} answered {error.status_code}: {message[:300]}",
            hint=self._hint(error.status_code),
        )

    def _hint(self, status: int) -> str:
        hint = _HINTS.get(status, "Try again, or see the model server's log.")
        return hint.format(section=self._section)


def _make_client(options: ModelOptions, section: str) -> tuple[openai.AsyncOpenAI, str]:
    """Returns the client, and its address without anything secret."""
    try:
        url = urlsplit(options.url)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError(url.scheme)
    except ValueError:
        raise BadInput(
            f"[{section}] url is not an http or https URL",
            hint="Example: http://localhost:11434/v1",
        ) from None
    query = dict(parse_qsl(url.query))
    azure = "api-version" in query or url.hostname.endswith(".azure.com")
    client = openai.AsyncOpenAI(
        base_url=url._replace(query="", path=url.path.removesuffix("/chat/completions")).geturl(),
        api_key=options.api_key or "none",
        default_query=query,
        default_headers={**({"api-key": options.api_key} if azure else {}), **options.headers},
        max_retries=0,
        timeout=openai.Timeout(None, connect=5),
        # A web proxy from the environment must not see questions meant for this machine.
        http_client=openai.DefaultAsyncHttpxClient(
            trust_env=url.hostname not in ("localhost", "127.0.0.1", "::1")
        ),
    )
    return client, url.netloc.rpartition("@")[2]


def _read(completion: Any, prompt: str, section: str) -> Reply:
    choice = completion.choices[0]
    if choice.finish_reason == "length":
        raise OverLimit(
            "the model reached its token limit before it finished the SQL",
            hint=f"Ask something simpler, or raise [{section}] max_tokens.",
        )
    if choice.finish_reason == "content_filter":
        raise Unavailable("the provider's content filter withheld the reply", hint="Reword it.")
    content = choice.message.content or ""
    if not isinstance(content, str):
        content = "".join(part.get("text", "") for part in content)
    if _SURROGATE.search(content):
        raise Unavailable("the model's reply is not valid text", hint="Ask again.")
    if len(content) > LONGEST_REPLY:
        raise OverLimit(
            f"the model's reply has more than {LONGEST_REPLY} characters", hint="Ask again."
        )
    read = _count(getattr(completion.usage, "prompt_tokens", 0))
    if _was_cut(read, estimate_tokens(prompt)):
        raise PromptTooLong
    tokens = getattr(choice.logprobs, "content", None) or ()
    logarithms = [min(0.0, float(token.logprob)) for token in tokens if token.token]
    token_probabilities = [round(math.exp(logarithm), 4) for logarithm in logarithms]
    written = _count(getattr(completion.usage, "completion_tokens", 0))
    return Reply(content, read, written, token_probabilities)


def _count(tokens: Any) -> int:
    """Returns a number of tokens, however the endpoint wrote it, or 0 if it makes no sense."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (count := int(float(tokens))) <= MOST_TOKENS_COUNTED:
            return count
    return 0


def _was_cut(read: int, sent: int) -> bool:
    """Ollama silently cuts a prompt to its context, whose size is a power of two."""
    context = 1 << (read - 1).bit_length()
    return read >= 2000 and read > 0.99 * context and sent > 1.2 * read


def _message(error: openai.APIStatusError) -> str:
    body = error.body
    while isinstance(body, list | dict) and body:  # Gemini wraps its error in an array.
        body = body[0] if isinstance(body, list) else body.get("error") or body.get("message")
    message = " ".join(str(body or error.response.reason_phrase).split())
    message = f"{error.code}: {message}" if isinstance(error.code, str) else message
    return "".join(filter(str.isprintable, message))


def _pause_before_retry(error: openai.APIError, failures: int) -> float | None:
    """Returns the seconds to wait, or None if another try cannot help."""
    backoff = 0.25 * 2.0**failures
    if failures >= RETRIES or isinstance(error, openai.APITimeoutError):
        return None
    if not isinstance(error, openai.APIStatusError):
        return backoff
    passing = error.status_code in (408, 409, 429) or error.status_code >= 500
    if not passing or "insufficient_quota" in error.response.text:
        return None
    asked = _retry_after(error.response.headers)
    if asked > LONGEST_PAUSE:
        return None
    return backoff if math.isnan(asked) else max(asked, backoff)


def _retry_after(headers: Any) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
