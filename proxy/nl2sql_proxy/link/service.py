"""The engine's side of the link: does the work that the relay sends."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nl2sql_engine.caller import Rows
from nl2sql_engine.engine import Engine
from nl2sql_proxy.extension.registry import Registry
from nl2sql_proxy.link.channel import Channel, Message, failure_in
from nl2sql_proxy.link.child import Texts
from nl2sql_proxy.logs import for_user

Handlers = Mapping[str, Callable[[Message], object]]


@dataclass
class RelayedCaller:
    """A caller whose connection lives in the relay."""

    channel: Channel
    id: int
    database: str
    login: str
    vouched_role: str | None
    connection: str
    guard_only: bool
    strategy: str
    replies: asyncio.Queue[Message] = field(default_factory=asyncio.Queue)

    async def run(self, *queries: str) -> Sequence[Rows]:
        results: Sequence[Rows] = await self._call("run", *queries)
        return results

    async def columns(self, sql: str) -> list[str]:
        return list(await self._call("columns", sql))

    async def glance(self, query: str) -> Rows:
        return list(await self._call("glance", query))

    async def _call(self, method: str, *queries: str) -> Any:
        self.channel.send(method, self.id, queries=queries)
        reply = await self.replies.get()
        if reply["kind"] == "failed":
            raise failure_in(reply)
        return reply["results"]

    def report(self, activity: str) -> None:
        self.channel.send("activity", self.id, activity=activity)


class Service:
    def __init__(self, engine: Engine, registry: Registry, channel: Channel) -> None:
        self._registry = registry
        self._engine = engine
        self._channel = channel
        self._open: dict[int, tuple[RelayedCaller, asyncio.Task[None]]] = {}

    async def serve(self, others: Handlers) -> None:
        self._channel.send("ready", 0)
        async for message in self._channel.messages():
            id = message["id"]
            match message["kind"]:
                case "ask" | "teach" | "forget" | "screen" | "verifier" as job:
                    caller = RelayedCaller(self._channel, id, *message["caller"])
                    task = asyncio.create_task(self._work(job, message["texts"], caller))
                    self._open[id] = caller, task
                case "rows" | "failed" if id in self._open:
                    self._open[id][0].replies.put_nowait(message)
                case "cancel" if id in self._open:
                    self._open.pop(id)[1].cancel()
                case "ping":
                    self._channel.send("ready", 0)
                case "ran":
                    for audit_id, sqlstate in message["runs"].items():
                        self._engine.audit.ran(audit_id, sqlstate)
                case "closed":
                    self._engine.connection_closed(message["connection"])
                case kind if kind in others:
                    others[kind](message)
        unfinished = [task for _, task in self._open.values() if task.cancel()]
        await asyncio.gather(*unfinished, return_exceptions=True)

    async def _result(self, job: str, texts: Texts, caller: RelayedCaller) -> dict[str, Any]:
        engine, text = self._engine, texts[0] or ""
        match job:
            case "verifier":
                return {"verifier": await self._registry.verifier(caller.database, text)}
            case "teach":
                return {"outcome": await engine.teacher.teach(texts[0], texts[1], caller)}
            case "forget":
                return {"outcome": await engine.teacher.forget(text, caller)}
        work = engine.answer if job == "ask" else engine.dialect.screen
        return vars(await work(text, caller))

    async def _work(self, job: str, texts: Texts, caller: RelayedCaller) -> None:
        try:
            self._channel.send("done", caller.id, result=await self._result(job, texts, caller))
        except Exception as error:
            self._channel.send_failure(caller.id, for_user(error, "a question"))
        finally:
            self._open.pop(caller.id, None)
