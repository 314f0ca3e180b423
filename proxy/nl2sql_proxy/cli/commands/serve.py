"""`nl2sql serve` runs the proxy until it is stopped, and reloads its settings on SIGHUP."""

import asyncio
import logging
import signal
from argparse import Namespace
from dataclasses import replace

import uvloop

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.options import ONLY_FOR_TRYING
from nl2sql_proxy.config.settings import DEFAULT_FILE, Settings, load_settings
from nl2sql_proxy.databases.base import Database, check_reachable, database_at
from nl2sql_proxy.logs import describe, start_logging
from nl2sql_proxy.serving import Serving, parse_address, serving

log = logging.getLogger(__name__)

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    settings = _with_flags(settings, arguments)
    for address in filter(None, [settings.proxy.listen, settings.http.listen]):
        parse_address(address)
    home_folder()
    if DEFAULT_FILE.exists():  # If it vanishes, a reload must fail and not drop its policies.
        arguments.config = arguments.config or DEFAULT_FILE
    uvloop.run(_serve(database, settings, arguments))


def _with_flags(settings: Settings, arguments: Namespace) -> Settings:
    listen = arguments.listen or settings.proxy.listen
    read_only = arguments.read_only or settings.proxy.read_only
    return replace(
        settings,
        proxy=replace(settings.proxy, listen=listen, read_only=read_only),
        http=replace(settings.http, listen=arguments.http or settings.http.listen),
    )


async def _serve(database: Database, settings: Settings, arguments: Namespace) -> None:
    # A wrong URL should fail now, not at the first question.
    await check_reachable(database, settings)
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    async with serving(database, settings, settings.proxy.listen) as running:
        if running.console:
            log.info("the console is at %s", running.console)
            if not settings.has_https and parse_address(settings.http.listen)[0] not in _LOOPBACK:
                log.warning("passwords reach the console without TLS, unless a proxy adds that")
        log.info("listening on %s:%d, in front of %s", running.host, running.port, database.address)
        if not settings.model.url:
            log.warning("%s", ONLY_FOR_TRYING)
        if not settings.tls.certificate and running.host not in _LOOPBACK:
            how = "with a self-signed certificate" if running.proxy.tls else "without TLS"
            log.warning("other machines connect %s; set [tls] certificate and key", how)
        while (received := await signals.get()) == signal.SIGHUP:
            await _reload(running, arguments)
        if received == signal.SIGTERM:
            log.info("draining; another signal stops at once")
            endings = [asyncio.create_task(running.drain()), asyncio.create_task(signals.get())]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)


async def _reload(running: Serving, arguments: Namespace) -> None:
    try:
        settings = _with_flags(load_settings(arguments.config), arguments)
        await running.reload(settings)
        start_logging(settings.log.format)
        log.info("reloaded the settings")
    except Nl2sqlError as error:
        log.error("keeping the old settings: %s", describe(error))
