"""A doubt, and a suspicion that the data has yet to confirm."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from sqlglot import exp

from nl2sql_catalog.schema import Column, Table
from nl2sql_engine.caller import Rows

LONGEST_QUOTE = 120


@dataclass(frozen=True)
class Probes:
    """The ways to ask the data, as the caller. Each gives None if it is too slow or not allowed."""

    rows: Callable[[str], Awaitable[Rows | None]]
    """Briefly runs a query."""
    column: Callable[[Table, Column], Awaitable[Column | None]]
    """Returns a column with its commonest values, unless they are personal."""


@dataclass(frozen=True)
class Replacement:
    """A stored value that could take the place of a literal which matches no row."""

    start: int
    end: int
    value: str


@dataclass(frozen=True)
class Doubt:
    """A reason to think that some SQL gives a wrong answer."""

    text: str
    """What was found, as the model and the user are told."""
    advice: str = ""
    """What the model could write instead."""
    is_grave: bool = True
    """False where such SQL is often right, so that even a small model's is not refused."""
    outdates: bool = False
    """True if the SQL may be right today and wrong tomorrow."""
    replacement: Replacement | None = None
    lasting_text: str = ""
    """What its pin keeps in the place of `text`, if that names values or may become untrue."""

    async def examine(self, probes: Probes) -> "Doubt":
        """Returns itself, as a suspicion that needs no data."""
        return self


class Suspicion(Protocol):
    """Something in a query's text that is a doubt if the data bears it out."""

    async def examine(self, probes: Probes) -> Doubt | None: ...


def quote(node: exp.Expr, dialect: str) -> str:
    """Returns a part of a query, for a doubt's text."""
    text = node.sql(dialect, comments=False)
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}..."


def as_probe(query: exp.Expr, dialect: str) -> str:
    return query.sql(dialect, identify=True, comments=False)
