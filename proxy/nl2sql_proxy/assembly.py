"""Puts the engine together from the settings."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from nl2sql_catalog.background import in_thread
from nl2sql_catalog.embedding import Embedder, make_embedder
from nl2sql_catalog.folders import home_folder
from nl2sql_catalog.indexer import Indexer
from nl2sql_catalog.store.index import StoredIndex
from nl2sql_catalog.store.store import Store
from nl2sql_engine.audit import Audit
from nl2sql_engine.engine import Engine
from nl2sql_engine.knowledge.annotated import AnnotatedSource
from nl2sql_engine.knowledge.library import Library
from nl2sql_engine.memory.pins import Pins
from nl2sql_engine.model.base import Model
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.model.embedded import EmbeddedModel
from nl2sql_engine.model.endpoint import EndpointModel
from nl2sql_engine.model.section import ModelOfSection, errors_of
from nl2sql_engine.model.weights import fetch_weights
from nl2sql_engine.options import ModelOptions
from nl2sql_engine.strategies.aides import Aides
from nl2sql_engine.strategies.precedents import Precedent, read_precedents
from nl2sql_proxy.adopted import with_adopted
from nl2sql_proxy.database import Database
from nl2sql_proxy.settings import Settings


@dataclass(frozen=True)
class Shared:
    """What is the same whichever database is asked."""

    store: Store
    embedder: Embedder | None
    model: Model
    rewriter: Model | None
    planner: Model | None
    precedents: Sequence[Precedent]


@dataclass(frozen=True)
class Parts:
    engine: Engine
    store: Store


async def download_model(options: ModelOptions) -> None:
    """So that a command's first run does not spend its question's time on the download."""
    if not options.url:
        await in_thread(lambda: fetch_weights(options.name))


def make_model(options: ModelOptions, section: str) -> Model:
    log_file = home_folder() / f"{section}.log"
    with errors_of(section):
        model = EndpointModel(options) if options.url else EmbeddedModel(options, log_file)
    return ModelOfSection(model, section)


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    store = Store(settings.store, home_folder())
    try:
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def share(settings: Settings) -> AsyncIterator[Shared]:
    """Each part starts on first use, so one that is down does not stop the others."""
    settings = with_adopted(settings)
    paths = settings.planner.paths
    shared = Shared(
        Store(settings.store, home_folder()),
        make_embedder(settings.embedding),
        make_model(settings.model, "model"),
        make_model(settings.rewriter, "rewriter") if settings.rewriter.is_set else None,
        make_model(settings.planner, "planner") if settings.planner.is_set else None,
        read_precedents(Path(paths).expanduser()) if paths else (),
    )
    try:
        yield shared
    finally:
        for running in filter(None, [shared.model, shared.rewriter, shared.planner]):
            await running.close()
        await shared.store.close()


@asynccontextmanager
async def assemble(
    database: Database,
    settings: Settings,
    *,
    shared: Shared | None = None,
    show_progress: bool = False,
) -> AsyncIterator[Parts]:
    dialect = database.dialect(settings)
    indexers: dict[str, Indexer] = {}
    async with nullcontext(shared) if shared else share(settings) as common:
        library = Library(common.store, dialect.source)
        source = AnnotatedSource(database.source(settings), library)

        def indexer_for(name: str) -> Indexer:
            if name not in indexers:
                stored = StoredIndex(common.store, dialect.source, name)
                indexers[name] = Indexer(
                    name,
                    source,
                    stored,
                    common.embedder,
                    settings.index,
                    show_progress=show_progress,
                )
            return indexers[name]

        engine = Engine(
            dialect,
            indexer_for,
            common.model,
            _aides(common, settings),
            Pins(common.store),
            library,
            Audit(common.store, dialect.source, settings.audit),
            settings.answer,
            settings.cache,
            settings.limits,
            show_values=settings.index.values,
        )
        try:
            yield Parts(engine, common.store)
        finally:
            for indexer in indexers.values():
                indexer.close()
            await engine.audit.close()


def _aides(shared: Shared, settings: Settings) -> Aides:
    rewriter, planner = (
        ModelCalls(model, settings.limits.model_queue) if model else None
        for model in (shared.rewriter, shared.planner)
    )
    return Aides(rewriter, planner, shared.precedents, auto_rewrites=settings.rewriter.is_set)
