"""`nl2sql train` trains a rewriter or a planner, and adopts it if it does better."""

import asyncio
import json
import logging
from argparse import Namespace
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import digest
from nl2sql_engine.options import StrategyName
from nl2sql_lab.evaluation.context import EvalContext
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.evaluation.scorer import ScoredAnswer
from nl2sql_lab.evaluation.summary import Summary
from nl2sql_lab.training import report
from nl2sql_lab.training.base_model import fetch_base, require_libraries
from nl2sql_lab.training.planner import PathOptimisation
from nl2sql_lab.training.promotion import contest
from nl2sql_lab.training.rewriter import train_rewriter
from nl2sql_lab.training.run_folder import RunFolder
from nl2sql_lab.training.sampling import split
from nl2sql_lab.training.training_prompts import PromptMaker
from nl2sql_lab.training.training_run import Trained, TrainingRun
from nl2sql_proxy.cli.eval_run import EvalRun
from nl2sql_proxy.cli.output import print_rows
from nl2sql_proxy.cli.question_sets import databases_of, questions_named
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.config.trained_models import adopt, is_overridden, using
from nl2sql_proxy.databases.base import Database, check_reachable
from nl2sql_proxy.logs import printable

log = logging.getLogger(__name__)

T = TypeVar("T")

# The flags that shape a run, and must stay the same for it to resume.
_OF_DATA = ("sample", "held_out", "seed", "include_protected", "plans", "past_paths")
_OF_TRAINING = ("base_model", "epochs", "rounds")


def run(arguments: Namespace, settings: Settings) -> None:
    trains = not getattr(arguments, "past_paths", False)
    if trains:
        require_libraries()
    elif arguments.plans < 2:
        raise BadInput("--past-paths compares plans", hint="Give --plans 2 or more.")
    # Past paths quote their questions to other callers.
    questions = questions_named(arguments, settings, only_public=not trains)
    databases = databases_of(questions, arguments.databases)
    sizes = arguments.sample, arguments.held_out, arguments.seed
    training, held_out = split(questions, databases[questions[0].id].dialect_name, *sizes)
    settings = _with_strategy(settings, arguments.role)
    for database in {databases[question.id] for question in training + held_out}:
        asyncio.run(check_reachable(database, settings))
    folder = RunFolder(arguments.out.absolute())
    base = fetch_base(arguments.base_model) if trains else Path()
    orders = _orders(arguments, _OF_DATA + _OF_TRAINING if trains else _OF_DATA, settings)
    with folder.claimed(orders | {"the questions' digest": digest((training, held_out))}):
        each_under = partial(_each, databases, arguments.fresh)
        prompt_maker = PromptMaker(arguments.seed, arguments.include_protected)
        training_run = TrainingRun(
            folder,
            partial(each_under, settings),
            prompt_maker,
            training,
            held_out,
            base,
            arguments.epochs,
            arguments.seed,
        )
        try:
            trained = _train(training_run, arguments)
            result = folder.once(
                "report", partial(_promote, trained, training_run, settings, each_under)
            )
        except KeyboardInterrupt:
            log.warning("stopped; run the same command again to go on from here")
            raise
        if result["adopted"] and not Path(result["adopted"]).exists():
            result["adopted"] = None
        if folder.is_leader:
            _tell(result | {"role": arguments.role}, arguments.format, folder, settings)


def _orders(arguments: Namespace, flags: Sequence[str], settings: Settings) -> dict[str, object]:
    given = {f"--{n.replace('_', '-')}": getattr(arguments, n) for n in flags if n in arguments}
    models = {"[model] name": settings.model.name, "[teacher] name": settings.teacher.name}
    return {"the command": f"train {arguments.role}", **given, **models}


def _with_strategy(settings: Settings, role: str) -> Settings:
    strategy: StrategyName = "rewrite" if role == "rewriter" else "tree"
    return replace(settings, answer=replace(settings.answer, strategy=strategy))


def _each(
    databases: Mapping[str, Database],
    fresh: bool,
    settings: Settings,
    questions: Sequence[Question],
    job: Callable[[EvalContext, Question], Awaitable[T]],
    activity: str,
) -> list[T]:
    return asyncio.run(EvalRun(settings, databases, fresh=fresh).each(questions, job, activity))


def _train(training_run: TrainingRun, arguments: Namespace) -> Trained:
    if arguments.role == "rewriter":
        return train_rewriter(training_run)
    optimisation = PathOptimisation(training_run, arguments.plans)
    if arguments.past_paths:
        return optimisation.without_training()
    return optimisation.by_training(arguments.rounds)


def _promote(
    trained: Trained,
    training_run: TrainingRun,
    settings: Settings,
    each_under: Callable[..., list[ScoredAnswer]],
) -> Summary:
    product, outcome = trained.product, None
    if product.is_file():
        sides = {"current": settings, "trained": using(product, settings)}
        current, new = (
            each_under(own, training_run.held_out, EvalContext.score, f"evaluating the {side} one")
            for side, own in sides.items()
        )
        outcome = contest(current, new, trained.costs)
    return {
        "file": str(product),
        "data": trained.data,
        "measures": trained.measures,
        "curves": trained.curves,
        "contest": outcome,
        "adopted": str(adopt(product)) if outcome and outcome["wins"] else None,
    }


def _tell(result: Summary, format: str, folder: RunFolder, settings: Settings) -> None:
    log.info("the report is %s", folder.write("report.html", report.as_html(result)))
    if result["adopted"] and is_overridden(Path(result["adopted"]), settings):
        log.warning("remove [%s] from the settings, which comes before it", result["role"])
    if format == "json":
        print(json.dumps(result))
        return
    for header, rows in report.tables(result):
        print_rows(header, rows)
        print()
    print(printable(report.verdict(result)))
