"""`nl2sql knowledge` drafts, checks, imports and exports a knowledge file."""

import asyncio
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.databases.dialect import CheckedQuery, Dialect
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.learning.store import ObservationStore
from nl2sql_engine.memory.pins import Pin
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.cli.output import counted
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, database_at
from nl2sql_proxy.knowledge.checked_file import checked_file, open_checker
from nl2sql_proxy.knowledge.draft import Draft
from nl2sql_proxy.knowledge.file import HEADER, with_examples
from nl2sql_proxy.knowledge.proposals import Proposer
from nl2sql_proxy.knowledge.sources.collection import Collection
from nl2sql_proxy.knowledge.sources.comments_and_views import add_comments_and_views
from nl2sql_proxy.knowledge.sources.paths import add_source
from nl2sql_proxy.logs import printable


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    if arguments.action == "draft":
        text = asyncio.run(_draft(database, settings, arguments.sources))
        sys.stdout.buffer.write(text.encode(errors="replace"))
    elif arguments.action == "export":
        sys.stdout.buffer.write(asyncio.run(_export(database, settings)).encode())
    else:
        asyncio.run(
            check_file(database, settings, arguments.file, keep=arguments.action == "import")
        )


async def _draft(database: Database, settings: Settings, sources: Sequence[Path]) -> str:
    source = database.dialect(settings).source
    async with database.caller(settings) as caller:
        async with open_store(settings) as store:
            in_force = KnowledgeStore(store, source)
            text, examples = await in_force.exported(database.name)
            personal = (await in_force.current(database.name)).personal_columns
            observations = await ObservationStore(store, source).current(database.name)
        collection = Collection(await open_checker(database, settings, caller), personal)
        for path in sources:
            add_source(path, collection)
        add_comments_and_views(await caller.fetch(database.views_query), collection)
        draft = Draft(with_examples(text or HEADER, examples), collection)
        await draft.merge()
        await draft.propose(Proposer(observations, collection).proposals())
    for line in dict.fromkeys(collection.left_out):
        print(printable(f"not carried over: {line}"), file=sys.stderr)
    if collection.left_out and (denied := collection.checker.denied):
        warning = (
            f"warning: the URL's login may not read {len(denied)} of the tables and views, such as "
            f"{denied[0]}. GRANT it SELECT on those that are named above, and draft again."
        )
        print(printable(warning), file=sys.stderr)
    return draft.text()


async def check_file(database: Database, settings: Settings, file: Path, *, keep: bool) -> None:
    """Checks a knowledge file, and with `keep` puts it in force."""
    consequence = ", so none was imported" if keep else ""
    written, outcome = await checked_file(file, database, settings, consequence)
    knowledge = Knowledge(outcome.entries)
    examples = [_defined(pin, knowledge, database.dialect(settings)) for pin in outcome.examples]
    counts = Counter(entry.kind for entry in written.entries.values())
    counts["instruction"] = len(knowledge.of_kind("instruction"))
    summary = ", ".join(counted(n, kind) for kind, n in counts.items() if n) or "nothing"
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
