"""Puts the engine together from the settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from nl2sql_catalog.background import in_thread
from nl2sql_catalog.embedding import make_embedder
from nl2sql_catalog.folders import home_folder
from nl2sql_catalog.indexer import Indexer
from nl2sql_catalog.postgres.source import PostgresSource
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_catalog.store.index import StoredIndex
from nl2sql_catalog.store.store import Store
from nl2sql_engine.audit import Audit
from nl2sql_engine.engine import Engine
from nl2sql_engine.model.embedded import EmbeddedModel
from nl2sql_engine.model.endpoint import EndpointModel
from nl2sql_engine.model.weights import fetch_weights
from nl2sql_engine.options import ModelOptions, possible_names
from nl2sql_engine.pins import Pins
from nl2sql_engine.postgres.dialect import PostgresDialect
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


def source_for(url: PostgresUrl, settings: Settings) -> PostgresSource:
    patterns = (name for policy in settings.policy for name in policy.protected_tables)
    return PostgresSource(url, possible_names(patterns))


@asynccontextmanager
async def assemble(
    url: PostgresUrl, settings: Settings, *, show_progress: bool = False
) -> AsyncIterator[Parts]:
    """Each part starts on first use, so one that is down does not stop the others."""
    home = home_folder()
    store = Store(settings.store, home)
    embedder = make_embedder(settings.embedding)
    source = source_for(url, settings)
    indexers: dict[str, Indexer] = {}

    def indexer_for(database: str) -> Indexer:
        if database not in indexers:
            indexers[database] = Indexer(
                database,
                source,
                StoredIndex(store, settings.source.name, database),
                embedder,
                settings.index,
                show_progress=show_progress,
            )
        return indexers[database]

    options = settings.model
    engine = Engine(
        PostgresDialect(
            settings.source.name,
            settings.tenancy,
            settings.guard,
            settings.limits,
            settings.policy,
            source,
        ),
        indexer_for,
        EndpointModel(options) if options.url else EmbeddedModel(options, home),
        Pins(store),
        Audit(store, settings.source.name, settings.audit),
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
