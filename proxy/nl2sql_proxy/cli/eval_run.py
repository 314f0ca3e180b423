"""Puts questions to the engine, or takes given predictions, and has the answers scored."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TypeVar

from nl2sql_catalog.errors import BadInput, Unanswerable
from nl2sql_catalog.index.joins import with_joins
from nl2sql_catalog.schema import Table
from nl2sql_catalog.system.background import progress_bar
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.engine import Engine
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.model.base import Model
from nl2sql_engine.model.embedded.weights import find_weights
from nl2sql_engine.model.endpoint import UNNAMED
from nl2sql_engine.options import ModelOptions
from nl2sql_lab.evaluation.context import EvalContext
from nl2sql_lab.evaluation.questions import Prediction, Question
from nl2sql_lab.evaluation.recording import RecordedModel
from nl2sql_lab.evaluation.scorer import Attempt, ScoredAnswer, Scorer
from nl2sql_lab.result_match import Result
from nl2sql_proxy.assembly import Shared, assemble, download_model, make_model, share
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.config.trained_models import with_adopted
from nl2sql_proxy.databases.base import Database, DirectCaller, check_reachable

T = TypeVar("T")


class EvalRun:
    """One run of `eval` or `train` over a set of questions and their databases."""

    def __init__(
        self,
        settings: Settings,
        databases: Mapping[str, Database],
        predictions: Mapping[str, Prediction] | None = None,
        *,
        judged: bool = False,
        fresh: bool = False,
        candidate: Knowledge | None = None,
    ) -> None:
        """`databases` is by the id of the question."""
        self.subject = ""
        self._settings = settings
        self._databases = databases
        self._predictions = predictions
        self._judged = judged
        self._fresh = fresh
        self._candidate = candidate
        self._models: list[RecordedModel] = []

    async def score(self, eval_context: EvalContext, question: Question) -> ScoredAnswer:
        async def predicted() -> Attempt:
            return _as_attempt((self._predictions or {}).get(question.id))

        if self._predictions is None:
            return await eval_context.score(question)
        return await eval_context.scorer.score_answer(question, predicted)

    async def each(
        self,
        questions: Sequence[Question],
        job: Callable[[EvalContext, Question], Awaitable[T]],
        activity: str,
    ) -> list[T]:
        """Does a job on each question, one database at a time, and returns the results in order."""
        settings, work, results = self._settings, defaultdict(list), {}
        for question in questions:
            work[self._databases[question.id]].append(question)
        for database in work:
            await check_reachable(database, settings)
        async with AsyncExitStack() as stack:
            shared, judge, teacher = await self._start(stack)
            advance = stack.enter_context(progress_bar(activity, len(questions), " questions"))
            for database, own in work.items():
                async with (
                    database.caller(settings) as caller,
                    assemble(
                        database, settings, shared=shared, candidate=self._candidate
                    ) as engine,
                ):
                    fetch = partial(self._fetch, database, engine, caller)
                    schema = await self._schema(database, engine)
                    scorer = Scorer(database.dialect_name, schema, fetch, judge)
                    eval_context = EvalContext(engine, caller, scorer, teacher, self._models)
                    for question in own:
                        results[question.id] = await job(eval_context, question)
                        advance(1)
        return [results[question.id] for question in questions]

    async def _start(self, stack: AsyncExitStack) -> tuple[Shared, Model | None, Model | None]:
        """Starts the engine's models, the judge and the teacher, with their replies recorded."""
        settings = with_adopted(self._settings)

        async def recorded(model: Model, section: str) -> Model:
            return await self._recorded(model, getattr(settings, section), section)

        async def own(section: str) -> Model | None:
            if not (options := getattr(settings, section)).is_set:
                return None
            model = make_model(options, section)
            stack.push_async_callback(model.close)
            return await recorded(model, section)

        shared = await stack.enter_async_context(share(settings))
        shared = replace(
            shared,
            model=await recorded(shared.model, "model"),
            fallback=None,  # A score must be of one model.
            rewriter=shared.rewriter and await recorded(shared.rewriter, "rewriter"),
            planner=shared.planner and await recorded(shared.planner, "planner"),
        )
        judge = (await own("judge") or shared.model) if self._judged else None
        return shared, judge, await own("teacher")

    async def _recorded(self, model: Model, options: ModelOptions, section: str) -> RecordedModel:
        if self._judged or not self._predictions:
            # That finds the name of a server's only model.
            await (model.prepare() if options.url else download_model(options, section))
        weights = None if options.url else find_weights(options.name)
        name = weights.stem if weights else str(model)
        self.subject = self.subject or f"the strategy {self._settings.answer.strategy} on {name}"
        # Every model that is trained from one base has the same name and size.
        version = weights and (weights.stat().st_size, weights.stat().st_mtime_ns)
        identity = f"{options.url} {version} {name} {options.max_tokens}"
        replays = not (self._fresh or name.startswith(UNNAMED))
        self._models.append(
            RecordedModel(model, identity, home_folder() / "replies", replays=replays)
        )
        return self._models[-1]

    async def _schema(self, database: Database, engine: Engine) -> dict[str, Table]:
        """Reads the schema. Scoring predictions needs neither the store nor an embedder."""
        if self._predictions is None:
            tables = (await engine.indexer_for(database.name).current()).tables
        else:
            async with database.source(self._settings).open(database.name) as reader:
                sampled = {t.name: await reader.sample(t, 0) for t in await reader.tables()}
            tables = with_joins(sampled, stale=(), polymorphic=())
        return {name.name.lower(): table for name, table in tables.items()}

    async def _fetch(
        self, database: Database, engine: Engine, caller: DirectCaller, sql: str, most: int
    ) -> Result:
        """Runs SQL. Even the gold passes the guard, since read-only does not stop all harm."""
        if database.dialect_name != "sqlite" or self._settings.has_policy(caller):
            sql = (await engine.dialect.guard_statement(sql, caller)).sql
        return await caller.fetch(sql, most)


def _as_attempt(given: Prediction | None) -> Attempt:
    if given is None:
        return Attempt(error=BadInput("there is no prediction"))
    declined = None if given.sql else Unanswerable("the prediction is empty")
    return Attempt(given.sql, declined, response=given.response)
