"""`nl2sql mcp` serves the MCP tools on standard input and output."""

import asyncio
import os
import signal
from argparse import Namespace

from nl2sql_catalog.system.background import detach
from nl2sql_proxy.api.mcp_tools import Tools
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.config.policy_settings import check_expressions
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, check_reachable, database_at


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    check_expressions(settings.policy, database.dialect_name)
    asyncio.run(_serve(database, settings))


async def _serve(database: Database, settings: Settings) -> None:
    await check_reachable(database, settings)
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    async with assemble(database, settings) as engine:
        loading = detach(engine.model.prepare())
        server = Tools(database, settings, engine).server()
        serving, waiting = map(asyncio.create_task, [server.run_stdio_async(), signalled.wait()])
        await asyncio.wait([serving, waiting], return_when=asyncio.FIRST_COMPLETED)
        for task in (loading, serving, waiting):
            task.cancel()
    if signalled.is_set():  # A usual exit would wait for the SDK's thread, which reads stdin.
        os._exit(128 + signal.SIGINT)
    await serving
