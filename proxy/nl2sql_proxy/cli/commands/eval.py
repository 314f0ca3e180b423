"""`nl2sql eval` scores the answers to a set of questions."""

import asyncio
import json
import logging
import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_lab.evaluation import report
from nl2sql_lab.evaluation.questions import read_predictions, sample
from nl2sql_lab.evaluation.scorer import ScoredAnswer
from nl2sql_lab.evaluation.summary import Summary, compare, read_verdicts, summarise
from nl2sql_proxy.cli.eval_run import EvalRun
from nl2sql_proxy.cli.output import print_rows
from nl2sql_proxy.cli.question_sets import databases_of, questions_named
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.knowledge.checked_file import checked_file
from nl2sql_proxy.logs import printable

log = logging.getLogger(__name__)


def run(arguments: Namespace, settings: Settings) -> int:
    questions = questions_named(arguments, settings)
    predictions = arguments.predictions and read_predictions(arguments.predictions, questions)
    earlier = arguments.compare and read_verdicts(arguments.compare)
    questions = sample(questions, arguments.sample, arguments.seed)
    if earlier is not None and not any(earlier.get(q.id, [""])[0] == q.text for q in questions):
        raise BadInput(
            f"{arguments.compare} has none of these questions",
            hint="Compare with a run of the same file, sample and seed.",
        )
    databases = databases_of(questions, arguments.databases)
    if arguments.report:
        _check_report(arguments.report)
    candidate = _candidate(arguments, set(databases.values()), settings)
    eval_run = EvalRun(
        settings,
        databases,
        predictions,
        judged=arguments.judge,
        fresh=arguments.fresh,
        candidate=candidate,
    )
    try:
        items = asyncio.run(eval_run.each(questions, eval_run.score, "evaluating"))
    except KeyboardInterrupt:
        if not predictions:
            log.warning("stopped; run it again without --fresh to go on from here")
        raise
    scored = {item.id for item in items if item.correct is not None}
    if predictions and (missing := scored.difference(predictions)):
        log.warning("questions that have no prediction, and count as wrong: %d", len(missing))
    summary = summarise(items, arguments.predictions.name if predictions else eval_run.subject)
    if earlier is not None:
        summary["comparison"] = compare(items, earlier)
    if arguments.report:
        arguments.report.write_text(report.as_html(summary), "utf-8", "replace")
    print(json.dumps(summary)) if arguments.format == "json" else _print(summary)
    if arguments.verified and arguments.format != "json":
        _print_changes(items)
    if not summary["total"]:
        raise Nl2sqlError("no gold query runs", hint="Check --databases, and the SQL's dialect.")
    if 100 * summary["correct"] < arguments.fail_under * summary["total"]:
        log.error("accuracy is under %g%%", arguments.fail_under)
        return 1
    return 0


def _candidate(
    arguments: Namespace, databases: set[Database], settings: Settings
) -> Knowledge | None:
    if not arguments.knowledge:
        return None
    if len(databases) > 1 or arguments.predictions:
        raise BadInput(
            "--knowledge is for the engine's own answers on one database",
            hint="Give the questions of that database, and no --predictions.",
        )
    _, outcome = asyncio.run(checked_file(arguments.knowledge, databases.pop(), settings))
    return Knowledge(outcome.entries)


def _print_changes(items: Sequence[ScoredAnswer]) -> None:
    for item in (item for item in items if item.correct is False):
        given = item.sql or item.error or ""
        lines = [f"changes: {item.question}", f"  verified: {item.gold}", f"  model:    {given}"]
        print(*map(printable, lines), sep="\n")


def _check_report(file: Path) -> None:
    """Refuses to write the report over a file that is no report, such as the questions."""
    if file.is_dir() or not os.access(file.parent, os.W_OK):
        raise BadInput(f"cannot write {file}", hint="Name a file in a writable folder.")
    if file.is_file():
        with file.open("rb") as old:
            if not report.OPENING.startswith(old.read(len(report.OPENING))):
                raise BadInput(
                    f"--report would overwrite {file}, which is no HTML page",
                    hint="Name another file, such as report.html.",
                )


def _print(summary: Summary) -> None:
    print_rows(["questions", "right", "accuracy", "95% interval"], report.accuracy_rows(summary))
    lines = ["", *(f"{name}: {value}" for name, value in report.measures(summary)), ""]
    failures = summary["sqlas"]["failures"].items()
    lines += [f"{failure['count']:4} {name}: {failure['hint']}" for name, failure in failures]
    if "comparison" in summary:
        for change in ("broken", "fixed"):
            changed = [i for i in summary["items"] if i["id"] in summary["comparison"][change]]
            lines += [f"{change}: {item['id']} {item['question']}" for item in changed]
    lines += [
        f"not scored, as its gold fails: {i['id']} ({i['error']})" for i in summary["broken_gold"]
    ]
    print(*map(printable, lines), sep="\n")
