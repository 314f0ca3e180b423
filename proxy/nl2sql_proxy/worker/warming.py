"""Has the embedded model read the schema before anyone asks, and again when that changes."""

import logging

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.engine import Engine
from nl2sql_engine.model.embedded.model import EmbeddedModel
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.logs import describe

log = logging.getLogger(__name__)


async def keep_warm(
    model: EmbeddedModel, engine: Engine, database: Database, settings: Settings
) -> None:
    refreshed = engine.indexer_for(database.name).refreshed
    while await refreshed.wait():
        refreshed.clear()
        try:
            async with database.caller(settings) as caller:
                model.warm(await engine.likely_opening(caller))
        except Nl2sqlError as error:
            log.warning("the model cannot read the schema in advance: %s", describe(error))
