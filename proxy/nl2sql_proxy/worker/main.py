"""The entry point of the worker's process, which ends when the relay closes the link."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
from collections.abc import Awaitable, Coroutine
from typing import Any

import uvloop

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.system.background import give_way
from nl2sql_engine.audit.record import USERS_TEXT, AuditRecord
from nl2sql_engine.caller import RunOutcome
from nl2sql_engine.model.embedded.model import EmbeddedModel
from nl2sql_engine.trace import Trace
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.databases.policy_check import check_policies
from nl2sql_proxy.link.channel import Channel
from nl2sql_proxy.link.messages import (
    CancelElsewhere,
    CancelHere,
    HttpEnded,
    Load,
    Message,
    Retire,
    Traffic,
)
from nl2sql_proxy.logs import describe, for_user, start_logging
from nl2sql_proxy.worker.replicas import Replicas
from nl2sql_proxy.worker.service import Service
from nl2sql_proxy.worker.traffic import TrafficLearner
from nl2sql_proxy.worker.warming import keep_warm

log = logging.getLogger(__package__)


async def _warm_up(part: str, starting: Awaitable[object]) -> None:
    try:
        await starting
    except Exception as error:
        log.warning("the %s is not ready: %s", part, describe(for_user(error, "the start")))


async def _warn_of_policies(database: Database, settings: Settings) -> None:
    if settings.policy:
        for finding in await check_policies(database, settings):
            log.warning("[[policy]]: %s", finding.text)


def _log_question(record: AuditRecord, trace: Trace) -> None:
    if not trace.is_continued or record.sqlstate:
        fields = {key: value for key, value in vars(record).items() if key not in USERS_TEXT}
        log.info("question", extra={"fields": fields})


def _log_run(id: str, run: RunOutcome) -> None:
    fields = {"id": id, "outcome": "failed" if run.sqlstate else "ran", "sqlstate": run.sqlstate}
    log.info("run", extra={"fields": fields | {"rows": run.rows, "run_seconds": run.seconds}})


async def _or_stop(work: Coroutine[Any, Any, object], channel: Channel) -> None:
    """Runs a background part. If it fails the worker ends, and the relay starts a new one."""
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
    async with assemble(database, settings) as engine:
        background = [
            _warm_up("index", engine.indexer_for(database.name).current()),
            _warm_up("model", engine.model.prepare()),
            _warm_up("check of the policies", _warn_of_policies(database, settings)),
        ]
        if isinstance(engine.model, EmbeddedModel):
            background.append(keep_warm(engine.model, engine, database, settings))
        if engine.fallback:
            background.append(_warm_up("fallback", engine.fallback.model.prepare()))
        if settings.log.format == "json":
            engine.audit.on_question.append(_log_question)
            engine.audit.on_run.append(_log_run)
        replicas, web = None, None
        if settings.store.url:
            replicas = Replicas(engine.store, engine.dialect.source)
            background.append(replicas.run(lambda key: channel.send(CancelHere(key))))
        traffic = TrafficLearner(engine, database, settings)
        background.append(traffic.run())
        if settings.drift.enabled:
            from nl2sql_proxy.drift.monitor import Monitor

            background.append(Monitor(engine, settings).run())
        if http:
            from nl2sql_proxy.api.web.server import WebServer  # It takes a second to load.

            web = WebServer(database, settings, engine)
            background.append(web.run(http, lambda: channel.send(HttpEnded())))

        def on_other(message: Message) -> None:
            match message:
                case CancelElsewhere(key) if replicas:
                    replicas.cancel(key)
                case Traffic():
                    traffic.offer(message)
                case Retire() if web:
                    web.retire()
                case Load(connections, cpu_seconds) if web:
                    web.metrics.set_load(connections, cpu_seconds)

        tasks = [asyncio.create_task(_or_stop(work, channel)) for work in background]
        await Service(engine, channel).serve(on_other)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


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
