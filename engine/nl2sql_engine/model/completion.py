"""Reads a chat completion, and accepts it only if the model read all and finished its reply."""

import math
import re
from contextlib import suppress
from typing import Any

from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.system.endpoint import Endpoint
from nl2sql_engine.model.base import (
    Billed,
    PromptTooLong,
    Reply,
    ReplyTooLong,
    ReplyUnfinished,
    ReplyWithheld,
)

LONGEST_REPLY = 1_000_000
MOST_TOKENS_COUNTED = 10_000_000
SMALLEST_CONTEXT = 200

_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed")
# Models differ in how they lay SQL out, and their doubts about that say nothing of its meaning.
_LAYOUT = re.compile(r"[\s`;]*|sql").fullmatch
_OUT_OF_TOKENS = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal", "safety", "recitation", "guardrail_intervened")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Tokenizers first split a text into such pieces, and no token spans two of them.
_PIECE = re.compile(r"[^\w\r\n]?_?[^\W\d_]+|\d{1,3}| ?(?:[^\s\w]|_)+[\r\n]*|\s*[\r\n]+")


class ErrorInReply(Exception):
    """An error that came with status 200, as it does once a gateway has begun its response."""

    def __init__(self, body: Any) -> None:
        code = body.get("code") if isinstance(body, dict) else None
        self.status = code if isinstance(code, int) and 400 <= code < 600 else 502
        self.body = body


def read_completion(completion: Any, prompt: str, endpoint: Endpoint) -> Reply:
    if error := getattr(completion, "error", None):
        raise ErrorInReply(error)
    choice = completion.choices[0]
    if error := getattr(choice, "error", None):
        raise ErrorInReply(error)
    content = choice.message.content or ""
    if not isinstance(content, str):
        content = "".join(part.get("text", "") for part in content)
    tokens = getattr(choice.logprobs, "content", None) or ()
    logarithms = [min(0.0, float(token.logprob)) for token in tokens if not _LAYOUT(token.token)]
    probabilities = [round(math.exp(logarithm), 4) for logarithm in logarithms]
    read, cached, written = _usage(completion.usage)
    # It is not known whether a gateway that names these counts has them in prompt_tokens.
    apart = ("cache_read_input_tokens", "cache_creation_input_tokens")
    is_cut = was_cut(read + sum(_count(completion.usage, name) for name in apart), prompt)
    # An endpoint that counts nothing must not escape the limits on tokens.
    read, written = read or estimate_tokens(prompt), written or estimate_tokens(repr(content))
    reply = Reply(content, read, written, probabilities, cached)
    try:
        if is_cut:
            raise PromptTooLong
        _require_usable(choice, reply, endpoint)
    except Billed as unusable:
        unusable.spent = reply
        raise
    return reply


def _require_usable(choice: Any, reply: Reply, endpoint: Endpoint) -> None:
    """Raises for any other reason than a natural end, since SQL that is cut short may still run."""
    reason = str(choice.finish_reason).lower()
    if refusal := getattr(choice.message, "refusal", None):
        said = endpoint.without_secrets(str(refusal))
        raise ReplyWithheld(f"the model refused to answer: {said}", hint="Reword the question.")
    if reason in _OUT_OF_TOKENS:
        raise ReplyTooLong(
            "the model reached its token limit before it finished the SQL",
            hint=f"Ask something simpler, or raise [{endpoint.section}] max_tokens.",
        )
    if reason in _FILTERED:
        raise ReplyWithheld("the provider's content filter withheld the reply", hint="Reword it.")
    if reason not in _FINISHED:
        said = endpoint.without_secrets(reason)
        raise ReplyUnfinished(
            f"the model did not finish its reply (finish_reason {said})",
            hint="Ask again, or see the model server's log.",
        )
    if _SURROGATE.search(reply.text):
        raise ReplyWithheld("the model's reply is not valid text", hint="Ask again.")
    if len(reply.text) > LONGEST_REPLY:
        raise ReplyTooLong(
            f"the model's reply has more than {LONGEST_REPLY} characters", hint="Ask again."
        )


def _usage(usage: Any) -> tuple[int, int, int]:
    """Returns the tokens that were read, those of them that were cached, and those written."""
    prompt = _count(usage, "prompt_tokens")
    cached = max(
        _count(getattr(usage, "prompt_tokens_details", None), "cached_tokens"),
        _count(usage, "prompt_cache_hit_tokens"),
        _count(usage, "cache_read_input_tokens"),
    )
    # Gateways that count as Anthropic does leave what touched the cache out of prompt_tokens.
    of_cache = cached + _count(usage, "cache_creation_input_tokens")
    read = prompt + of_cache if of_cache > prompt else prompt
    # Gemini counts its reasoning only in the total.
    written = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - read)
    return read, cached, written


def _count(usage: Any, name: str) -> int:
    """Returns a number of tokens, however the endpoint wrote it, or 0 if it makes no sense."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (count := int(float(getattr(usage, name, 0)))) <= MOST_TOKENS_COUNTED:
            return count
    return 0


def was_cut(read: int, prompt: str) -> bool:
    """True if the endpoint has read less than the prompt. Only its count of tokens tells so."""
    if read < SMALLEST_CONTEXT:
        return False
    if read < 0.9 * sum(1 for _ in _PIECE.finditer(prompt)):
        return True
    # A slight cut shows in a count that fills a context, whose size is most often a power of two.
    context = 2 ** round(math.log2(read))
    is_full = read >= 1000 and 0.99 * context < read <= context + 4
    return is_full and estimate_tokens(prompt) > 1.2 * read
