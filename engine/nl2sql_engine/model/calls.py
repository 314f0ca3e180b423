"""The model calls in flight: bounded in number, and shared by identical questions of a scope."""

import asyncio
import logging
import time
from dataclasses import dataclass, field, replace

from nl2sql_catalog.errors import EndpointDown, OverLimit
from nl2sql_engine.caller import Scope
from nl2sql_engine.model.base import Billed, Model, Reply, Report, Request
from nl2sql_engine.model.prices import Prices

log = logging.getLogger(__name__)

REST_SECONDS = 30


@dataclass
class _Call:
    reply: asyncio.Task[Reply] = field(init=False)
    listeners: list[Report] = field(default_factory=list)
    activity: str = "waiting for the model"
    billed: bool = False

    def report(self, activity: str) -> None:
        self.activity = activity
        for listener in self.listeners:
            listener(activity)


class ModelCalls:
    """The queue of calls to one model. Identical requests of one scope share a call."""

    def __init__(
        self,
        model: Model,
        most: int,
        *,
        name: str = "",
        prices: Prices | None = None,
        patience: float | None = None,
    ) -> None:
        self.model = model
        self.name = name
        """What pins and audit records call the model."""
        self.prices = prices or Prices()
        self._patience = patience
        """The seconds after which a model that has not replied counts as down."""
        self._failed_at: float | None = None
        self._most = most
        self._calls: dict[str, _Call] = {}

    @property
    def in_flight(self) -> int:
        return len(self._calls)

    @property
    def is_up(self) -> bool:
        """False from a failure of the endpoint until it next replies."""
        return self._failed_at is None

    @property
    def has_just_failed(self) -> bool:
        return self._failed_at is not None and time.monotonic() - self._failed_at < REST_SECONDS

    async def complete(self, scope: Scope, request: Request, report: Report) -> Reply:
        """Returns the model's reply. The call is stopped once nobody waits for it."""
        key = scope.key(repr(request))
        call = self._calls.get(key) or self._start(key, request)
        call.listeners.append(report)
        report(call.activity)
        try:
            reply = await asyncio.shield(call.reply)
        finally:
            call.listeners.remove(report)
            if not call.listeners:
                call.reply.cancel()
                del self._calls[key]
        billed, call.billed = call.billed, True
        if billed:
            reply = replace(reply, prompt_tokens=0, cached_tokens=0, reply_tokens=0)
        return self.prices.priced(reply)

    def _start(self, key: str, request: Request) -> _Call:
        if len(self._calls) >= self._most:
            raise OverLimit(
                f"{self._most} questions are waiting for the model already",
                hint="Ask again shortly, or raise [limits] model_queue.",
            )
        call = self._calls[key] = _Call()
        call.reply = asyncio.create_task(self._watched(request, call.report))
        return call

    async def _watched(self, request: Request, report: Report) -> Reply:
        """Calls the model, and keeps track of its health."""
        try:
            async with asyncio.timeout(self._patience):
                reply = await self.model.complete(request, report)
        except TimeoutError:
            silent = EndpointDown("the model did not reply in time", hint="Check its server.")
            raise self._failed(silent) from None
        except (Billed, EndpointDown) as error:
            if isinstance(error, Billed):
                error.spent = self.prices.priced(error.spent)
            if isinstance(error, EndpointDown):
                self._failed(error)
            raise
        if not self.is_up and self._patience:
            log.info("the model %s replies again", self.name)
        self._failed_at = None
        return reply

    def _failed(self, error: EndpointDown) -> EndpointDown:
        if self.is_up and self._patience:  # Otherwise whoever asked is told.
            log.warning(
                "the fallback takes over from %s: %s. %s", self.name, error.message, error.hint
            )
        self._failed_at = time.monotonic()
        return error
