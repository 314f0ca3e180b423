"""`nl2sql ask` answers one question, and prints its rows."""

import asyncio
import json
import sys
from argparse import Namespace

from nl2sql_engine.question import clean_question
from nl2sql_proxy.api.runner import Runner
from nl2sql_proxy.assembly import assemble, download_model
from nl2sql_proxy.cli import output
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, database_at
from nl2sql_proxy.logs import printable


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    question = clean_question(arguments.question, settings.limits.question_characters)
    asyncio.run(_ask(database, settings, question, arguments))


async def _ask(database: Database, settings: Settings, question: str, arguments: Namespace) -> None:
    async with database.caller(settings) as caller, assemble(database, settings) as engine:
        await download_model(settings.model)
        answer = await engine.answer(question, caller)
        for remark in answer.remarks:
            print(printable(remark), file=sys.stderr)
        sql, format = answer.sql, arguments.format
        if arguments.sql:
            print(json.dumps({"sql": sql}) if format == "json" else sql)
            return
        runner = Runner(engine, settings, caller)
        async with runner.running(answer, as_json=format == "json") as (columns, rows):
            if format == "json":
                await output.print_json(sql, columns, rows)
            else:
                print(*map(printable, sql.splitlines()), sep="\n", file=sys.stderr)
                await (output.print_csv if format == "csv" else output.print_table)(columns, rows)
