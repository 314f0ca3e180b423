"""Reads questions with their gold SQL, and predictions, in our layout, Spider's or BIRD's."""

import json
import logging
import random
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nl2sql_catalog.errors import BadInput
from nl2sql_lab.evaluation.records import Record, read_records, read_text

log = logging.getLogger(__name__)

_GOLD = ("sql", "query", "gold_sql", "gold")
_PREDICTED = ("predicted_sql", "prediction", "sql", "query")
_ID = ("id", "question_id")


@dataclass(frozen=True)
class Question:
    """One question of an evaluation set, with its right SQL."""

    id: str
    database: str
    text: str
    golds: tuple[str, ...]
    """The queries that are right. If there is none, the right answer is to decline."""
    context: str = ""
    hardness: str = ""


@dataclass(frozen=True)
class Prediction:
    """Another system's answer to a question."""

    sql: str
    response: str = ""
    """What the system said in words, if anything."""


def read_questions(file: Path) -> list[Question]:
    """Reads a question set. A question without an id gets its position, from 0 as in BIRD."""
    questions = [_question(r, n) for n, r in enumerate(read_records(file, ["question"]))]
    if not questions:
        raise BadInput(f"{file} has no questions", hint="Each needs a question and its sql.")
    _refuse_repeats([question.id for question in questions], file)
    return questions


def sample(questions: Sequence[Question], size: int | None, seed: int) -> list[Question]:
    """Draws questions, in the file's order. A larger sample of one seed holds the smaller."""
    order = list(range(len(questions)))
    random.Random(seed).shuffle(order)
    return [questions[place] for place in sorted(order[:size])]


def read_predictions(file: Path, questions: Sequence[Question]) -> dict[str, Prediction]:
    """Returns predictions by their question's id. Without ids they must be in order."""
    if file.suffix.lower() in (
        ".sql",
        ".txt",
    ):  # Spider's: a line each, with its database after a tab.
        lines = read_text(file).removesuffix("\n").split("\n")
        while len(lines) > len(questions) and not lines[-1].strip():
            lines.pop()
        databases = {question.database for question in questions}
        cut = (line.rpartition("\t") for line in lines)
        records = [
            Record("", {"sql": sql if db in databases else sql + tab + db}) for sql, tab, db in cut
        ]
    else:
        records = read_records(file, sorted(_PREDICTED, key=lambda name: name != "sql"))
    if not any(name in record.fields for record in records for name in _PREDICTED):
        raise BadInput(f"{file} has no field named sql", hint="Each prediction needs one.")
    ids, known = [record.text(*_ID) for record in records], [question.id for question in questions]
    if not any(ids) and len(ids) == len(known):
        ids = known
    if not all(ids) or set(ids).isdisjoint(known):
        raise BadInput(
            f"the {len(ids)} predictions of {file} cannot be matched to {len(known)} questions",
            hint="Give each the id of its question, or give one for each question, in order.",
        )
    _refuse_repeats(ids, file)
    if strays := sorted(set(ids).difference(known)):
        log.warning(
            "%s has ids that match no question: %a. Questions without ids are counted from 0.",
            file,
            strays[:5],
        )
    return {
        id: Prediction(record.text(*_PREDICTED), record.text("response"))
        for id, record in zip(ids, records, strict=True)
    }


def _question(record: Record, place: int) -> Question:
    golds = [record.text(*_GOLD), *_alternatives(record)]
    is_answerable = str(record.get("answerable")).strip().lower() not in ("false", "no", "0")
    if not record.text("question") or (is_answerable and not any(golds)):
        raise BadInput(
            f"{record.place} has no {'sql' if record.text('question') else 'question'}",
            hint="Each needs a question, and either its sql or answerable = false.",
        )
    return Question(
        id=record.text(*_ID) or str(place),
        database=record.text("db", "db_id", "db_name", "database"),
        text=record.text("question"),
        golds=tuple(dict.fromkeys(filter(None, golds))) if is_answerable else (),
        context=" ".join(filter(None, map(record.text, ("evidence", "instructions", "context")))),
        hardness=record.text("hardness", "difficulty").lower(),
    )


def _alternatives(record: Record) -> list[str]:
    given = record.get("sql_alternatives") or []
    if isinstance(given, str):  # A CSV cell holds one query, or a list in JSON.
        with suppress(ValueError):
            given = json.loads(given)
    listed = [given] if isinstance(given, str) else given
    if not (isinstance(listed, list) and all(isinstance(sql, str) for sql in listed)):
        raise BadInput(f"{record.place}: sql_alternatives is no list", hint='Write ["SELECT ..."].')
    return [sql.strip() for sql in listed]


def _refuse_repeats(ids: Sequence[str], file: Path) -> None:
    for id, count in Counter(ids).items():
        if count > 1:
            raise BadInput(f"{file} has the id {id} {count} times", hint="Make each id unique.")
