"""`nl2sql index`"""

import asyncio
import logging
from argparse import Namespace

from nl2sql_catalog.background import give_way
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.database import Database, check_reachable, database_at
from nl2sql_proxy.output import printable
from nl2sql_proxy.settings import Settings

log = logging.getLogger(__name__)


def run(arguments: Namespace, settings: Settings) -> None:
    give_way()
    asyncio.run(_index(database_at(arguments.url), settings))


async def _index(database: Database, settings: Settings) -> None:
    await check_reachable(database, settings)
    async with assemble(database, settings, show_progress=True) as parts:
        catalog = await parts.engine.indexer_for(database.name).refresh(resample=True)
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
