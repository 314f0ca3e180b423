"""A result in a sentence or two, by the model."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal

from nl2sql_catalog.errors import OverLimit, Unanswerable
from nl2sql_engine.caller import Rows
from nl2sql_engine.model.base import Request
from nl2sql_engine.prompt import fill

MOST_ROWS, MOST_CHARACTERS = 50, 6000
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?", re.ASCII)


def request(question: str, columns: Sequence[str], rows: Rows) -> Request:
    """All of the rows or none, since words about a part would pass for the whole."""
    objects = (dict(zip(columns, row, strict=True)) for row in rows[:MOST_ROWS])
    shown = "\n".join(json.dumps(row, ensure_ascii=False) for row in objects)
    if len(rows) > MOST_ROWS or len(shown) > MOST_CHARACTERS:
        raise too_large()
    return Request(fill("summarise", question=question, rows=shown or "(none)"))


def too_large() -> OverLimit:
    return OverLimit(
        f"only a whole result of up to {MOST_ROWS} short rows is summarised",
        hint="Ask for totals, or for the top few.",
    )


def checked(reply: str, question: str, table: Rows) -> str:
    """Each of its numbers must be a given one, perhaps rounded. `table` has a heading."""
    words = " ".join(reply.rpartition("</think>")[2].split())
    cells = [cell for row in table for cell in row if cell]
    given = _numbers(" ".join([question, str(len(table) - 1), *cells]))
    for number in _numbers(words):
        leeway = Decimal("0.5").scaleb(int(number.as_tuple().exponent))
        if not any(abs(number - other) <= leeway for other in given):
            raise Unanswerable(
                "the model's summary has a number that is not in the result", hint="Read the rows."
            )
    return words


def _numbers(text: str) -> list[Decimal]:
    return [Decimal(found.replace(",", "")) for found in _NUMBER.findall(text)]
