"""Has the model put a result into a sentence or two, and checks its numbers."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal

from nl2sql_catalog.errors import OverLimit, Unanswerable
from nl2sql_engine.caller import Rows
from nl2sql_engine.model.base import Request
from nl2sql_engine.model.reasoning import without_reasoning
from nl2sql_engine.prompts.templates import fill

MOST_ROWS, MOST_CHARACTERS = 50, 6000
_NUMBER = re.compile(
    r"((?<!\w)-)?(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(\.\d+)?"
    r"( ?%| ?(?:[kmb]|bn|percent|thousand|[mb]illion)\b)?",
    re.ASCII | re.IGNORECASE,
)
_SCALES = {"k": 3, "t": 3, "m": 6, "b": 9}


def request(question: str, columns: Sequence[str], rows: Rows) -> Request:
    """Makes the prompt. It has all rows, since words about a part would pass for the whole."""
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
    """Returns the summary if each number in it is in the table or question, perhaps rounded.

    The table's first row is its heading.
    """
    words = " ".join(without_reasoning(reply).split())
    cells = [cell for row in table for cell in row if cell]
    given = _numbers(" ; ".join([question, *cells]))
    for number, is_share in _numbers(words):
        leeway = Decimal("0.5").scaleb(int(number.as_tuple().exponent))
        is_row_count = number == len(table) - 1 and not is_share
        if not (is_row_count or any(abs(number - other) <= leeway for other, _ in given)):
            raise Unanswerable(
                "the model's summary has a number that is not in the result", hint="Read the rows."
            )
    return words


def _numbers(text: str) -> list[tuple[Decimal, bool]]:
    """Returns the numbers in a text, each with whether it is a percentage."""
    found = []
    for sign, whole, fraction, unit in _NUMBER.findall(text):
        number, initial = (
            Decimal(sign + whole.replace(",", "") + fraction),
            unit.strip()[:1].lower(),
        )
        found.append((number.scaleb(_SCALES.get(initial, 0)), initial in ("%", "p")))
    return found
