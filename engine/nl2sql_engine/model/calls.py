"""The model calls in flight: bounded in number, and shared by identical questions of a scope."""

import asyncio
from dataclasses import dataclass, field, replace

from nl2sql_catalog.errors import OverLimit
from nl2sql_engine.caller import Scope
from nl2sql_engine.model.base import Model, Reply, Report, Request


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

    def __init__(self, model: Model, most: int) -> None:
        self.model = model
        self._most = most
        self._calls: dict[str, _Call] = {}

    @property
    def in_flight(self) -> int:
        return len(self._calls)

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
        return replace(reply, prompt_tokens=0, reply_tokens=0) if billed else reply

    def _start(self, key: str, request: Request) -> _Call:
        if len(self._calls) >= self._most:
            raise OverLimit(
                f"{self._most} questions are waiting for the model already",
                hint="Ask again shortly, or raise [limits] model_queue.",
            )
        call = self._calls[key] = _Call()
        call.reply = asyncio.create_task(self.model.complete(request, call.report))
        return call
