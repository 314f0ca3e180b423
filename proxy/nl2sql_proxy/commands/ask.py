"""`nl2sql ask`"""

import asyncio
import json
import sys
from argparse import Namespace
from contextlib import aclosing

from nl2sql_catalog.postgres.quoting import identifier
from nl2sql_catalog.postgres.url import PostgresUrl, parse_url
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
    async with direct_caller(url, settings.limits) as caller:
        async with assemble(url, settings) as parts:
            await parts.download_model()
            sql = (await parts.engine.answer(question, caller)).sql
        if arguments.sql:
            print(json.dumps({"sql": sql}) if arguments.format == "json" else sql)
        else:
            await _print_rows(caller, sql, arguments.format)


async def _print_rows(caller: DirectCaller, sql: str, format: str) -> None:
    columns = await caller.columns(sql)
    # The server formats each value, so that they read as they would in psql.
    cell = "pg_catalog.to_json({})::text" if format == "json" else "{}::text"
    cells = ", ".join(cell.format(f"answer.{identifier(column)}") for column in columns)
    async with aclosing(caller.stream(f"SELECT {cells} FROM ({sql}) answer")) as rows:
        if format == "json":
            await output.print_json(sql, columns, rows)
        else:
            print(*map(output.printable, sql.splitlines()), sep="\n", file=sys.stderr)
            await (output.print_csv if format == "csv" else output.print_table)(columns, rows)
