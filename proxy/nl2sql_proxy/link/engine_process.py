"""The engine's process. It ends when the relay's end of the channel closes."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Any

import uvloop

from nl2sql_catalog.background import give_way
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import Rows
from nl2sql_engine.engine import Engine
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.database import Database
from nl2sql_proxy.extension.registry import Registry
from nl2sql_proxy.link.channel import Channel, Message, failure_in
from nl2sql_proxy.link.child import Texts
from nl2sql_proxy.logs import describe, start_logging
from nl2sql_proxy.policy_check import check_policies
from nl2sql_proxy.settings import Settings

log = logging.getLogger(__package__)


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

    async def serve(self) -> None:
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
        except Nl2sqlError as error:
            self._channel.send_failure(caller.id, error)
        except Exception as error:
            # Its message is left out of the log, since it may quote a user's data.
            where = "".join(traceback.format_tb(error.__traceback__))
            log.error("a question failed with %s:\n%s", type(error).__name__, where)
            fault = Nl2sqlError("internal error in nl2sql", hint="The proxy's log says where.")
            self._channel.send_failure(caller.id, fault)
        finally:
            self._open.pop(caller.id, None)


async def _warm_up(part: str, starting: Awaitable[object]) -> None:
    try:
        await starting
    except Nl2sqlError as error:
        log.warning("the %s is not ready: %s", part, describe(error))


async def _warn_of_policies(database: Database, settings: Settings) -> None:
    for finding in await check_policies(database, settings) if settings.policy else ():
        log.warning("[[policy]]: %s", finding.text)


async def _run(database: Database, settings: Settings, connected: socket.socket) -> None:
    channel = await Channel.over(connected)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, channel.close)
    async with assemble(database, settings) as parts:
        warming = asyncio.gather(
            _warm_up("index", parts.engine.indexer_for(database.name).current()),
            _warm_up("model", parts.engine.model.prepare()),
            _warm_up("check of the policies", _warn_of_policies(database, settings)),
        )
        await Service(parts.engine, Registry(parts.store, settings.source.name), channel).serve()
        warming.cancel()
        await asyncio.gather(warming, return_exceptions=True)


def main() -> None:
    start_logging()
    give_way()
    database, settings = pickle.load(sys.stdin.buffer)  # Not in the arguments: they hold secrets.
    try:
        uvloop.run(_run(database, settings, socket.socket(fileno=int(sys.argv[1]))))
    except Nl2sqlError as error:
        log.error("%s", describe(error))
    os._exit(0)  # Without waiting for native libraries that are busy in other threads.


if __name__ == "__main__":
    main()
