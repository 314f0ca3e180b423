"""Calls the chat model at any OpenAI-compatible endpoint."""

import asyncio
import email.utils
import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress

import openai

from nl2sql_catalog.errors import EndpointDown
from nl2sql_catalog.system.endpoint import Endpoint
from nl2sql_engine.model.base import Reply, Report, Request
from nl2sql_engine.model.completion import ErrorInReply, read_completion
from nl2sql_engine.model.request_fields import RequestFields, is_lasting_limit
from nl2sql_engine.options import ModelOptions

UNNAMED = "the model"
RETRIES = 2
LONGEST_PAUSE = 120
SCHEMA_TOKENS = 5000
SMALL_SCHEMA_TOKENS = 2000  # A CPU reads some tens of tokens a second.

_MALFORMED = (
    openai.OpenAIError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


class EndpointModel:
    """The `Model` behind an OpenAI-compatible endpoint."""

    def __init__(self, options: ModelOptions, section: str = "model") -> None:
        self.is_small = options.small
        self.schema_tokens = SMALL_SCHEMA_TOKENS if options.small else SCHEMA_TOKENS
        self._endpoint = Endpoint(options.url, options.api_key, options.headers, section)
        self._fields = RequestFields(options, self._endpoint)
        self._name = options.name

    def __str__(self) -> str:
        return f"{self._name or UNNAMED} at {self._endpoint.address}"

    async def prepare(self) -> None:
        """Finds the model's name if the settings give none and the server has only one."""
        if not self._name:
            with suppress(openai.OpenAIError, AttributeError, TypeError, ValueError):
                (only,) = (await self._endpoint.client.models.list(timeout=5)).data
                self._name = only.id

    async def close(self) -> None:
        await self._endpoint.client.close()

    async def complete(self, request: Request, report: Report) -> Reply:
        report("waiting for the model")
        await self.prepare()
        endpoint, cap, failures = self._endpoint, self._fields.cap, 0
        is_models_limit = False
        while True:
            sent = self._fields.body(request, cap)
            headers: Mapping[str, str] = {}
            try:
                completion = await endpoint.client.chat.completions.create(
                    model=self._name or "default", messages=sent["messages"], extra_body=sent
                )
                if is_models_limit:
                    self._fields.cap = cap
                return read_completion(completion, request.text, endpoint)
            except openai.APIConnectionError as error:
                if failures >= RETRIES or isinstance(error, openai.APITimeoutError):
                    raise endpoint.unreachable(error) from None
                await asyncio.sleep(_backoff(failures))
                failures += 1
                continue
            except openai.APIStatusError as error:
                status, complaint = error.status_code, error.response.text
                body, headers = error.body or error.response.reason_phrase, error.response.headers
            except ErrorInReply as error:
                status, body, complaint = error.status, error.body, json.dumps(error.body)
            except _MALFORMED:
                raise EndpointDown(
                    f"what {endpoint.address} sent is not a chat completion",
                    hint=endpoint.hint(404),
                ) from None
            if adapted := self._fields.adapt(status, complaint, sent, cap):
                is_models_limit = adapted < cap and is_lasting_limit(status, complaint)
                cap = adapted
                continue
            if (pause := _pause_before_retry(status, complaint, headers, failures)) is None:
                raise endpoint.refusal(status, body)
            failures += 1
            await asyncio.sleep(pause)


def _backoff(failures: int) -> float:
    return 0.25 * 2.0**failures


def _pause_before_retry(
    status: int, complaint: str, headers: Mapping[str, str], failures: int
) -> float | None:
    """Returns the seconds to wait, or None if another try cannot help."""
    is_passing = status in (408, 409, 429) or status >= 500
    if failures >= RETRIES or not is_passing or "insufficient_quota" in complaint:
        return None
    asked = _retry_after(headers)
    if asked > LONGEST_PAUSE:
        return None
    return _backoff(failures) if math.isnan(asked) else max(asked, _backoff(failures))


def _retry_after(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
