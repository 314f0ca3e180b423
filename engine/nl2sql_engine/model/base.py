"""What the engine asks of a language model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from nl2sql_catalog.errors import OverLimit

Report = Callable[[str], None]


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int
    reply_tokens: int


class PromptTooLong(OverLimit):
    def __init__(self) -> None:
        super().__init__(
            "the prompt does not fit the model's context",
            hint="Give the model a larger context, or lower [answer] schema_tokens.",
        )


class Model(Protocol):
    schema_tokens: int
    """How much schema it reads at a bearable cost."""

    async def prepare(self) -> None:
        """Download and load whatever the first question would otherwise wait for."""

    async def complete(self, prompt: str, report: Report) -> Reply: ...

    async def close(self) -> None: ...
