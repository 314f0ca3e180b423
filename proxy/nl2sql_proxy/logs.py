"""Messages for whoever runs nl2sql. They go to stderr and hold no question, SQL or row."""

import logging

from nl2sql_catalog.errors import Nl2sqlError


def start_logging() -> None:
    logging.basicConfig(format="nl2sql: %(message)s", level=logging.WARNING)
    for package in ("nl2sql_catalog", "nl2sql_engine", "nl2sql_lab", "nl2sql_proxy"):
        logging.getLogger(package).setLevel(logging.INFO)


def describe(error: Nl2sqlError) -> str:
    return f"{error.message}\n  hint: {error.hint}" if error.hint else error.message
