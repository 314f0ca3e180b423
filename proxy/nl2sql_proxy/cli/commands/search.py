"""`nl2sql search` prints the tables that a question's prompt would show."""

import asyncio
import json
from argparse import Namespace

from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_engine.question import clean_question
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, database_at
from nl2sql_proxy.logs import printable


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    for question in arguments.questions:
        clean_question(question, settings.limits.question_characters)
    asyncio.run(_search(database, settings, arguments.questions, arguments.format))


async def _search(
    database: Database, settings: Settings, questions: list[str], format: str
) -> None:
    async with (
        database.caller(settings) as caller,
        assemble(database, settings, show_progress=True) as engine,
    ):
        for question in questions:
            selection = await engine.search(question, caller)
            tokens = estimate_tokens(selection.text)
            if format == "json":
                print(
                    json.dumps({"question": question, "tables": selection.names, "tokens": tokens})
                )
                continue
            print(f"{printable(question)}  (about {tokens} tokens of schema)")
            for place, name in enumerate(selection.names, 1):
                print(f"{place:4}. {printable(name)}")
