"""The fields of a chat request. We send few, and learn which of them an endpoint refuses."""

import re
from typing import Any

from nl2sql_catalog.errors import BadInput, Unavailable
from nl2sql_catalog.schema import digest
from nl2sql_catalog.system.endpoint import Endpoint
from nl2sql_engine.model.base import PromptTooLong, Request
from nl2sql_engine.options import ModelOptions

REPLY_TOKENS = 16_384  # Reasoning counts against it.
SMALL_REPLY_TOKENS = 400
USUAL_REPLY_TOKENS, FEWEST_REPLY_TOKENS = 4096, 1024
SAMPLING_TEMPERATURE = 0.7

_CAP, _NEWER_CAP = "max_tokens", "max_completion_tokens"
_OUR_FIELDS = ("model", "messages", "stream", "n")
_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) is too long|request too large"
    r"|exceeds the maximum number of tokens|max_model_len|inputs\W+tokens",
    re.IGNORECASE,
)
_OUT_OF_RANGE = re.compile(r"too large|at most|range|maximum|less than|exceed|afford|<=", re.I)
_REFUSES_SYSTEM_ROLE = re.compile(
    r"system\W+(role|message|prompt|instruction)|role.{0,60}system|roles must alternate"
    r"|developer instruction",
    re.IGNORECASE,
)


def is_lasting_limit(status: int, complaint: str) -> bool:
    """True if a complaint about the cap depends neither on this prompt nor on the account."""
    is_of_prompt = _TOO_LONG.search(complaint) or re.search("(?i)input|prompt", complaint)
    return status in (400, 422) and not is_of_prompt


class RequestFields:
    """The writer of one endpoint's requests, which adapts them to that endpoint's complaints."""

    def __init__(self, options: ModelOptions, endpoint: Endpoint) -> None:
        if taken := next((name for name in _OUR_FIELDS if name in options.extra), None):
            raise BadInput(f"[{endpoint.section}] extra cannot set {taken}", hint="Remove it.")
        self.cap = options.max_tokens or (SMALL_REPLY_TOKENS if options.small else REPLY_TOKENS)
        """The most tokens that a reply may have."""
        self._options = options
        self._endpoint = endpoint
        self._renamed: dict[str, str] = {}
        """The endpoint's name for each field that it refused, or "" if it has no such field."""
        self._has_system_role = True
        # Other models cache a repeated beginning unasked.
        self._marks_cache = endpoint.host == "openrouter.ai" or "claude" in options.name.lower()

    def body(self, request: Request, cap: int) -> dict[str, Any]:
        options = self._options
        wanted: dict[str, Any] = {_CAP: cap}
        # Otherwise the provider's default holds: some reasoning models loop at temperature 0.
        if options.small or options.temperature is not None:
            least = SAMPLING_TEMPERATURE if request.sample else 0
            wanted["temperature"] = max(options.temperature or 0, least)
        if options.reasoning_effort:
            wanted["reasoning_effort"] = options.reasoning_effort
        if options.small:
            extras = {"logprobs": True, "seed": request.sample, "grammar": request.grammar}
            wanted |= {field: value for field, value in extras.items() if value}
        if self._endpoint.is_openai and request.preamble:
            wanted["prompt_cache_key"] = digest(request.preamble)
        if _NEWER_CAP in options.extra:
            del wanted[_CAP]
        fields = {name: v for f, v in wanted.items() if (name := self._renamed.get(f, f))}
        return {"messages": self._messages(request), **fields, **options.extra}

    def _messages(self, request: Request) -> list[Any]:
        # A small model follows examples best when they are in the same message as the question.
        if self._options.small or not (request.preamble and self._has_system_role):
            return [{"role": "user", "content": request.text}]
        marked = {"type": "text", "text": request.preamble, "cache_control": {"type": "ephemeral"}}
        return [
            {"role": "system", "content": [marked] if self._marks_cache else request.preamble},
            {"role": "user", "content": request.prompt},
        ]

    def adapt(self, status: int, complaint: str, sent: dict[str, Any], cap: int) -> int | None:
        """Returns the cap for another try if the complaint can be met, and otherwise None."""
        lower = max(cap // 2, FEWEST_REPLY_TOKENS)
        names_cap = bool(re.search(rf"{_CAP}|{_NEWER_CAP}|\b{cap}\b", complaint))
        if status == 413 or _TOO_LONG.search(complaint):
            # The room for the reply may count against the context, and depends on this prompt.
            if cap > USUAL_REPLY_TOKENS:
                return min(lower, USUAL_REPLY_TOKENS)
            if names_cap and lower < cap:
                return lower
            raise PromptTooLong
        if status in (400, 402, 422) and names_cap and _OUT_OF_RANGE.search(complaint):
            return lower if lower < cap else None
        if self._adapt_fields(status, complaint, sent):
            return cap
        # Providers word a model's limit on replies in many ways, and nearly all allow this much.
        may_be_cap = status in (400, 422) and "token" in complaint.lower()
        return USUAL_REPLY_TOKENS if may_be_cap and cap > USUAL_REPLY_TOKENS else None

    def _adapt_fields(self, status: int, complaint: str, sent: dict[str, Any]) -> bool:
        """Renames or drops, for good, what the endpoint complains of."""
        is_refused = status in (400, 422)
        is_marked = isinstance(sent["messages"][0]["content"], list)
        if is_refused and is_marked and re.search("cache_control|content", complaint):
            self._marks_cache = False
            return True
        if len(sent["messages"]) > 1 and _REFUSES_SYSTEM_ROLE.search(complaint):
            self._has_system_role = False
            return True
        fields = (field for field in sent if field != "messages")
        named = next((f for f in fields if re.search(rf"\b{re.escape(f)}\b", complaint)), None)
        if not (is_refused and named):
            return False
        if setting := self._setting_behind(named):
            raise Unavailable(
                f"the model refuses {named}: {self._endpoint.without_secrets(complaint)}",
                hint=f"Change or remove [{self._endpoint.section}] {setting}.",
            )
        is_renamed = named == _CAP and _NEWER_CAP in complaint
        self._renamed[named.replace(_NEWER_CAP, _CAP)] = _NEWER_CAP if is_renamed else ""
        return True

    def _setting_behind(self, field: str) -> str:
        """Returns the setting by which the user asked for a field, which is then never dropped."""
        options = self._options
        if field in options.extra:
            return "extra"
        is_set = field == "temperature" and options.temperature is not None
        return field if is_set or field == "reasoning_effort" else ""
