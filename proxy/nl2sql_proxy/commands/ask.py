"""`nl2sql ask`"""

import asyncio
import json
import sys
from argparse import Namespace
from contextlib import aclosing

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.postgres.quoting import identifier
from nl2sql_catalog.postgres.url import PostgresUrl, parse_url
from nl2sql_engine.caller import Answer
from nl2sql_engine.question import clean_question
from nl2sql_proxy import output
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.postgres.direct_caller import DirectCaller, direct_caller
from nl2sql_proxy.settings import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    url = parse_url(arguments.url)
    question = clean_question(arguments.question, settings.limits.question_characters)
    asyncio.run(_ask(url, settings, question, arguments))


async def _ask(url: PostgresUrl, settings: Settings, question: str, arguments: Namespace) -> None:
    async with direct_caller(url, settings.limits) as caller, assemble(url, settings) as parts:
        await parts.download_model()
        answer = await parts.engine.answer(question, caller)
        runnable = answer.sql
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
    # The server formats each value, so that they read as they would in psql.
    cell = "pg_catalog.to_json({})::text" if format == "json" else "{}::text"
    cells = ", ".join(cell.format(f"answer.{identifier(column)}") for column in columns)
    query = f"/* nl2sql {answer.audit_id} */ SELECT {cells} FROM ({runnable}) answer"
    async with aclosing(caller.stream(query)) as rows:
        if format == "json":
            await output.print_json(sql, columns, rows)
        else:
            print(*map(output.printable, sql.splitlines()), sep="\n", file=sys.stderr)
            await (output.print_csv if format == "csv" else output.print_table)(columns, rows)
