"""`nl2sql knowledge` drafts, checks, imports and exports a knowledge file."""

import asyncio
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import Table
from nl2sql_engine.databases.dialect import CheckedQuery, Dialect
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.memory.pins import Pin
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.cli.output import printable
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, DirectCaller, database_at
from nl2sql_proxy.knowledge.check import Checker
from nl2sql_proxy.knowledge.draft import draft
from nl2sql_proxy.knowledge.file import HEADER, as_toml, read_file, with_examples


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
        drafted = draft(tables, views, database.dialect(settings), checker)
        outcome = await checker.check({str(number): entry for number, entry in enumerate(drafted)})
    return HEADER + as_toml(outcome.passed)


async def _check(database: Database, settings: Settings, file: Path, *, keep: bool) -> None:
    written = read_file(file)
    async with database.caller(settings) as caller:
        checker, _ = await _checker(database, settings, caller)
        outcome = await checker.check(written.entries)
    if problems := written.problems + outcome.problems:
        print(*(printable(f"{file}: {problem}") for problem in problems), sep="\n", file=sys.stderr)
        consequence = ", so none was imported" if keep else ""
        raise Nl2sqlError(
            f"{len(problems)} of the entries cannot be used{consequence}",
            hint="Correct them. The URL's login must be able to run their SQL.",
        )
    knowledge = Knowledge(outcome.entries)
    examples = [_defined(pin, knowledge, database.dialect(settings)) for pin in outcome.examples]
    counts = Counter(entry.kind for entry in written.entries.values()).items()
    summary = (
        ", ".join(f"{count} {kind}{'s' if count > 1 else ''}" for kind, count in counts)
        or "nothing"
    )
    if not keep:
        print(f'{file} fits "{database.name}": {summary}')
        return
    async with open_store(settings) as store:
        knowledge_store = KnowledgeStore(store, database.dialect(settings).source)
        flagged, news = await knowledge_store.replace(
            database.name, written.text, knowledge, examples
        )
    print(f'imported into "{database.name}": {summary}', *map(printable, news), sep="\n")
    if flagged:
        print(f"pins flagged: {flagged}; see nl2sql pins --flagged")


def _defined(example: Pin, knowledge: Knowledge, dialect: Dialect) -> Pin:
    """Returns the example with the definitions that it uses, and warns of those it ignores."""
    checked = CheckedQuery(
        example.sql, tuple(example.tables), selects_all=False, has_no_overloads=False
    )
    found = knowledge.for_example(example.question, checked, dialect)
    for label in (label for label, is_used in found.items() if not is_used):
        warning = f'warning: the example "{example.question}" does not follow the {label}'
        print(printable(warning), file=sys.stderr)
    return replace(example, definitions={label: True for label in found if found[label]})


async def _export(database: Database, settings: Settings) -> str:
    async with open_store(settings) as store:
        knowledge_store = KnowledgeStore(store, database.dialect(settings).source)
        text, examples = await knowledge_store.exported(database.name)
    if text is None and not examples:
        raise Nl2sqlError(
            f'the store has no knowledge of "{database.name}"',
            hint="Import some, or use the proxy's home or [store] url, and its [source] name.",
        )
    return with_examples(text or HEADER, examples)
