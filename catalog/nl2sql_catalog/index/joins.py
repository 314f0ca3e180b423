"""Infers the joins that a schema does not declare, from names and from the overlap of values."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import product, takewhile

from nl2sql_catalog.index.copies import is_named_as_copy
from nl2sql_catalog.index.number_joins import NumberKeys, Target
from nl2sql_catalog.profiling.profile import SKETCH_SIZE, share_within
from nl2sql_catalog.schema import Column, ForeignKey, Place, Profile, Table, TableName
from nl2sql_catalog.words import split_words, stem

KEY_WORDS = frozenset(["id", "key", "code", "uuid", "no", "num", "number", "nr", "fk"])
LEAST_OVERLAP, SURE_OVERLAP = 0.5, 0.9
MOST_CANDIDATES, MOST_CANDIDATES_A_VALUE = 200, 50

Words = tuple[str, ...]


def with_joins(
    tables: Mapping[TableName, Table], stale: Collection[TableName], polymorphic: Collection[Place]
) -> dict[TableName, Table]:
    """Returns the tables with their inferred foreign keys added."""
    parents = [table for name, table in tables.items() if name not in stale]
    finder, inferred, unexplained = _Finder(parents), defaultdict(list), []
    for name, table in tables.items():
        declared = {column for key in table.foreign_keys for column in key.columns}
        for column in table.columns:
            if column.name in declared or (name, column.name) in polymorphic:
                continue
            if target := finder.named(table, column) or finder.overlapping(table, column):
                inferred[name].append(_key(column, target))
            elif not (finder.is_named_after_a_key(column) or table.primary_key == (column.name,)):
                unexplained.append((table, column))

    referred_to = {
        (key.parent, *key.parent_columns)
        for name, table in tables.items()
        for key in (*table.foreign_keys, *inferred[name])
    }
    keys = [(table, c) for table in parents for c in table.columns if _is_key(table, c)]
    numbers = NumberKeys(keys, (key for key in keys if (key[0].name, key[1].name) in referred_to))
    for table, column in unexplained:
        is_named_as_key = not KEY_WORDS.isdisjoint(_words(column.name)[1:])
        fitting = numbers.fitting(table, column, is_named_as_key=is_named_as_key)
        # Of two unique columns with the same values, only a declared key is the parent.
        is_unique = column.profile and column.profile.is_unique
        declared_keys = [(t, c) for t, c in fitting if (c.name,) in (t.primary_key, *t.unique_keys)]
        if is_unique and (column.name,) in table.unique_keys:
            continue
        if target := _only(table, declared_keys if is_unique else declared_keys or fitting):
            inferred[table.name].append(_key(column, target))
    return {
        name: replace(table, foreign_keys=(*table.foreign_keys, *inferred[name]))
        for name, table in tables.items()
    }


@lru_cache(maxsize=50_000)
def _words(name: str) -> Words:
    return tuple(map(stem, split_words(name)))


class _Finder:
    def __init__(self, parents: Iterable[Table]) -> None:
        self._by_name: dict[tuple[str | None, Words], list[Target]] = defaultdict(list)
        """Each key, under the names that a column which refers to it might have."""
        self._by_value: dict[tuple[str | None, int], list[Target]] = defaultdict(list)
        for table in parents:
            schemas = (table.name.schema, None)  # None stands for any schema.
            for column in table.columns:
                for entry in product(schemas, set(_names_for(table, column))):
                    self._by_name[entry].append((table, column))
                profile = column.profile
                if profile and column.is_text and not profile.format and _is_key(table, column):
                    for hashed in product(schemas, profile.sketch):
                        self._by_value[hashed].append((table, column))

    def is_named_after_a_key(self, column: Column) -> bool:
        return (None, _words(column.name)) in self._by_name

    def named(self, table: Table, column: Column) -> Target | None:
        """Finds a key by name. `billing_address_id` is tried whole, and then as `address_id`."""
        words = _words(column.name)
        for schema, start in product((table.name.schema, None), range(max(1, len(words) - 1))):
            candidates = self._by_name.get((schema, words[start:]), [])[:MOST_CANDIDATES]
            fitting = [target for target in candidates if _may_join(column, *target)]
            if table.primary_key == (column.name,):  # It refers only to the table that it names.
                fitting = [
                    (t, key)
                    for t, key in fitting
                    if _is_named_after(_words(t.name.name), words[:-1])
                ]
            if best := _nearest_in_any_schema(table, fitting):
                return None if best[0].name.name == table.name.name else best
        return None

    def overlapping(self, table: Table, column: Column) -> Target | None:
        """Finds a key of texts by its values."""
        profile = column.profile
        if not (profile and column.is_text) or profile.format:
            return None
        if (column.name,) in (table.primary_key, *table.unique_keys):
            return None
        candidates = {
            (target[0].name, target[1].name): target
            for hashed in product((table.name.schema, None), profile.sketch)
            for target in self._by_value.get(hashed, [])[:MOST_CANDIDATES_A_VALUE]
            if target[0].name.name != table.name.name
        }
        sure = [
            (parent, key)
            for parent, key in candidates.values()
            if key.profile and _holds_values(parent, key.profile, profile)
            if (key.name,) in (parent.primary_key, *parent.unique_keys) or not profile.is_unique
        ]
        return _nearest_in_any_schema(table, sure)


def _key(column: Column, target: Target) -> ForeignKey:
    return ForeignKey((column.name,), target[0].name, (target[1].name,), inferred=True)


def _may_refer(table: Table, parent: Table) -> bool:
    is_staging = is_named_as_copy(parent.name) and not is_named_as_copy(table.name)
    return not is_staging and not (parent.is_empty and table.rows)


def _nearest_in_any_schema(table: Table, targets: Iterable[Target]) -> Target | None:
    """Picks a target of the table's own schema, and one of another only if that has none."""
    allowed = [target for target in targets if _may_refer(table, target[0])]
    own = [target for target in allowed if target[0].name.schema == table.name.schema]
    return _nearest(table, own or allowed)


def _only(table: Table, targets: Iterable[Target]) -> Target | None:
    """Picks a target that numbers alone point to, if no other is as likely."""
    allowed = [target for target in targets if _may_refer(table, target[0])]
    own = [target for target in allowed if target[0].name.schema == table.name.schema]
    likely = own or allowed
    return likely[0] if len(likely) == 1 else None


def _is_key(table: Table, column: Column) -> bool:
    """True for a column that is declared unique, or is so in its sample and named like a key."""
    if (column.name,) in (table.primary_key, *table.unique_keys):
        return True
    is_unique = column.profile and column.profile.is_unique
    return bool(is_unique) and not KEY_WORDS.isdisjoint(_words(column.name))


def _holds_values(parent: Table, key: Profile, child: Profile) -> bool:
    """True if a key of texts has the column's values, or as many as its sample can show."""
    sampled = 1 if parent.is_whole else key.distinct / (parent.rows or key.distinct)
    least = SURE_OVERLAP if sampled >= 1 else max(sampled / 2, 3 / SKETCH_SIZE)
    return (share_within(child, key) or 0) >= least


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
    has_all_hashes = parent.is_whole and len(key.profile.sketch) < SKETCH_SIZE
    if has_all_hashes and set(key.profile.sketch).isdisjoint(column.profile.sketch):
        return False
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
