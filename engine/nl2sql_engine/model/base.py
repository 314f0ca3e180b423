"""What the engine asks of a language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from nl2sql_catalog.errors import EndpointDown, Nl2sqlError, OverLimit, Unavailable

Report = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    """One prompt for the model."""

    prompt: str
    sample: int = 0
    """0 asks for the likeliest reply; each other number for a random one of its own."""
    grammar: str = ""
    """The form of the reply, in llama.cpp's GBNF. Only a small model is held to it."""
    preamble: str = ""
    """A beginning that is the same for many questions, so that it need be read only once."""

    @property
    def text(self) -> str:
        """All that the model reads."""
        return f"{self.preamble}\n\n{self.prompt}" if self.preamble else self.prompt


@dataclass(frozen=True)
class Reply:
    """The model's text, with the tokens that it cost."""

    text: str
    prompt_tokens: int
    reply_tokens: int
    token_probabilities: Sequence[float] = ()
    """From a small model, the probability that it gave to each token that is not just layout."""
    cached_tokens: int = 0
    """Those of the prompt's tokens that the provider had in its cache."""
    cost: float | None = None


class Billed(Nl2sqlError):
    """An error about a reply that is of no use, but has been paid for."""

    spent = Reply("", 0, 0)


class ReplyTooLong(Billed, OverLimit):
    """A reply that was cut at the token limit."""


class ReplyWithheld(Billed, Unavailable):
    """A reply that the model refused to give, or that cannot be read."""


class ReplyUnfinished(Billed, EndpointDown):
    """A reply that the endpoint broke off."""


class PromptTooLong(Billed, OverLimit):
    """A prompt that does not fit the model's context."""

    def __init__(self) -> None:
        super().__init__(
            "the prompt does not fit the model's context",
            hint="Give the model a larger context, or lower [answer] schema_tokens.",
        )


class Model(Protocol):
    """A language model, whether embedded or behind an endpoint."""

    schema_tokens: int
    """How many tokens of schema it reads at a bearable cost."""
    is_small: bool
    """True for a model that follows examples better than rules, and repeats its errors."""

    async def prepare(self) -> None:
        """Downloads and loads whatever the first question would otherwise wait for."""

    async def complete(self, request: Request, report: Report) -> Reply: ...

    async def close(self) -> None: ...
