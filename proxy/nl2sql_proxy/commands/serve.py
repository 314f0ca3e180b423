"""`nl2sql serve`"""

import asyncio
import logging
import signal
from argparse import Namespace

import uvloop

from nl2sql_catalog.folders import home_folder
from nl2sql_catalog.postgres.connect import connect
from nl2sql_catalog.postgres.url import PostgresUrl, parse_url
from nl2sql_proxy.serving import parse_address, serving
from nl2sql_proxy.settings import Settings

log = logging.getLogger(__name__)


def run(arguments: Namespace, settings: Settings) -> None:
    url = parse_url(arguments.url)
    address = arguments.listen or settings.proxy.listen
    parse_address(address)
    home_folder()
    uvloop.run(_serve(url, settings, address))


async def _serve(url: PostgresUrl, settings: Settings, address: str) -> None:
    await (await connect(url)).close()  # A wrong URL should fail now, not at the first question.
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(url, settings, address) as running:
        log.info("listening on %s:%d, in front of %s", running.host, running.port, url.server)
        await stop.wait()
