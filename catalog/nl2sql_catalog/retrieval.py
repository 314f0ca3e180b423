"""Picks what a prompt says of the schema, from what the caller may read, within a budget."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from nl2sql_catalog.catalog import Catalog, Meaning
from nl2sql_catalog.ranking import Stages, best_first, follow_keys, gather
from nl2sql_catalog.render import Renderer, Spelling, estimate_tokens
from nl2sql_catalog.reranker import NEIGHBOURS_OF, Candidates, admitted, fitted_weights
from nl2sql_catalog.schema import Access, Column, Table, TableName
from nl2sql_catalog.values import StoredValue
from nl2sql_catalog.words import stems

MISFITS_BEFORE_STOPPING = 10
ASSURED_TABLES = 12
CORE_SHARE = 3
SMALLEST_TABLE_TOKENS = 60


@dataclass(frozen=True)
class Ranking:
    tables: Sequence[TableName]
    core: int
    """How many of them pass the adaptive threshold: those that the question likely needs."""


class Search:
    """One question, before it is known what its caller may read."""

    def __init__(
        self, catalog: Catalog, question: str, meaning: Meaning | None, stages: Stages | None = None
    ) -> None:
        self.catalog, self.question = catalog, question
        self._stages = stages or Stages()
        exact = list(catalog.values.exact(question))
        self.values = [*exact, *catalog.values.mistyped(question, exact, catalog.terms.anywhere)]
        self._evidence = gather(catalog, question, meaning, self.values, self._stages)
        self._order = best_first(self._evidence.fused)

    def shortlist(self, count: int) -> list[TableName]:
        """The best tables, and as many again of the leaders' neighbours."""
        near = set().union(*(self.catalog.neighbours[n] for n in self._order[:NEIGHBOURS_OF]))
        numbers = self._order[:count] + [n for n in self._order[count:] if n in near][:count]
        return [self.catalog.names[number] for number in numbers]

    def rank(self, visible: Collection[TableName]) -> Ranking:
        catalog = self.catalog
        allowed = {catalog.numbers.get(name) for name in visible}
        ranked, core = [number for number in self._order if number in allowed], 1
        if ranked and self._stages.reranker:
            candidates = Candidates(catalog, self._evidence, ranked)
            picks = candidates.pick(fitted_weights())
            picked = [candidates.tables[place] for place, _ in picks]
            ranked, core = list(dict.fromkeys(picked + ranked)), admitted(picks)
        elif self._stages.graph:
            ranked = follow_keys(catalog, self._evidence.fused, ranked)
        return Ranking([catalog.names[number] for number in ranked], core)


@dataclass(frozen=True)
class Selection:
    tables: tuple[Table, ...]
    """Best first, and cut down to what the caller may see."""
    values: tuple[StoredValue, ...]
    """Stored values that the question mentions."""
    renderer: Renderer
    core: int = 0

    @property
    def text(self) -> str:
        """In order of name, so that questions on one schema share a cached prompt prefix."""
        ordered = sorted(self.tables, key=lambda table: table.name)
        return "\n\n".join(map(self.renderer.table, ordered))

    @property
    def names(self) -> list[str]:
        return [self.renderer.table_name(table.name) for table in self.tables]


@dataclass(frozen=True)
class Retriever:
    catalog: Catalog
    access: Mapping[TableName, Access]
    spelling: Spelling
    show_values: bool = True

    def select(self, search: Search, budget: int) -> Selection:
        """The whole visible schema if it fits. Otherwise tables first, and then their columns."""
        values = [found for found in search.values if self._may_see(found)]
        ranking, renderer = search.rank(self.access), Renderer(self.spelling, self.access)
        asked = set(stems(search.question))

        def cost(table: Table) -> int:
            return estimate_tokens(renderer.table(table)) + 1

        assured = max(1, min(ASSURED_TABLES, budget // SMALLEST_TABLE_TOKENS))
        names = ranking.tables[:assured]
        leaders = [_with_keys_among(self._as_seen(name, asked), names) for name in names]
        weights = [CORE_SHARE if place < ranking.core else 1 for place in range(len(leaders))]
        chosen: dict[TableName, Table] = {}
        room, misfits = budget, 0
        # A missing table costs more than a missing column, so wide leaders make room for the rest.
        for place in sorted(range(len(leaders)), key=lambda n: cost(leaders[n]) / weights[n]):
            table, share = leaders[place], room * weights[place] // sum(weights)
            if cost(table) > share:
                table = _narrowed(table, asked, values, renderer, share)
            chosen[table.name], weights[place] = table, 0
            room -= cost(table)
        for name in ranking.tables[assured:]:
            table = self._as_seen(name, asked)
            if cost(table) <= room:
                chosen[name] = table
                room -= cost(table)
            elif (misfits := misfits + 1) == MISFITS_BEFORE_STOPPING:
                break
        while True:  # Keys from the leaders to the later tables have yet to be paid for.
            kept = [name for name in ranking.tables[: len(chosen) + misfits] if name in chosen]
            tables = [self._with_keys_restored(chosen[name], chosen, asked) for name in kept]
            if sum(map(cost, tables)) <= budget or len(kept) <= assured:
                break
            del chosen[kept[-1]]
        values = [value for value in values if value.table in chosen]
        return Selection(tuple(tables), tuple(values), renderer, ranking.core)

    def _with_keys_restored(
        self, table: Table, chosen: Mapping[TableName, Table], asked: set[str]
    ) -> Table:
        def has(name: TableName, columns: Sequence[str]) -> bool:
            return name in chosen and {c.name for c in chosen[name].columns}.issuperset(columns)

        keys = self._as_seen(table.name, asked).foreign_keys
        kept = (k for k in keys if has(table.name, k.columns) and has(k.parent, k.parent_columns))
        return replace(table, foreign_keys=tuple(kept))

    def _may_see(self, found: StoredValue) -> bool:
        access = self.access.get(found.table)
        if not (self.show_values and access and access.allows(found.column)):
            return False
        # The index may be older than the table's protection. Enum labels belong to no row.
        columns = self.catalog.tables[found.table].columns
        return not access.protected or any(c.labels for c in columns if c.name == found.column)

    def _as_seen(self, name: TableName, asked: set[str]) -> Table:
        table, access = self.catalog.tables[name], self.access[name]
        columns = [column for column in table.columns if access.allows(column.name)]
        if access.protected or not self.show_values:
            columns = [
                replace(c, values=(), sampled=False, categorical=False, profile=None)
                for c in columns
            ]
        columns = [_with_example(column, asked) for column in columns]
        if not self.show_values:
            columns = [replace(column, labels=()) for column in columns]
        keys = (
            key
            for key in table.foreign_keys
            if key.parent in self.access
            # Each listed key tempts a model to join, so a guess is shown only where none is known.
            and not (key.inferred and {name, key.parent} <= self.catalog.with_declared_keys)
            and all(map(access.allows, key.columns))
            and all(map(self.access[key.parent].allows, key.parent_columns))
        )
        return replace(
            table,
            columns=tuple(columns),
            primary_key=table.primary_key if all(map(access.allows, table.primary_key)) else (),
            foreign_keys=tuple(keys),
            protected=table.protected or access.protected,
        )


def _with_keys_among(table: Table, chosen: Collection[TableName]) -> Table:
    return replace(table, foreign_keys=tuple(k for k in table.foreign_keys if k.parent in chosen))


def _with_example(column: Column, asked: set[str]) -> Column:
    """Dates and amounts that are stored as text cannot be compared without knowing their form."""
    is_formatted = column.values and column.profile and column.profile.format not in ("", "number")
    is_wanted = is_formatted and not column.categorical and asked.intersection(stems(column.name))
    return replace(column, values=column.values[:1], categorical=True) if is_wanted else column


def _narrowed(
    table: Table, asked: set[str], values: list[StoredValue], renderer: Renderer, budget: int
) -> Table:
    """A very wide table keeps its keys, then the columns closest to the question."""
    keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
    mentioned = {found.column for found in values if found.table == table.name}

    def relevance(column: Column) -> tuple[bool, float]:
        shared = asked.intersection(stems(f"{column.name} {column.comment}"))
        is_sure = column.name in keys or column.name in mentioned
        return is_sure, len(shared) ** 2 / (len(stems(column.name)) or 1)

    kept: set[str] = set()
    budget -= estimate_tokens(renderer.table(replace(table, columns=()))) + 1
    for column in sorted(table.columns, key=relevance, reverse=True):
        if (budget := budget - renderer.column_tokens(table, column)) < 0 and kept:
            break
        kept.add(column.name)
    return replace(
        table,
        columns=tuple(column for column in table.columns if column.name in kept),
        primary_key=table.primary_key if kept.issuperset(table.primary_key) else (),
        foreign_keys=tuple(key for key in table.foreign_keys if kept.issuperset(key.columns)),
    )
