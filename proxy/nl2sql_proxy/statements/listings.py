"""The functions whose rows come from the engine itself, such as `nl2sql_examples`."""

from collections.abc import Callable
from dataclasses import dataclass

from nl2sql_engine.caller import Answer
from nl2sql_proxy.link.requests import ListExamples, ListTables, Request


@dataclass(frozen=True)
class Listing:
    """A function that a client calls as `SELECT * FROM name(...)`, with at most one text."""

    request: Callable[[str | None], Request[Answer]]
    columns: tuple[str, ...]


LISTINGS = {
    "nl2sql_examples": Listing(ListExamples, ("kind", "question", "description")),
    "nl2sql_tables": Listing(ListTables, ("name", "description")),
}
