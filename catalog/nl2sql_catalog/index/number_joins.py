"""Finds the key to which a column of numbers refers, though their names are unlike.

Small numbers overlap by chance, so lying within a key proves little. Either the key's values are
scattered or far from 1, or the column must span the whole of a key that others refer to.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from nl2sql_catalog.profiling.profile import SKETCH_SIZE, is_whole_number, share_within
from nl2sql_catalog.schema import Column, Profile, Table

LEAST_VALUES = 30
LEAST_VALUES_WITHOUT_A_KEY_NAME = 200
LEAST_START = 1000
"""A key that starts here or later is not simply a count from 1."""
MOST_DENSITY = 0.5
SURE_OVERLAP = 0.9
LEAST_SPAN = 0.95
MOST_CANDIDATES = 200

Target = tuple[Table, Column]


@dataclass(frozen=True)
class _Numbers:
    table: Table
    column: Column
    profile: Profile
    low: int
    high: int

    @staticmethod
    def of(table: Table, column: Column) -> "_Numbers | None":
        profile = column.profile
        if not profile or profile.distinct < LEAST_VALUES:
            return None
        if not (is_whole_number(profile.low) and is_whole_number(profile.high)):
            return None
        return _Numbers(table, column, profile, int(profile.low), int(profile.high))

    @property
    def is_sparse(self) -> bool:
        size = self.high - self.low + 1
        return (self.table.rows or size) < MOST_DENSITY * size

    @property
    def is_distinctive(self) -> bool:
        return self.low >= LEAST_START or self.is_sparse

    @property
    def share_sampled(self) -> float:
        return min(1, self.profile.distinct / (self.table.rows or self.profile.distinct))


class NumberKeys:
    """The unique columns of whole numbers in a schema, searchable by their values."""

    def __init__(self, keys: Iterable[Target], referred_to: Iterable[Target]) -> None:
        self._by_hash: dict[int, list[_Numbers]] = defaultdict(list)
        for key in filter(None, (_Numbers.of(*key) for key in keys)):
            for number in key.profile.sketch if key.is_distinctive else ():
                self._by_hash[number].append(key)
        referred = filter(None, (_Numbers.of(*key) for key in referred_to))
        self._counted = sorted((k for k in referred if not k.is_distinctive), key=lambda k: k.high)
        self._highs = [key.high for key in self._counted]

    def fitting(self, table: Table, column: Column, *, is_named_as_key: bool) -> list[Target]:
        if (child := _Numbers.of(table, column)) is None:
            return []
        holding = (key for key in self._holding(child) if is_named_as_key or key.is_sparse)
        keys = list(holding) or self._spanned(child, is_named_as_key=is_named_as_key)
        if not is_named_as_key and child.profile.distinct < LEAST_VALUES_WITHOUT_A_KEY_NAME:
            return []
        return [(key.table, key.column) for key in keys if key.table is not table]

    def _holding(self, child: _Numbers) -> list[_Numbers]:
        sharing = {
            (key.table.name, key.column.name): key
            for number in child.profile.sketch
            for key in self._by_hash.get(number, [])[:MOST_CANDIDATES]
        }
        return [key for key in sharing.values() if _lies_within(child, key)]

    def _spanned(self, child: _Numbers, *, is_named_as_key: bool) -> list[_Numbers]:
        highest = child.high / LEAST_SPAN if is_named_as_key else child.high
        keys = self._counted[
            bisect_left(self._highs, child.high) : bisect_right(self._highs, highest)
        ]
        if len(keys) > MOST_CANDIDATES:
            return []
        if not is_named_as_key:  # Then it must have nearly every value of the key.
            keys = [k for k in keys if child.profile.distinct >= SURE_OVERLAP * (k.high - k.low)]
        return [
            key for key in keys if key.low <= child.low <= (1 - LEAST_SPAN) * key.high + key.low
        ]


def _lies_within(child: _Numbers, key: _Numbers) -> bool:
    share = share_within(child.profile, key.profile) or 0
    margin = (1 - LEAST_SPAN) * (key.high - key.low)
    has_same_range = abs(key.low - child.low) <= margin and abs(key.high - child.high) <= margin
    if not key.table.is_whole:  # Its sample can hold only a like share of the column's values.
        return has_same_range and share >= max(0.75 * key.share_sampled, 3 / SKETCH_SIZE)
    # A key without gaps holds any number of its range.
    is_inside = key.low <= child.low and child.high <= key.high
    return share >= SURE_OVERLAP and is_inside and (key.is_sparse or has_same_range)
