"""What a model's tokens cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from nl2sql_engine.model.base import Billed, Model, Reply, Report, Request
from nl2sql_engine.options import AuditOptions, ModelOptions


@dataclass(frozen=True)
class Prices:
    """The prices of a million tokens of each kind. None stands for a price that is not set."""

    prompt: float | None = None
    cached: float | None = None
    reply: float | None = None

    @classmethod
    def of(cls, model: ModelOptions, defaults: AuditOptions) -> Self:
        prompt = defaults.prompt_price if model.prompt_price is None else model.prompt_price
        reply = defaults.reply_price if model.reply_price is None else model.reply_price
        return cls(prompt, prompt if model.cached_price is None else model.cached_price, reply)

    def priced(self, reply: Reply) -> Reply:
        if self == Prices():
            return reply
        cost = (reply.prompt_tokens - reply.cached_tokens) * (self.prompt or 0)
        cost += reply.cached_tokens * (self.cached or 0) + reply.reply_tokens * (self.reply or 0)
        return replace(reply, cost=cost / 1_000_000)


class MeteredModel:
    """A `Model` that tells a listener of each reply that another model has been paid for."""

    def __init__(self, model: Model, listener: Callable[[Reply], None]) -> None:
        self.schema_tokens, self.is_small = model.schema_tokens, model.is_small
        self._model, self._listener = model, listener

    async def prepare(self) -> None:
        await self._model.prepare()

    async def close(self) -> None:
        await self._model.close()

    async def complete(self, request: Request, report: Report) -> Reply:
        try:
            reply = await self._model.complete(request, report)
        except Billed as error:
            self._listener(error.spent)
            raise
        self._listener(reply)
        return reply
