"""Turns a sample of rows into what the index keeps of each column."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from nl2sql_catalog.profiling.parts import document
from nl2sql_catalog.profiling.personal_data import has_personal_content
from nl2sql_catalog.schema import Column, Profile
from nl2sql_catalog.words import fold

LONGEST_VALUE = 80
# Reading past the longest kept value lets the check for personal data see it whole.
CELL_CHARACTERS = 3 * LONGEST_VALUE
MOST_CATEGORIES = 8
MOST_NUMBER_CODES = 30
SKETCH_SIZE = 16
CELLS_TRIED_AS_JSON = 20

is_whole_number = re.compile(r"-?\d{1,18}").fullmatch
_FORMATS = {
    "number": re.compile(r"-?\d+(\.\d+)?"),
    "money": re.compile(r"-?[$€£¥] ?-?[\d,.]+|-?[\d,.]+ ?[$€£¥]"),
    "percentage": re.compile(r"-?[\d.]+ ?%"),
    "date": re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}"),
    "timestamp": re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*"),
}

Cells = Mapping[str, Sequence[str | None]]


@dataclass(frozen=True)
class Sample:
    """Some rows of a table, by column. Each cell is text or None."""

    cells: Cells
    is_whole: bool
    reaches_end: bool = False
    """True if `cells` or `more` hold some of the table's newest rows."""
    more: Cells = field(default_factory=dict)
    """Further values, from statistics or from the table's end. They may repeat rows of `cells`."""

    @property
    def size(self) -> int:
        return len(next(iter(self.cells.values())))


def by_column(columns: Sequence[Column], rows: Sequence[Any]) -> Cells:
    return {column.name: [row[place] for row in rows] for place, column in enumerate(columns)}


def profiled(column: Column, sample: Sample, kept: int) -> Column:
    """Returns the column with its profile, and with at most `kept` of its values."""
    cells = sample.cells[column.name]
    counts = Counter(value for value in cells if value and not value.isspace())
    filled, is_unique = counts.total(), len(counts) == counts.total()
    for value in sample.more.get(column.name, ()):
        if value and not value.isspace():
            counts.setdefault(value, 0)
    if column.is_text and holds_json(counts):
        return replace(column, nesting="json", sampled=True)
    if not column.is_cleared and has_personal_content(counts):
        return replace(column, personal=True)
    if not cells:
        return column
    form, low, high = _format_and_range(counts)
    hashes = sorted({zlib.crc32(fold(value).encode(errors="replace")) for value in counts})
    # The table's end counts only if it has nulls, since statistics list none.
    end = more if None in (more := sample.more.get(column.name, ())) else ()
    null_share = round([*cells, *end].count(None) / (len(cells) + len(end)), 3)
    sketch = tuple(hashes[:SKETCH_SIZE])
    has_blanks = filled + cells.count(None) < len(cells)
    profile = Profile(
        null_share, form, low, high, is_unique, sketch, len(counts), filled, has_blanks
    )
    if not (column.is_text or _are_number_codes(counts)):
        return replace(column, profile=profile)
    # Ties go by value, so that the same rows always give the same prompt.
    frequent = sorted(counts, key=lambda value: (-counts[value], value))
    values = [value for value in frequent if len(value) <= LONGEST_VALUE][:kept]
    repeats = 0 < len(values) == len(counts) <= min(MOST_CATEGORIES, filled // 2)
    return replace(
        column,
        profile=profile,
        values=tuple(values),
        sampled=bool(counts),
        categorical=column.is_text and repeats,
        has_all_values=sample.is_whole and len(values) == len(counts),
    )


def holds_json(values: Collection[str]) -> bool:
    """True if most of these texts are JSON objects or arrays."""
    first = list(islice(values, CELLS_TRIED_AS_JSON))
    likely = (value for value in first if value.lstrip()[:1] in ("{", "["))
    return 2 * sum(document(value, CELL_CHARACTERS) is not None for value in likely) > len(first)


def share_within(child: Profile, parent: Profile) -> float | None:
    """Estimates the share of the child's values that the parent has, or returns None."""
    reach = parent.sketch[-1] if len(parent.sketch) == SKETCH_SIZE else 2**32
    comparable = [number for number in child.sketch if number <= reach]
    if len(comparable) < 3 or not parent.sketch:
        return None
    return len(set(parent.sketch).intersection(comparable)) / len(comparable)


def _are_number_codes(counts: Counter[str]) -> bool:
    is_few = 0 < len(counts) <= MOST_NUMBER_CODES and len(counts) < counts.total()
    return is_few and all(map(is_whole_number, counts))


def _format_and_range(values: Collection[str]) -> tuple[str, str, str]:
    fitting = (name for name, form in _FORMATS.items() if all(map(form.fullmatch, values)))
    name = next(fitting, "") if values else ""
    with suppress(ValueError):
        if name in ("number", "date", "timestamp"):
            ordered = sorted(values, key=float if name == "number" else str)
            return name, ordered[0], ordered[-1]
    return name, "", ""
