"""`nl2sql mcp`"""

import asyncio
from argparse import Namespace

from nl2sql_catalog.background import detach
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.database import Database, check_reachable, database_at
from nl2sql_proxy.mcp_tools import Tools
from nl2sql_proxy.policy_settings import check_expressions
from nl2sql_proxy.settings import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    check_expressions(settings.policy, database.make)
    asyncio.run(_serve(database, settings))


async def _serve(database: Database, settings: Settings) -> None:
    await check_reachable(database, settings)
    async with assemble(database, settings) as parts:
        loading = detach(parts.engine.model.prepare())
        try:
            await Tools(database, settings, parts.engine).server().run_stdio_async()
        finally:
            loading.cancel()
