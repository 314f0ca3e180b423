"""`nl2sql knowledge draft`, `check`, `import` and `export`"""

import asyncio
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import Table
from nl2sql_engine.dialect import Checked, Dialect
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.knowledge.library import Library
from nl2sql_engine.memory.pins import Pin
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.database import Database, DirectCaller, database_at
from nl2sql_proxy.knowledge.check import Checker
from nl2sql_proxy.knowledge.draft import draft
from nl2sql_proxy.knowledge.file import HEADER, as_text, read_file, with_examples
from nl2sql_proxy.output import printable
from nl2sql_proxy.settings import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    if arguments.action in ("draft", "export"):
        make = _draft if arguments.action == "draft" else _export
        sys.stdout.buffer.write(asyncio.run(make(database, settings)).encode())
    else:
        asyncio.run(_check(database, settings, arguments.file, keep=arguments.action == "import"))


async def _checker(
    database: Database, settings: Settings, caller: DirectCaller
) -> tuple[Checker, Sequence[Table]]:
    async with database.source(settings).open(database.name) as reader:
        tables = await reader.tables()
    dialect = database.dialect(settings)
    session, longest = await dialect.open(caller), settings.limits.question_characters
    return Checker(tables, await session.access(), session, dialect, longest), tables


async def _draft(database: Database, settings: Settings) -> str:
    async with database.caller(settings) as caller:
        checker, tables = await _checker(database, settings, caller)
        views = await caller.fetch(database.views_query)
        outcome = await checker.check(draft(tables, views, database.dialect(settings), checker))
    return HEADER + as_text(outcome.passed)


async def _check(database: Database, settings: Settings, file: Path, *, keep: bool) -> None:
    text, written, problems = read_file(file)
    async with database.caller(settings) as caller:
        checker, _ = await _checker(database, settings, caller)
        outcome = await checker.check(written)
    if problems := problems + outcome.problems:
        print(*(printable(f"{file}: {problem}") for problem in problems), sep="\n", file=sys.stderr)
        raise Nl2sqlError(
            f"{len(problems)} of the entries cannot be used{', so none was imported' * keep}",
            hint="Correct them. The URL's login must be able to run their SQL.",
        )
    knowledge = Knowledge(outcome.entries)
    examples = [_defined(pin, knowledge, database.dialect(settings)) for pin in outcome.examples]
    counts = Counter(entry.kind for entry in written).items()
    summary = ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts) or "nothing"
    if not keep:
        print(f'{file} fits "{database.name}": {summary}')
        return
    async with open_store(settings) as store:
        library = Library(store, database.dialect(settings).source)
        flagged, news = await library.replace(database.name, text, knowledge, examples)
    print(f'imported into "{database.name}": {summary}', *map(printable, news), sep="\n")
    if flagged:
        print(f"pins flagged: {flagged}; see nl2sql pins --flagged")


def _defined(example: Pin, knowledge: Knowledge, dialect: Dialect) -> Pin:
    """With the definitions that it uses. It is right even where it departs from one."""
    checked = Checked(example.sql, tuple(example.tables), selects_all=False, unrivalled=False)
    found = knowledge.for_example(example.question, checked, dialect)
    for label in (label for label, is_used in found.items() if not is_used):
        warning = f'warning: the example "{example.question}" does not follow the {label}'
        print(printable(warning), file=sys.stderr)
    return replace(example, definitions={label: True for label in found if found[label]})


async def _export(database: Database, settings: Settings) -> str:
    async with open_store(settings) as store:
        library = Library(store, database.dialect(settings).source)
        text, examples = await library.exported(database.name)
    if text is None and not examples:
        raise Nl2sqlError(
            f'the store has no knowledge of "{database.name}"',
            hint="Import some, or use the proxy's home or [store] url, and its [source] name.",
        )
    return with_examples(text or HEADER, examples)
