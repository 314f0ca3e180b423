"""The engine's process. It ends when the relay's end of the channel closes."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import uvloop

from nl2sql_catalog.background import give_way
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.audit import Record
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.database import Database
from nl2sql_proxy.extension.registry import Registry
from nl2sql_proxy.link.channel import Channel, Message
from nl2sql_proxy.link.replicas import Replicas
from nl2sql_proxy.link.service import Service
from nl2sql_proxy.logs import describe, for_user, start_logging
from nl2sql_proxy.policy_check import check_policies
from nl2sql_proxy.settings import Settings

log = logging.getLogger(__package__)


async def _warm_up(part: str, starting: Awaitable[object]) -> None:
    try:
        await starting
    except Exception as error:
        log.warning("the %s is not ready: %s", part, describe(for_user(error, "the start")))


async def _warn_of_policies(database: Database, settings: Settings) -> None:
    for finding in await check_policies(database, settings) if settings.policy else ():
        log.warning("[[policy]]: %s", finding.text)


def _log_question(record: Record) -> None:
    fields = {key: value for key, value in vars(record).items() if key not in ("question", "sql")}
    log.info("question", extra={"fields": fields})


def _log_run(id: str, sqlstate: str | None) -> None:
    fields = {"id": id, "outcome": "failed" if sqlstate else "ran", "sqlstate": sqlstate}
    log.info("run", extra={"fields": fields})


async def _or_stop(work: Coroutine[Any, Any, object], channel: Channel) -> None:
    """If a part fails, the relay starts the whole again."""
    try:
        await work
    except Exception as error:
        log.error("%s", describe(for_user(error, "the engine")))
        channel.close()


async def _run(
    database: Database, settings: Settings, link: socket.socket, http: socket.socket | None = None
) -> None:
    channel = await Channel.over(link)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, channel.close)
    async with assemble(database, settings) as parts:
        engine = parts.engine
        handlers: dict[str, Callable[[Message], object]] = {}
        beside = [
            _warm_up("index", engine.indexer_for(database.name).current()),
            _warm_up("model", engine.model.prepare()),
            _warm_up("check of the policies", _warn_of_policies(database, settings)),
        ]
        if settings.log.format == "json":
            engine.audit.on_question.append(lambda record, _: _log_question(record))
            engine.audit.on_run.append(_log_run)
        if settings.store.url:
            replicas = Replicas(parts.store, engine.dialect.source)
            handlers["cancel_elsewhere"] = lambda message: replicas.cancel(message["key"])
            beside.append(replicas.run(lambda key: channel.send("cancel_here", 0, key=key)))
        if settings.drift.enabled:
            from nl2sql_proxy.drift.monitor import Monitor

            beside.append(Monitor(parts, settings).run())
        if http:
            from nl2sql_proxy.web.server import WebServer  # Its libraries take a second to load.

            web = WebServer(database, settings, parts)
            handlers |= {"retire": lambda _: web.retire(), "load": web.metrics.set_load}
            beside.append(web.run(http, lambda: channel.send("http_ended", 0)))
        tasks = [asyncio.create_task(_or_stop(work, channel)) for work in beside]
        await Service(engine, Registry(parts.store, settings.source.name), channel).serve(handlers)
        await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)


def main() -> None:
    give_way()
    database, settings = pickle.load(sys.stdin.buffer)  # Not in the arguments: they hold secrets.
    start_logging(settings.log.format)
    try:
        uvloop.run(_run(database, settings, *(socket.socket(fileno=int(n)) for n in sys.argv[1:])))
    except Nl2sqlError as error:
        log.error("%s", describe(error))
    os._exit(0)  # Without waiting for native libraries that are busy in other threads.


if __name__ == "__main__":
    main()
