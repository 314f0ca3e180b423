"""Finds stale copies: tables that repeat another one, and are no longer kept up to date.

A name alone decides nothing, since `orders_v2` may be the live table and `orders` the stale one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from nl2sql_catalog.schema import Column, Table, TableName
from nl2sql_catalog.words import split_words, stem

COPY_WORDS = frozenset(
    """old bak bck bkp backup backups copy tmp temp stg staging legacy deprecated obsolete
    import""".split()  # noqa: SIM905
)
VERSION_WORDS = frozenset(["v", "new", "orig", "prev", "snapshot", "archive", "final"])
LEAST_SHARED_COLUMNS = 0.6
LEAST_COLUMNS_UNDER_ANOTHER_NAME = 5
LEAST_LAG = timedelta(days=45)
FURTHEST_REAL_DATE = timedelta(days=2 * 365)
MOST_CANDIDATES = 50

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d").match


class Lag(NamedTuple):
    """A date column in which a copy ends well before its original."""

    column: str
    copy_ends: date
    original_ends: date


class Copy(NamedTuple):
    """The table of which another is a stale copy, with the evidence of their dates if any."""

    original: TableName
    lag: Lag | None


def is_named_as_copy(name: TableName) -> bool:
    return not COPY_WORDS.isdisjoint(split_words(str(name)))


def date_range(column: Column) -> tuple[date, date] | None:
    profile = column.profile
    if profile and _ISO_DATE(profile.low) and _ISO_DATE(profile.high):
        with suppress(ValueError):  # MySQL has the date 0000-00-00.
            return date.fromisoformat(profile.low[:10]), date.fromisoformat(profile.high[:10])
    return None


def stale_copies(tables: Mapping[TableName, Table]) -> dict[TableName, Copy]:
    stored = [table for table in tables.values() if table.kind == "table"]
    by_name, by_column = defaultdict(list), defaultdict(list)
    for table in stored:
        for schema in (table.name.schema, None):
            by_name[schema, base_name(table)].append(table)
        for column in table.columns if table.primary_key else ():
            by_column[table.name.schema, column.name].append(table)

    def candidates(table: Table) -> Iterator[Copy | None]:
        # Tables of one name in two schemas are often those of two tenants.
        for schema in [table.name.schema] + ([None] if is_named_as_copy(table.name) else []):
            for other in by_name[schema, base_name(table)][:MOST_CANDIDATES]:
                yield _as_version(table, other)
        if not table.primary_key and len(table.columns) >= LEAST_COLUMNS_UNDER_ANOTHER_NAME:
            holders = (by_column[table.name.schema, column.name] for column in table.columns)
            for other in min(holders, key=len)[:MOST_CANDIDATES]:
                yield _as_extract(table, other)

    found = {table.name: list(filter(None, candidates(table))) for table in stored}
    # Of several originals, one that is no copy itself is named.
    return {
        name: min(copies, key=lambda copy: bool(found[copy.original]))
        for name, copies in found.items()
        if copies
    }


def base_name(table: Table) -> tuple[str, ...]:
    """Returns the words of a table's name, without those that mark a copy or a version."""
    words = split_words(table.name.name)
    kept = (word for word in words if not word.isdigit() and word not in COPY_WORDS | VERSION_WORDS)
    return tuple(map(stem, kept))


def _as_version(table: Table, other: Table) -> Copy | None:
    """Judges two tables whose names differ only as those of versions do."""
    if table is other or not base_name(table) or _shared(table, other) < LEAST_SHARED_COLUMNS:
        return None
    is_marked = is_named_as_copy(table.name) and not is_named_as_copy(other.name)
    has_plain_name = (len(split_words(t.name.name)) == len(base_name(t)) for t in (table, other))
    if not (is_marked or any(has_plain_name)):
        return None  # Such as sensor_1 and sensor_2.
    if _holds_other_times(table, other):
        return None
    if lag := _lag(table, other):
        return Copy(other.name, lag)
    today = datetime.now(UTC).date()
    if any(today - end <= LEAST_LAG for _, end, _, _ in _date_pairs(table, other)):
        return None  # It has recent rows, whatever its name says.
    is_left_behind = table.is_idle and other.is_idle is False
    is_larger = (table.rows or 0) > (other.rows or 0) and other.rows is not None
    is_busier = other.is_idle and table.is_idle is False
    is_stale = (is_marked and not (is_larger or is_busier)) or (is_left_behind and not is_larger)
    return Copy(other.name, None) if is_stale else None


def _as_extract(table: Table, other: Table) -> Copy | None:
    """Judges a table without a key, all of whose columns another table of any name has too."""
    if _shared(table, other) < 1 or _holds_other_times(table, other):
        return None
    lag = _lag(table, other)
    return Copy(other.name, lag) if lag else None


def _shared(table: Table, other: Table) -> float:
    names = {column.name.lower() for column in other.columns}
    return sum(column.name.lower() in names for column in table.columns) / len(table.columns or "-")


def _date_pairs(table: Table, other: Table) -> Iterator[tuple[str, date, date, date]]:
    """Yields each common date column, with its end in `table`, and its start and end in `other`."""
    today = datetime.now(UTC).date()
    for column in table.columns:
        theirs = other.column(column.name)
        own, its = date_range(column), theirs and date_range(theirs)
        # A date such as 9999-12-31 stands for "never", and hides where the real ones end.
        if own and its and max(own[1], its[1]) - today < FURTHEST_REAL_DATE:
            yield column.name, min(own[1], today), its[0], min(its[1], today)


def _holds_other_times(table: Table, other: Table) -> bool:
    """True for an archive of older rows, and for a table that has newer ones."""
    pairs = list(_date_pairs(table, other))
    return any(end <= start or end - other_end > LEAST_LAG for _, end, start, other_end in pairs)


def _lag(table: Table, other: Table) -> Lag | None:
    lags = [Lag(name, end, other_end) for name, end, _, other_end in _date_pairs(table, other)]
    if table.sample_reaches_end and all(g.original_ends - g.copy_ends > LEAST_LAG for g in lags):
        return next(iter(lags), None)
    return None
