"""Puts questions to the engine, or takes given predictions, and has the answers scored."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from nl2sql_catalog.background import progress_bar
from nl2sql_catalog.errors import BadInput, CannotConnect, Nl2sqlError, Unanswerable, Unavailable
from nl2sql_catalog.folders import home_folder
from nl2sql_catalog.joins import with_joins
from nl2sql_catalog.schema import Table
from nl2sql_engine.engine import Engine
from nl2sql_engine.model.base import Model
from nl2sql_engine.model.endpoint import UNNAMED
from nl2sql_engine.model.weights import find_weights
from nl2sql_engine.options import ModelOptions
from nl2sql_engine.trace import Trace
from nl2sql_lab.evaluation import Attempt, Examiner, Item
from nl2sql_lab.questions import Prediction, Question
from nl2sql_lab.recording import RecordedModel
from nl2sql_lab.scoring import Result
from nl2sql_proxy.assembly import assemble, download_model, make_model, share
from nl2sql_proxy.database import Database, DirectCaller, check_reachable
from nl2sql_proxy.settings import Settings


class Examination:
    def __init__(
        self,
        settings: Settings,
        predictions: Mapping[str, Prediction] | None,
        *,
        judged: bool,
        fresh: bool,
    ) -> None:
        self.subject = ""
        self._settings = settings
        self._predictions = predictions
        self._judged = judged
        self._fresh = fresh
        self._models: list[RecordedModel] = []

    @property
    def _seconds_saved(self) -> float:
        return sum(model.seconds_saved for model in self._models)

    async def run(self, work: Mapping[Database, Sequence[Question]]) -> list[Item]:
        settings, items = self._settings, []
        for database in work:
            await check_reachable(database, settings)
        if self._judged or not self._predictions:
            await download_model(settings.model)
        async with share(settings) as shared, AsyncExitStack() as stack:
            model = await self._recorded(shared.model, settings.model)
            rewriter = shared.rewriter and await self._recorded(shared.rewriter, settings.rewriter)
            shared = replace(shared, model=model, rewriter=rewriter)
            judge = model if self._judged else None
            if judge and settings.judge.is_set:
                await download_model(settings.judge)
                own = make_model(settings.judge, home_folder() / "judge.log")
                stack.push_async_callback(own.close)
                judge = await self._recorded(own, settings.judge)
            with progress_bar("evaluating", sum(map(len, work.values())), " questions") as advance:
                for database, questions in work.items():
                    async with (
                        database.caller(settings) as caller,
                        assemble(database, settings, shared=shared) as parts,
                    ):
                        fetch = partial(self._fetch, database, parts.engine, caller)
                        schema = await self._schema(database, parts.engine)
                        examiner = Examiner(database.make, schema, fetch, judge)
                        for question in questions:
                            answer = partial(self._answer, question, parts.engine, caller)
                            items.append(await examiner.examine(question, answer))
                            advance(1)
        return items

    async def _recorded(self, model: Model, options: ModelOptions) -> RecordedModel:
        if options.url and (self._judged or not self._predictions):
            await model.prepare()  # It finds the name of a server's only model.
        weights = None if options.url else find_weights(options.name)
        name = weights.stem if weights else str(model)
        self.subject = self.subject or f"the strategy {self._settings.answer.strategy} on {name}"
        identity = f"{options.url} {weights and weights.stat().st_size} {name} {options.max_tokens}"
        replays = not (self._fresh or name.startswith(UNNAMED))
        self._models.append(
            RecordedModel(model, identity, home_folder() / "replies", replays=replays)
        )
        return self._models[-1]

    async def _schema(self, database: Database, engine: Engine) -> dict[str, Table]:
        """Scoring predictions needs neither the store nor an embedder."""
        if self._predictions is None:
            tables = (await engine.indexer_for(database.name).current()).tables
        else:
            async with database.source(self._settings).open(database.name) as reader:
                tables = with_joins(
                    {t.name: await reader.sample(t, 0) for t in await reader.tables()}
                )
        return {name.name.lower(): table for name, table in tables.items()}

    async def _fetch(
        self, database: Database, engine: Engine, caller: DirectCaller, sql: str, most: int
    ) -> Result:
        """On a server, read-only does not stop all harm, so even the gold passes the guard."""
        if database.make != "sqlite" or self._settings.has_policy(caller.login):
            sql = (await engine.dialect.screen(sql, caller)).sql
        return await caller.fetch(sql, most)

    async def _answer(self, question: Question, engine: Engine, caller: DirectCaller) -> Attempt:
        if self._predictions is not None:
            return _as_attempt(self._predictions.get(question.id))
        trace, saved_before = Trace(caller), self._seconds_saved
        try:
            draft = await engine.try_out(question.text, question.context, caller, trace)
            attempt = Attempt(draft.checked.sql, confidence=draft.confidence)
        except (Unavailable, CannotConnect):
            raise  # A dead model is no verdict on the question. The run resumes from here.
        except Nl2sqlError as error:
            attempt = Attempt(error=error, refused_sql=trace.last_sql)
        return replace(
            attempt,
            shown=[table.name for table in trace.shown],
            core=trace.core,
            prompt_tokens=trace.prompt_tokens,
            reply_tokens=trace.reply_tokens,
            seconds=trace.elapsed + self._seconds_saved - saved_before,
        )


def _as_attempt(given: Prediction | None) -> Attempt:
    if given is None:
        return Attempt(error=BadInput("there is no prediction"))
    declined = None if given.sql else Unanswerable("the prediction is empty")
    return Attempt(given.sql, declined, response=given.response)
