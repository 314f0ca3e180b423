"""What the engine asks of a language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from nl2sql_catalog.errors import OverLimit

Report = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    prompt: str
    sample: int = 0
    """0 asks for the likeliest reply; each other number for a random one of its own."""
    grammar: str = ""
    """In llama.cpp's GBNF. Only a small model is held to it."""


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int
    reply_tokens: int
    chances: Sequence[float] = ()
    """From a small model, the probability that it gave to each of its tokens."""


class PromptTooLong(OverLimit):
    def __init__(self) -> None:
        super().__init__(
            "the prompt does not fit the model's context",
            hint="Give the model a larger context, or lower [answer] schema_tokens.",
        )


class Model(Protocol):
    schema_tokens: int
    """How much schema it reads at a bearable cost."""
    is_small: bool
    """It follows examples better than rules, and learns nothing from its errors."""

    async def prepare(self) -> None:
        """Download and load whatever the first question would otherwise wait for."""

    async def complete(self, request: Request, report: Report) -> Reply: ...

    async def close(self) -> None: ...
