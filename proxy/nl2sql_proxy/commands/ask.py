"""`nl2sql ask`"""

import asyncio
import json
import sys
from argparse import Namespace
from contextlib import aclosing

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import Answer
from nl2sql_engine.question import clean_question
from nl2sql_proxy import output
from nl2sql_proxy.assembly import assemble, download_model
from nl2sql_proxy.database import Database, DirectCaller, database_at
from nl2sql_proxy.settings import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    question = clean_question(arguments.question, settings.limits.question_characters)
    asyncio.run(_ask(database, settings, question, arguments))


async def _ask(database: Database, settings: Settings, question: str, arguments: Namespace) -> None:
    async with database.caller(settings) as caller, assemble(database, settings) as parts:
        await download_model(settings.model)
        answer = await parts.engine.answer(question, caller)
        runnable = answer.sql
        for remark in answer.remarks:
            print(output.printable(remark), file=sys.stderr)
        if arguments.sql:
            print(json.dumps({"sql": answer.sql}) if arguments.format == "json" else answer.sql)
            return
        try:
            if settings.has_policy(caller.login):
                runnable = (await parts.engine.dialect.screen(runnable, caller)).sql
            await _print_rows(caller, answer, runnable, arguments.format)
        except Nl2sqlError as error:
            parts.engine.audit.ran(answer.audit_id, error.sqlstate)
            raise
        parts.engine.audit.ran(answer.audit_id, None)


async def _print_rows(caller: DirectCaller, answer: Answer, runnable: str, format: str) -> None:
    sql, columns = answer.sql, await caller.columns(runnable)
    stream = caller.stream(runnable, f"nl2sql {answer.audit_id}", as_json=format == "json")
    async with aclosing(stream) as rows:
        if format == "json":
            await output.print_json(sql, columns, rows)
        else:
            print(*map(output.printable, sql.splitlines()), sep="\n", file=sys.stderr)
            await (output.print_csv if format == "csv" else output.print_table)(columns, rows)
