"""Fits ranked tables into a budget of tokens: tables first, and then their columns."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import islice

from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.retrieval.render import Renderer, cut, estimate_tokens
from nl2sql_catalog.schema import Column, Fact, Table, TableName
from nl2sql_catalog.words import stems

MISFITS_BEFORE_STOPPING = 10
ASSURED_TABLES = 12
CORE_SHARE = 3
SMALLEST_TABLE_TOKENS = 60
SHORT_COMMENT_BYTES = 60
OMISSION_TOKENS = 8


@dataclass(frozen=True)
class SchemaBudget:
    """The room that a prompt has for the schema, and the rules for sharing it out."""

    tokens: int
    renderer: Renderer
    asked: Set[str]
    """The stems of the question."""
    values: Sequence[StoredValue]

    def fill(self, ranked: Iterable[Table], core: int) -> list[Table]:
        rest = iter(ranked)
        return self.extend(self.leaders(rest, core), rest)

    def leaders(self, ranked: Iterator[Table], core: int, share: float = 1) -> list[Table]:
        """Takes the tables that are always shown, and narrows them to a share of the room."""
        assured = max(1, min(ASSURED_TABLES, self.tokens // SMALLEST_TABLE_TOKENS))
        part = replace(self, tokens=int(share * self.tokens))
        return part._share_out(list(islice(ranked, assured)), core)

    def room_beside(self, tables: Sequence[Table]) -> int:
        return self.tokens - sum(map(self._cost, with_shared_keys(tables)))

    def extend(self, leaders: Sequence[Table], rest: Iterable[Table]) -> list[Table]:
        """Adds further tables while they fit."""
        chosen, room, misfits = list(leaders), self.room_beside(leaders), 0
        for table in rest:
            if (cost := self._cost(table)) <= room:
                chosen.append(table)
                room -= cost
            elif (misfits := misfits + 1) == MISFITS_BEFORE_STOPPING:
                break
        # Keys from the leaders to the later tables have yet to be paid for.
        while chosen[1:] and self.room_beside(chosen) < 0:
            chosen.pop()
        return with_shared_keys(chosen)

    def _cost(self, table: Table) -> int:
        return estimate_tokens(self.renderer.table(table)) + 1

    def _share_out(self, leaders: Sequence[Table], core: int) -> list[Table]:
        """Narrows wide tables to make room, since a missing table costs more than a column."""
        joined = {table.name: table for table in with_shared_keys(leaders)}
        weights = {name: CORE_SHARE if n < core else 1 for n, name in enumerate(joined)}
        core_names, fitted, room = list(joined)[:core], {}, self.tokens
        for name in sorted(joined, key=lambda name: self._cost(joined[name]) / weights[name]):
            share = room * weights[name] // sum(weights.values())
            if self._cost(joined[name]) > share:
                joined[name] = fitted[name] = self._narrowed(joined[name], share, core_names)
            room -= self._cost(joined[name])
            del weights[name]
        return [fitted.get(table.name, table) for table in leaders]

    def _narrowed(self, table: Table, tokens: int, core: Collection[TableName]) -> Table:
        """Keeps the columns that were asked for, then the keys, and then what still fits."""
        parents = {name: key.parent for key in table.foreign_keys for name in key.columns}
        mentioned = {found.column for found in self.values if found.table == table.name}

        def relevance(column: Column) -> tuple[float, bool]:
            own = stems(column.name)
            said = len(self.asked & set(own)) / (len(own) or 1)
            is_sure = (
                column.name in (*mentioned, *table.primary_key) or parents.get(column.name) in core
            )
            described = not self.asked.isdisjoint(stems(column.comment))
            return max(said, 0.9 * is_sure, 0.3 * described), column.name in parents

        # For a strong model a description may take about a quarter of the room.
        is_detailed = self.renderer.is_detailed
        longest = max(tokens, SHORT_COMMENT_BYTES) if is_detailed else SHORT_COMMENT_BYTES
        table = replace(table, comment=cut(table.comment, longest))
        kept: dict[str, Column] = {}
        tokens -= self._cost(replace(table, columns=(), foreign_keys=()))
        tokens -= OMISSION_TOKENS if is_detailed else 0
        for column in sorted(table.columns, key=relevance, reverse=True):
            size = longest if relevance(column)[0] else SHORT_COMMENT_BYTES
            column = replace(column, comment=cut(column.comment, size))
            keys = [key for key in table.foreign_keys if key.columns[0] == column.name]
            cost = self.renderer.column_tokens(table, column) + sum(
                map(self.renderer.key_tokens, keys)
            )
            if cost <= tokens or not kept:
                kept[column.name] = column
                tokens -= cost
        if is_detailed and (omitted := len(table.columns) - len(kept)):
            fact = Fact(table.name, "", f"{omitted} more columns", "catalog", is_essential=True)
            table = replace(table, facts=(*table.facts, fact))
        return replace(
            table,
            columns=tuple(kept[column.name] for column in table.columns if column.name in kept),
            primary_key=table.primary_key if kept.keys() >= set(table.primary_key) else (),
            foreign_keys=tuple(
                key for key in table.foreign_keys if kept.keys() >= set(key.columns)
            ),
        )


def with_shared_keys(tables: Sequence[Table]) -> list[Table]:
    """Returns the tables with only those foreign keys whose other end is among them."""
    shown: Mapping[TableName, set[str]] = {t.name: {c.name for c in t.columns} for t in tables}
    return [
        replace(
            table,
            foreign_keys=tuple(
                key
                for key in table.foreign_keys
                if shown.get(key.parent, set()) >= set(key.parent_columns)
            ),
        )
        for table in tables
    ]
