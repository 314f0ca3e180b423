"""Puts the engine together from the settings."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nl2sql_catalog.index.embedding import Embedder, make_embedder
from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.store.index import StoredIndex
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.system.background import in_thread
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.audit.log import AuditLog
from nl2sql_engine.caller import Scope
from nl2sql_engine.engine import Engine
from nl2sql_engine.generation.auxiliary import AuxiliaryModels
from nl2sql_engine.generation.plan_examples import PlanExample, read_plan_examples
from nl2sql_engine.knowledge.annotated_source import AnnotatedSource
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.knowledge.store import CandidateKnowledge, KnowledgeStore
from nl2sql_engine.memory.broken_pins import flag_broken
from nl2sql_engine.model.base import Model
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.model.embedded.model import EmbeddedModel
from nl2sql_engine.model.embedded.weights import fetch_weights
from nl2sql_engine.model.endpoint import EndpointModel
from nl2sql_engine.model.prices import Prices
from nl2sql_engine.options import ModelOptions
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.config.trained_models import with_adopted
from nl2sql_proxy.databases.base import Database


@dataclass(frozen=True)
class Shared:
    """The parts of an engine that are the same whichever database is asked."""

    store: Store
    embedder: Embedder | None
    model: Model
    fallback: Model | None
    rewriter: Model | None
    planner: Model | None
    plan_examples: Sequence[PlanExample]


async def download_model(options: ModelOptions, section: str = "model") -> None:
    """Downloads the model, so that a first question does not spend its time on that."""
    if not options.url:
        await in_thread(lambda: fetch_weights(options.name, section))


def make_model(options: ModelOptions, section: str) -> Model:
    """Makes the model that a section of the settings describes. Its errors name that section."""
    if options.url:
        return EndpointModel(options, section)
    return EmbeddedModel(options, home_folder(), section)


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    store = Store(settings.store, home_folder())
    try:
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def share(settings: Settings) -> AsyncIterator[Shared]:
    """Makes the shared parts. Each starts on first use, so one that is down stops no other."""
    settings = with_adopted(settings)
    paths = settings.planner.paths
    shared = Shared(
        Store(settings.store, home_folder()),
        make_embedder(settings.embedding),
        make_model(settings.model, "model"),
        make_model(settings.fallback, "fallback") if settings.fallback.is_set else None,
        make_model(settings.rewriter, "rewriter") if settings.rewriter.is_set else None,
        make_model(settings.planner, "planner") if settings.planner.is_set else None,
        read_plan_examples(Path(paths).expanduser()) if paths else (),
    )
    try:
        yield shared
    finally:
        models = [shared.model, shared.fallback, shared.rewriter, shared.planner]
        for running in filter(None, models):
            await running.close()
        await shared.store.close()


@asynccontextmanager
async def assemble(
    database: Database,
    settings: Settings,
    *,
    shared: Shared | None = None,
    show_progress: bool = False,
    candidate: Knowledge | None = None,
) -> AsyncIterator[Engine]:
    """Makes the engine for a database, and closes it afterwards.

    A `candidate` takes the place of the knowledge in force. It has an index of its own, since an
    index holds descriptions, and running proxies must not see them.
    """
    dialect = database.dialect(settings)
    indexers: dict[str, Indexer] = {}
    async with nullcontext(shared) if shared else share(settings) as common:
        knowledge_store, indexed_as = KnowledgeStore(common.store, dialect.source), dialect.source
        if candidate is not None:
            knowledge_store = CandidateKnowledge(common.store, dialect.source, candidate)
            indexed_as += "/candidate"
        source = AnnotatedSource(database.source(settings), knowledge_store)

        def indexer_for(name: str) -> Indexer:
            if name not in indexers:
                stored = StoredIndex(common.store, indexed_as, name)
                pins_of = Scope(dialect.source, name)
                indexers[name] = Indexer(
                    name,
                    source,
                    stored,
                    common.embedder,
                    settings.index,
                    show_progress=show_progress,
                    on_change=partial(flag_broken, common.store, pins_of, dialect.sqlglot),
                )
            return indexers[name]

        engine = Engine(
            dialect=dialect,
            store=common.store,
            indexers=indexers,
            indexer_for=indexer_for,
            calls=_calls(common.model, "model", settings),
            fallback=_calls(common.fallback, "fallback", settings) if common.fallback else None,
            auxiliary=_auxiliary_models(common, settings),
            knowledge_store=knowledge_store,
            audit=AuditLog(common.store, dialect.source, settings.audit),
            options=settings.answer,
            cache=settings.cache,
            limits=settings.limits,
            show_values=settings.index.values,
        )
        try:
            yield engine
        finally:
            for indexer in indexers.values():
                indexer.close()
            await engine.close()


def _calls(model: Model, section: str, settings: Settings) -> ModelCalls:
    options: ModelOptions = getattr(settings, section)
    # A model that hangs must leave the fallback time to answer.
    has_fallback = section == "model" and settings.fallback.is_set
    return ModelCalls(
        model,
        settings.limits.model_queue,
        name=f"{options.label} (fallback)" if section == "fallback" else options.label,
        prices=Prices.of(options, settings.audit),
        patience=settings.answer.timeout / 2 if has_fallback else None,
    )


def _auxiliary_models(shared: Shared, settings: Settings) -> AuxiliaryModels:
    return AuxiliaryModels(
        _calls(shared.rewriter, "rewriter", settings) if shared.rewriter else None,
        _calls(shared.planner, "planner", settings) if shared.planner else None,
        shared.plan_examples,
        auto_rewrites=settings.rewriter.is_set,
    )
