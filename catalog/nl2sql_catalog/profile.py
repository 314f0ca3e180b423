"""Turns a sample of rows into what the index keeps of each column."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nl2sql_catalog.personal import has_personal_content
from nl2sql_catalog.schema import Column, Table

SAMPLE_ROWS = 5000
VALUES_KEPT = 500
LONGEST_VALUE = 80
MOST_CATEGORIES = 8


def sampled_text_columns(table: Table) -> list[str]:
    """Those that are sampled if the login may read them."""
    return [c.name for c in table.columns if c.is_text and not (c.personal or table.protected)]


def columns_to_sample(table: Table) -> list[Column]:
    wanted = set(sampled_text_columns(table))
    return [column for column in table.columns if column.name in wanted and column.readable]


def with_samples(table: Table, names: Sequence[str], rows: Sequence[Any]) -> Table:
    samples = {name: [row[place] for row in rows] for place, name in enumerate(names)}
    columns = (_profile(c, samples[c.name]) if c.name in samples else c for c in table.columns)
    return replace(table, columns=tuple(columns))


def _profile(column: Column, sample: Sequence[str | None]) -> Column:
    counts = Counter(value for value in sample if value and not value.isspace())
    if has_personal_content(counts):
        return replace(column, personal=True)
    # Ties go by value, so that the same rows always give the same prompt.
    frequent = sorted(counts, key=lambda value: (-counts[value], value))
    kept = [value for value in frequent if len(value) <= LONGEST_VALUE][:VALUES_KEPT]
    repeats = len(kept) == len(counts) <= min(MOST_CATEGORIES, counts.total() // 2)
    return replace(
        column, values=tuple(kept), sampled=bool(counts), categorical=bool(kept) and repeats
    )
