"""Infers the joins that a schema does not declare, from names and from the overlap of values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile

from nl2sql_catalog.profiling.profile import share_within
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName
from nl2sql_catalog.words import split_words, stem

KEY_WORDS = frozenset(["id", "key", "code", "uuid", "no", "num", "number", "nr", "fk"])
LEAST_OVERLAP, SURE_OVERLAP = 0.5, 0.9
MOST_CANDIDATES = 200

Words = tuple[str, ...]
Target = tuple[Table, Column]


def with_joins(tables: Mapping[TableName, Table]) -> dict[TableName, Table]:
    """Returns the tables with their inferred foreign keys added."""
    finder = _Finder(tables)
    return {
        name: replace(table, foreign_keys=(*table.foreign_keys, *finder.keys_of(table)))
        for name, table in tables.items()
    }


@lru_cache(maxsize=50_000)
def _words(name: str) -> Words:
    return tuple(map(stem, split_words(name)))


class _Finder:
    def __init__(self, tables: Mapping[TableName, Table]) -> None:
        self._by_name: dict[tuple[str, Words], list[Target]] = defaultdict(list)
        """Each key, under the names that a column which refers to it might have."""
        self._by_value: dict[tuple[str, int], list[Target]] = defaultdict(list)
        for table in tables.values():
            for column in table.columns:
                for words in set(_names_for(table, column)):
                    self._by_name[table.name.schema, words].append((table, column))
                if _is_coded_key(table, column) and column.profile:
                    for number in column.profile.sketch:
                        self._by_value[table.name.schema, number].append((table, column))

    def keys_of(self, table: Table) -> Iterator[ForeignKey]:
        declared = {name for key in table.foreign_keys for name in key.columns}
        for column in table.columns:
            if column.name not in declared and (
                target := self._named(table, column) or self._overlapping(table, column)
            ):
                yield ForeignKey((column.name,), target[0].name, (target[1].name,), inferred=True)

    def _named(self, table: Table, column: Column) -> Target | None:
        """Finds a key by name. `billing_address_id` is tried whole, and then as `address_id`."""
        words = _words(column.name)
        for start in range(max(1, len(words) - 1)):
            candidates = self._by_name.get((table.name.schema, words[start:]), [])[:MOST_CANDIDATES]
            fitting = [target for target in candidates if _may_join(column, *target)]
            if table.primary_key == (column.name,):  # It refers only to the table that it names.
                fitting = [
                    (t, key)
                    for t, key in fitting
                    if _is_named_after(_words(t.name.name), words[:-1])
                ]
            if best := _nearest(table, fitting):
                return None if best[0] is table else best
        return None

    def _overlapping(self, table: Table, column: Column) -> Target | None:
        """Finds a key by its values. Only text counts, since small numbers overlap by chance."""
        profile = column.profile
        if (
            not (profile and column.is_text)
            or profile.format
            or table.primary_key == (column.name,)
        ):
            return None
        candidates = {
            (target[0].name, target[1].name): target
            for number in profile.sketch
            for target in self._by_value.get((table.name.schema, number), [])[:MOST_CANDIDATES]
            if target[0] is not table
        }
        sure = [
            (parent, key)
            for parent, key in candidates.values()
            if key.profile and (share_within(profile, key.profile) or 0) >= SURE_OVERLAP
            if parent.primary_key == (key.name,) or not profile.is_unique
        ]
        return _nearest(table, sure)


def _is_coded_key(table: Table, column: Column) -> bool:
    profile = column.profile
    is_key = table.primary_key == (column.name,) or not KEY_WORDS.isdisjoint(_words(column.name))
    return bool(profile and column.is_text and profile.is_unique and not profile.format and is_key)


def _names_for(table: Table, column: Column) -> Iterator[Words]:
    words = _words(column.name)
    is_primary = table.primary_key == (column.name,)
    if not words or not (is_primary or words[-1] in KEY_WORDS):
        return
    own = _words(table.name.name)
    if len(words) == 1 and words[0] in KEY_WORDS:  # orders.id is what order_id means.
        yield from (own[start:] + words for start in range(len(own)))
    elif is_primary or (len(table.primary_key) < 2 and _is_named_after(own, words[:-1])):
        yield words


def _is_named_after(table: Words, subject: Words) -> bool:
    return bool(subject) and table[-len(subject) :] == subject[-len(table) :]


def _may_join(column: Column, parent: Table, key: Column) -> bool:
    if not (column.profile and key.profile and column.profile.sketch and key.profile.sketch):
        return column.is_text == key.is_text
    share = share_within(column.profile, key.profile) if parent.is_whole else None
    return key.profile.is_unique and (share is None or share >= LEAST_OVERLAP)


def _nearest(table: Table, targets: list[Target]) -> Target | None:
    """Picks the target in the same family of names, and then the one best named after its key.

    If two are equally likely it picks neither, since a wrong join is worse than none.
    """

    def nearness(target: Target) -> tuple[int, bool, int]:
        own, subject = _words(target[0].name.name), _words(target[1].name)[:-1]
        pairs = zip(_words(table.name.name)[:-1], own[:-1], strict=False)
        family = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        return family, _is_named_after(own, subject), -len(own)

    ranked = sorted(targets, key=nearness, reverse=True)
    return (
        None
        if not ranked or (ranked[1:] and nearness(ranked[0]) == nearness(ranked[1]))
        else ranked[0]
    )
