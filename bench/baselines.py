"""Other ways to SQL on the same model: a plain prompt, and Vanna (`pip install vanna==2.0.2`)."""

import asyncio
import sqlite3
import time
from contextlib import closing

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.generation.extract import extract_sql
from nl2sql_engine.model.base import Request
from nl2sql_lab.evaluation.recording import RecordedModel
from nl2sql_proxy.assembly import share


def plain(file, question, ask):
    schema = "\n\n".join(_definitions(file))
    wish = "Write a SQLite query that answers the question. Reply with the SQL only."
    return extract_sql(ask(f"{schema}\n\nQuestion: {question}\n\n{wish}"), lambda sql: False)


def vanna(file, question, ask):
    """Its own prompt and extraction. It gets every table, and may look at the data."""
    import pandas
    from vanna.legacy.base import VannaBase

    class Ours(VannaBase):
        def get_related_ddl(self, question):
            return _definitions(file)

        def get_related_documentation(self, question):
            return []

        def system_message(self, message):
            return message

        def submit_prompt(self, prompt):
            return ask("\n\n".join(prompt))

        def run_sql(self, sql):
            with _open(file) as connection:
                return pandas.read_sql_query(sql, connection)

        def log(self, *message, **title):
            pass

        get_similar_question_sql = get_related_documentation
        user_message = system_message

    Ours.__abstractmethods__ = frozenset()
    return Ours({"dialect": "SQLite"}).generate_sql(question, allow_llm_to_see_data=True)


async def predict(baseline, questions, databases, settings, replies):
    """Predictions for `nl2sql eval`, each with its tokens and seconds."""
    loop, predictions = asyncio.get_running_loop(), []
    async with share(settings) as shared:
        await shared.model.prepare()
        model = RecordedModel(shared.model, str(shared.model), replies, replays=True)
        for item in questions:
            made = {"id": item["id"], "sql": "", "prompt_tokens": 0, "reply_tokens": 0}

            def ask(prompt, made=made):
                call = model.complete(Request(prompt), lambda activity: None)
                reply = asyncio.run_coroutine_threadsafe(call, loop).result()
                made["prompt_tokens"] += reply.prompt_tokens
                made["reply_tokens"] += reply.reply_tokens
                return reply.text

            file = databases / f"{item['db']}.sqlite"
            began, model.seconds_saved = time.perf_counter(), 0
            try:
                made["sql"] = await asyncio.to_thread(baseline, file, item["question"], ask)
            except Nl2sqlError as error:
                if error.sqlstate == "NL002":
                    raise
            predictions.append(
                made | {"seconds": time.perf_counter() - began + model.seconds_saved}
            )
    return predictions


def _open(file):
    return closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True))


def _definitions(file):
    with _open(file) as connection:
        query = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        return [sql for (sql,) in connection.execute(query)]
