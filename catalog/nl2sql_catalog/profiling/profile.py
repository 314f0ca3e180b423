"""Turns a sample of rows into what the index keeps of each column."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nl2sql_catalog.profiling.personal_data import has_personal_content
from nl2sql_catalog.schema import Column, Profile, Table
from nl2sql_catalog.words import fold

SAMPLE_ROWS = 5000
SAMPLE_CELLS = 250_000
VALUES_IN_ALL = 500_000
FEWEST_VALUES, MOST_VALUES = 10, 2000
LONGEST_VALUE = 80
MOST_CATEGORIES = 8
SKETCH_SIZE = 16

_IS_SCALAR = re.compile(
    r"(?!interval)(\w*int|num|dec|real|floa|doub|date|time|year|bool|uuid)[^\[]*", re.IGNORECASE
).fullmatch
_FORMATS = {
    "number": r"-?\d+(\.\d+)?",
    "money": r"-?[$€£¥] ?-?[\d,.]+|-?[\d,.]+ ?[$€£¥]",
    "percentage": r"-?[\d.]+ ?%",
    "date": r"\d{4}-\d\d-\d\d|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}",
    "timestamp": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*",
}


def profiled_columns(table: Table) -> list[str]:
    """Returns the columns that are sampled if the login may read them."""
    columns = () if table.protected else table.columns
    return [c.name for c in columns if (c.is_text or _IS_SCALAR(c.type)) and not c.personal]


def columns_to_sample(table: Table) -> list[str]:
    readable = {column.name for column in table.columns if column.readable}
    return [name for name in profiled_columns(table) if name in readable]


def rows_to_sample(columns: Collection[str]) -> int:
    return min(SAMPLE_ROWS, SAMPLE_CELLS // len(columns))


def values_kept(tables: Iterable[Table]) -> int:
    """Returns how many values each text column keeps, so that any index fits in memory."""
    columns = sum(column.is_text for table in tables for column in table.columns)
    return max(FEWEST_VALUES, min(MOST_VALUES, VALUES_IN_ALL // max(columns, 1)))


def with_samples(table: Table, names: Sequence[str], rows: Sequence[Any], kept: int) -> Table:
    """Returns the table with a profile of each column. The rows' cells are text or None."""
    samples = {name: [row[place] for row in rows] for place, name in enumerate(names)}
    columns = (
        _sampled(c, samples[c.name], kept) if c.name in samples else c for c in table.columns
    )
    is_whole = len(rows) < rows_to_sample(names) and (table.rows or 0) <= 2 * SAMPLE_ROWS
    return replace(
        table, columns=tuple(columns), rows=len(rows) if is_whole else table.rows, is_whole=is_whole
    )


def _sampled(column: Column, sample: Sequence[str | None], kept: int) -> Column:
    counts = Counter(value for value in sample if value and not value.isspace())
    if has_personal_content(counts):
        return replace(column, personal=True)
    column = replace(
        column, profile=_profile(counts, sample.count(None) / len(sample)) if sample else None
    )
    if not column.is_text:
        return column
    # Ties go by value, so that the same rows always give the same prompt.
    frequent = sorted(counts, key=lambda value: (-counts[value], value))
    values = [value for value in frequent if len(value) <= LONGEST_VALUE][:kept]
    repeats = len(values) == len(counts) <= min(MOST_CATEGORIES, counts.total() // 2)
    return replace(
        column, values=tuple(values), sampled=bool(counts), categorical=bool(values) and repeats
    )


def _profile(counts: Counter[str], null_share: float) -> Profile:
    form = next(
        (n for n, p in _FORMATS.items() if counts and all(map(re.compile(p).fullmatch, counts))), ""
    )
    low = high = ""
    with suppress(ValueError):
        if form in ("number", "date", "timestamp"):
            ordered = sorted(counts, key=float if form == "number" else str)
            low, high = ordered[0], ordered[-1]
    hashes = sorted({zlib.crc32(fold(value).encode(errors="replace")) for value in counts})
    is_unique = len(counts) == counts.total()
    return Profile(round(null_share, 3), form, low, high, is_unique, tuple(hashes[:SKETCH_SIZE]))


def share_within(child: Profile, parent: Profile) -> float | None:
    """Estimates the share of the child's values that the parent has, or returns None."""
    reach = parent.sketch[-1] if len(parent.sketch) == SKETCH_SIZE else 2**32
    comparable = [number for number in child.sketch if number <= reach]
    if len(comparable) < 3 or not parent.sketch:
        return None
    return len(set(parent.sketch).intersection(comparable)) / len(comparable)
