"""Where the questions of `eval` and `train` come from, and the database of each."""

import asyncio
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_catalog.schema import digest
from nl2sql_engine.caller import Scope
from nl2sql_engine.memory.pins import EVERYONE, PinStore
from nl2sql_lab.evaluation.questions import Question, read_questions
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, database_at
from nl2sql_proxy.logs import printable

_SUFFIXES = (".sqlite", ".db", ".sqlite3")


def questions_named(
    arguments: Namespace, settings: Settings, *, only_public: bool = False
) -> list[Question]:
    if arguments.verified:
        return asyncio.run(_verified(arguments.databases, settings, only_public))
    return read_questions(arguments.file)


def databases_of(questions: Sequence[Question], where: str) -> dict[str, Database]:
    """Returns each question's database by its id. All are found before any is asked."""
    return {question.id: _database_of(question, where) for question in questions}


def _database_of(question: Question, where: str) -> Database:
    if Path(where).is_dir():
        return database_at(str(_file_in(Path(where), question)))
    database = database_at(where)
    return database.with_database(question.database) if question.database else database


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


async def _verified(url: str, settings: Settings, only_public: bool) -> list[Question]:
    """Makes questions of the verified pins. One taught in several ways has several golds."""
    if Path(url).is_dir():
        raise BadInput("--verified is for one database", hint="Give --databases its URL or file.")
    database = database_at(url)
    scope = Scope(database.dialect(settings).source, database.name)
    async with open_store(settings) as store:
        pins = await PinStore(store).verified_anywhere(scope)
    golds = defaultdict(list)
    for pin in reversed(pins):
        if pin.published_to == EVERYONE or not only_public:
            golds[pin.question].append(pin.sql)
    if pins and not golds:
        raise Nl2sqlError(
            "past paths are shown to every caller, and no example is published to them all",
            hint=f"Publish some to the role {EVERYONE}, or give a file of questions.",
        )
    if not golds:
        raise Nl2sqlError(
            f"the store has no verified example for {database.name}",
            hint="Teach some, or use the home, [store] url and [source] name of the proxy.",
        )
    return [
        Question(digest(text)[:8], "", text, tuple(dict.fromkeys(sql)))
        for text, sql in golds.items()
    ]
