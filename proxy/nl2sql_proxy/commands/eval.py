"""`nl2sql eval`"""

import asyncio
import json
import logging
import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_catalog.schema import digest
from nl2sql_engine.caller import Scope
from nl2sql_engine.memory.pins import Pins
from nl2sql_lab import report
from nl2sql_lab.evaluation import Item
from nl2sql_lab.questions import Question, read_predictions, read_questions, sample
from nl2sql_lab.summary import Summary, compare, read_verdicts, summarise
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.database import Database, database_at
from nl2sql_proxy.examination import Examination
from nl2sql_proxy.output import print_rows, printable
from nl2sql_proxy.settings import Settings

log = logging.getLogger(__name__)

_SUFFIXES = (".sqlite", ".db", ".sqlite3")


def run(arguments: Namespace, settings: Settings) -> int:
    if arguments.verified:
        questions = asyncio.run(_verified(arguments.databases, settings))
    else:
        questions = read_questions(arguments.file)
    predictions = arguments.predictions and read_predictions(arguments.predictions, questions)
    earlier = arguments.compare and read_verdicts(arguments.compare)
    questions = sample(questions, arguments.sample, arguments.seed)
    if earlier is not None and not any(earlier.get(q.id, [""])[0] == q.text for q in questions):
        raise BadInput(
            f"{arguments.compare} has none of these questions",
            hint="Compare with a run of the same file, sample and seed.",
        )
    by_database = _by_database(questions, arguments.databases)
    if arguments.report:
        _check_report(arguments.report)
    examination = Examination(settings, predictions, judged=arguments.judge, fresh=arguments.fresh)
    try:
        found = {item.id: item for item in asyncio.run(examination.run(by_database))}
    except KeyboardInterrupt:
        if not predictions:
            log.warning("stopped; run it again without --fresh to go on from here")
        raise
    items = [found[question.id] for question in questions]
    scored = {item.id for item in items if item.correct is not None}
    if predictions and (missing := scored.difference(predictions)):
        log.warning("questions that have no prediction, and count as wrong: %d", len(missing))
    summary = summarise(items, arguments.predictions.name if predictions else examination.subject)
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


async def _verified(url: str, settings: Settings) -> list[Question]:
    """A question that was taught in several ways, for several scopes, has several golds."""
    if Path(url).is_dir():
        raise BadInput("--verified replays one database", hint="Give --databases its URL or file.")
    database = database_at(url)
    scope = Scope(database.dialect(settings).source, database.name)
    async with open_store(settings) as store:
        pins = await Pins(store).verified_anywhere(scope)
    golds = defaultdict(list)
    for pin in reversed(pins):
        golds[pin.question].append(pin.sql)
    if not golds:
        raise Nl2sqlError(
            f"the store has no verified example for {database.name}",
            hint="Teach some, or use the home, [store] url and [source] name of the proxy.",
        )
    return [
        Question(digest(text)[:8], "", text, tuple(dict.fromkeys(sql)))
        for text, sql in golds.items()
    ]


def _print_changes(items: Sequence[Item]) -> None:
    for item in (item for item in items if item.correct is False):
        given = item.sql or item.error or ""
        lines = [f"changes: {item.question}", f"  verified: {item.gold}", f"  model:    {given}"]
        print(*map(printable, lines), sep="\n")


def _check_report(file: Path) -> None:
    """A slip of the hand must not cost the questions or a database."""
    if file.is_dir() or not os.access(file.parent, os.W_OK):
        raise BadInput(f"cannot write {file}", hint="Name a file in a writable folder.")
    if file.is_file():
        with file.open("rb") as old:
            if not report.OPENING.startswith(old.read(len(report.OPENING))):
                raise BadInput(
                    f"--report would overwrite {file}, which is no HTML page",
                    hint="Name another file, such as report.html.",
                )


def _by_database(questions: Sequence[Question], where: str) -> dict[Database, list[Question]]:
    """Every database is found before any question is asked."""
    grouped = defaultdict(list)
    for question in questions:
        if Path(where).is_dir():
            database = database_at(str(_file_in(Path(where), question)))
        else:
            database = database_at(where)
            database = database.sibling(question.database) if question.database else database
        grouped[database].append(question)
    return grouped


def _file_in(folder: Path, question: Question) -> Path:
    name = question.database
    if not name:
        raise BadInput(
            f"question {printable(question.id)} names no database",
            hint="Add a db field, or give --databases one file or URL.",
        )
    places = [
        place / f"{name}{end}" for place in (folder, folder / name) for end in ("", *_SUFFIXES)
    ]
    if found := next((place for place in places if place.is_file()), None):
        return found
    raise BadInput(
        f"there is no database {printable(name)} in {folder}",
        hint=f"It should be {printable(name)}.sqlite, there or in a folder of its name.",
    )


def _print(summary: Summary) -> None:
    print_rows(["questions", "right", "accuracy", "95% interval"], report.accuracy_rows(summary))
    lines = ["", *(f"{name}: {value}" for name, value in report.measures(summary)), ""]
    failures = summary["sqlas"]["failures"].items()
    lines += [f"{failure['count']:4} {name}: {failure['hint']}" for name, failure in failures]
    for change in ("broken", "fixed") if "comparison" in summary else ():
        changed = [i for i in summary["items"] if i["id"] in summary["comparison"][change]]
        lines += [f"{change}: {item['id']} {item['question']}" for item in changed]
    lines += [
        f"not scored, as its gold fails: {i['id']} ({i['error']})" for i in summary["broken_gold"]
    ]
    print(*map(printable, lines), sep="\n")
