"""`nl2sql index` builds a database's index anew."""

import asyncio
import logging
from argparse import Namespace

from nl2sql_catalog.system.background import give_way
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, check_reachable, database_at
from nl2sql_proxy.logs import printable

log = logging.getLogger(__name__)


def run(arguments: Namespace, settings: Settings) -> None:
    give_way()
    asyncio.run(_index(database_at(arguments.url), settings))


async def _index(database: Database, settings: Settings) -> None:
    await check_reachable(database, settings)
    async with assemble(database, settings, show_progress=True) as engine:
        catalog = await engine.indexer_for(database.name).refresh(resample=True)
    tables = catalog.tables.values()
    for table in tables:
        if table.unsampled:
            log.warning("%s", printable(f"could not sample {table.name}: {table.unsampled}"))
    columns = [column for table in tables for column in table.columns]
    print(
        f'indexed "{database.name}": {len(tables)} tables and views, {len(columns)} columns '
        f"({sum(column.sampled for column in columns)} with sampled values), "
        f"{sum(len(table.foreign_keys) for table in tables)} foreign keys"
    )
