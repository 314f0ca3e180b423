"""Ask a database questions in plain language, from Python. docs/python.md is its manual.

    with nl2sql.connect("postgresql://me@db.example/shop") as db:
        print(db.ask("revenue by country in {year}", 2024).to_pandas())

The names below are public. All other modules of this distribution are internal.
"""

from nl2sql._answer import Answer
from nl2sql._connection import AsyncConnection, Connection, connect, connect_async
from nl2sql._error import Error

__all__ = ["Answer", "AsyncConnection", "Connection", "Error", "connect", "connect_async"]
