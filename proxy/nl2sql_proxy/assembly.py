"""Puts the engine together from the settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from nl2sql_catalog.background import in_thread
from nl2sql_catalog.embedding import make_embedder
from nl2sql_catalog.folders import home_folder
from nl2sql_catalog.indexer import Indexer
from nl2sql_catalog.store.index import StoredIndex
from nl2sql_catalog.store.store import Store
from nl2sql_engine.audit import Audit
from nl2sql_engine.engine import Engine
from nl2sql_engine.model.embedded import EmbeddedModel
from nl2sql_engine.model.endpoint import EndpointModel
from nl2sql_engine.model.weights import fetch_weights
from nl2sql_engine.options import ModelOptions
from nl2sql_engine.pins import Pins
from nl2sql_proxy.database import Database
from nl2sql_proxy.settings import Settings


@dataclass(frozen=True)
class Parts:
    engine: Engine
    store: Store
    model_options: ModelOptions

    async def download_model(self) -> None:
        """So that a command's first run does not spend its question's time on the download."""
        if not self.model_options.url:
            await in_thread(lambda: fetch_weights(self.model_options.name))


@asynccontextmanager
async def assemble(
    database: Database, settings: Settings, *, show_progress: bool = False
) -> AsyncIterator[Parts]:
    """Each part starts on first use, so one that is down does not stop the others."""
    home = home_folder()
    store = Store(settings.store, home)
    embedder = make_embedder(settings.embedding)
    source, dialect = database.source(settings), database.dialect(settings)
    indexers: dict[str, Indexer] = {}

    def indexer_for(name: str) -> Indexer:
        if name not in indexers:
            indexers[name] = Indexer(
                name,
                source,
                StoredIndex(store, dialect.source, name),
                embedder,
                settings.index,
                show_progress=show_progress,
            )
        return indexers[name]

    options = settings.model
    engine = Engine(
        dialect,
        indexer_for,
        EndpointModel(options) if options.url else EmbeddedModel(options, home),
        Pins(store),
        Audit(store, dialect.source, settings.audit),
        settings.answer,
        settings.limits,
        show_values=settings.index.values,
    )
    try:
        yield Parts(engine, store, options)
    finally:
        for indexer in indexers.values():
            indexer.close()
        await engine.model.close()
        await engine.audit.close()
        await store.close()
