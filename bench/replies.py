"""Sends known SQL through the proxy as a strong model's reply, and compares its rows."""

import tempfile
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from nl2sql_lab.query_shape import QueryShape
from nl2sql_lab.result_match import same_result
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import ADMIN, PASSWORD, run_proxy
from tests.support.sites import rows


@dataclass
class Outcome:
    rows: list | None = None
    error: str = ""
    warning: str = ""
    sql: str = ""


@dataclass
class Replier:
    connection: psycopg.Connection
    model: ScriptedModel

    def direct(self, sql):
        try:
            return Outcome(rows(self.connection, sql))
        except psycopg.Error as error:
            return Outcome(error=str(error))

    def ask(self, question, sql):
        """The model gives this SQL to every prompt, and so stands by it."""
        notices = []

        def keep(notice):
            notices.append(notice.message_primary)

        self.model.reset()
        self.model.script(sql)
        self.connection.add_notice_handler(keep)
        try:
            found = rows(self.connection, "SELECT * FROM nl2sql_ask(%s)", [question])
        except psycopg.Error as error:
            return Outcome(error=f"{error.sqlstate} {error.diag.message_primary}")
        finally:
            self.connection.remove_notice_handler(keep)
            rows(self.connection, "SELECT nl2sql_forget(%s)", [question])
        warnings = [
            text.removeprefix("Warning: ") for text in notices if text.startswith("Warning")
        ]
        return Outcome(found, warning=" ".join(warnings))


def has_rows_of(wanted, outcome, sql, dialect):
    ordered = QueryShape(sql, dialect).is_ordered
    return outcome.rows is not None and same_result(wanted.rows, outcome.rows, ordered=ordered)


def by_database(items):
    grouped = defaultdict(list)
    for item in items:
        grouped[item["db"]].append(item)
    return grouped


@contextmanager
def repliers(**other_settings):
    """Yields a function that opens a `Replier` on a database, given its URL and name."""
    with tempfile.TemporaryDirectory() as home, ScriptedModel() as model:
        settings = {
            "model_url": model.url,
            "model_name": "scripted",
            "embedding_name": "none",
            "cache_paraphrases": "false",
            "limits_questions_per_minute": 1_000_000,
            "limits_statement_timeout": 10,
            "sqlite_users": f"{ADMIN}={PASSWORD}",
        } | other_settings

        @contextmanager
        def replier(url, name, prepare=lambda home: None):
            prepare(home)
            with (
                run_proxy(
                    str(url.absolute() if isinstance(url, Path) else url), Path(home), **settings
                ) as proxy,
                proxy.connect(name, prepare_threshold=None) as connection,
            ):
                yield Replier(connection, model)
            if "failed with" in proxy.log:
                print(proxy.log)

        yield replier
