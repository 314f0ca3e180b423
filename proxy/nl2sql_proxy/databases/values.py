"""Python values from a driver, as text and as JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal


def as_text(value: object) -> str | None:
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    return None if value is None else str(value)


def as_json(value: object) -> str:
    """Writes a value as JSON, so that no number loses a digit."""
    is_number = isinstance(value, int | float | Decimal) and math.isfinite(value)
    return str(value) if is_number else json.dumps(as_text(value), ensure_ascii=False)


def cells(row: Sequence[object], *, in_json: bool) -> list[str | None]:
    return [as_json(value) if in_json else as_text(value) for value in row]


def text_rows(rows: Iterable[Sequence[object]]) -> list[list[str | None]]:
    return [cells(row, in_json=False) for row in rows]
