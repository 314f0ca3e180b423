"""Decides what is read of a table, on any database, and has it profiled."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from nl2sql_catalog.profiling.code_tables import with_cells
from nl2sql_catalog.profiling.parts import DOCUMENT_CHARACTERS, parts_of
from nl2sql_catalog.profiling.personal_data import has_personal_names, is_value_column
from nl2sql_catalog.profiling.profile import CELL_CHARACTERS, Sample, profiled
from nl2sql_catalog.schema import Column, Table

SAMPLE_ROWS = 5000
SAMPLE_CELLS = 250_000
SAMPLE_DOCUMENTS = 10_000
VALUES_IN_ALL = 500_000
FEWEST_VALUES, MOST_VALUES = 10, 2000

_IS_SCALAR = re.compile(
    r"""(?!interval) (unsigned\ )? ( (tiny|small|medium|big\ ?)?int | num | dec | real | floa | doub
    | date | time | year | bool | uuid ) [^\[]*""",
    re.IGNORECASE | re.VERBOSE,
).fullmatch


class SampleFailed(Exception):
    """A table could not be read just now, as when it is locked."""


class ReadSample(Protocol):
    """A way to read some rows of a table, with each cell as text and a nested one as JSON."""

    async def __call__(
        self, table: Table, columns: Sequence[Column], *, rows: int, characters: int
    ) -> Sample: ...


def profiled_columns(table: Table) -> list[str]:
    """Returns the columns that are sampled if the login may read them."""
    return [column.name for column in table.columns if _is_profiled(table, column)]


def lacks_grants(table: Table) -> bool:
    """True if the login may not read a column that would be sampled."""
    return len(_readable(table)) < len(profiled_columns(table))


def values_kept(tables: Iterable[Table]) -> int:
    """Returns how many values each text column keeps, so that any index fits in memory."""
    columns = sum(column.is_text for table in tables for column in table.columns)
    return max(FEWEST_VALUES, min(MOST_VALUES, VALUES_IN_ALL // max(columns, 1)))


async def with_sample(table: Table, read: ReadSample, kept: int) -> Table:
    """Returns the table with a profile of each column, or with the reason why it has none."""
    if plain := [column for column in _readable(table) if not column.nesting]:
        most = min(SAMPLE_ROWS, SAMPLE_CELLS // len(plain))
        try:
            sample = await read(table, plain, rows=most, characters=CELL_CHARACTERS)
        except SampleFailed as failure:
            return replace(table, unsampled=str(failure))
        table = with_cells(_with_profiles(table, sample, kept), sample)
    # Documents are read apart, since large ones may be too slow, and must not cost the rest.
    if (nested := [column for column in _readable(table) if column.nesting]) and not table.is_empty:
        most = min(SAMPLE_ROWS, SAMPLE_DOCUMENTS // len(nested))
        with suppress(SampleFailed):
            sample = await read(table, nested, rows=most, characters=DOCUMENT_CHARACTERS)
            table = replace(table, columns=tuple(_with_parts(table, sample)))
    return table


def _is_profiled(table: Table, column: Column) -> bool:
    has_known_kind = column.is_text or column.nesting or _IS_SCALAR(column.base_type or column.type)
    return bool(has_known_kind) and not (table.protected or column.personal)


def _readable(table: Table) -> list[Column]:
    return [column for column in table.columns if column.readable and _is_profiled(table, column)]


def _with_profiles(table: Table, sample: Sample, kept: int) -> Table:
    columns = [profiled(c, sample, kept) if c.name in sample.cells else c for c in table.columns]
    if any(map(is_value_column, columns)):
        names = (name for c in columns if not is_value_column(c) for name in c.values)
        if has_personal_names(names):
            columns = [_as_personal(c) if is_value_column(c) else c for c in columns]
    return replace(
        table,
        columns=tuple(columns),
        rows=sample.size if sample.is_whole else table.rows,
        is_whole=sample.is_whole,
        sample_reaches_end=sample.is_whole or sample.reaches_end,
    )


def _as_personal(column: Column) -> Column:
    return column if column.is_cleared else replace(column.without_sample(), personal=True)


def _with_parts(table: Table, sample: Sample) -> Iterable[Column]:
    for column in table.columns:
        if cells := sample.cells.get(column.name):
            is_uncut = all(len(cell or "") < DOCUMENT_CHARACTERS for cell in cells)
            parts = parts_of(table.name.name, column, [*cells, *sample.more.get(column.name, ())])
            column = replace(column, parts=parts, has_all_values=sample.is_whole and is_uncut)
        yield column
