"""Picks what a prompt says of the schema, from what the caller may read, within a budget."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from nl2sql_catalog.budget import Budget
from nl2sql_catalog.catalog import Catalog, Meaning
from nl2sql_catalog.ranking import Evidence, Stages, best_first, follow_keys, gather
from nl2sql_catalog.render import Renderer, Spelling
from nl2sql_catalog.reranker import NEIGHBOURS_OF, Candidates, admitted, fitted_weights
from nl2sql_catalog.schema import Access, Column, Table, TableName
from nl2sql_catalog.values import StoredValue
from nl2sql_catalog.words import stems


@dataclass(frozen=True)
class Ranking:
    tables: Sequence[TableName]
    core: int
    """How many of them pass the adaptive threshold: those that the question likely needs."""

    def led_by(self, first: Sequence[TableName]) -> "Ranking":
        core = len({*first, *self.tables[: self.core]})
        return Ranking(list(dict.fromkeys([*first, *self.tables])), core) if first else self


class Search:
    """One question, before it is known what its caller may read."""

    def __init__(
        self, catalog: Catalog, question: str, meaning: Meaning | None, stages: Stages | None = None
    ) -> None:
        self.catalog, self.question = catalog, question
        self._stages = stages or Stages()
        self._meaning = meaning

    def values(self, may_see: Callable[[StoredValue], bool] = bool) -> list[StoredValue]:
        index, known = self.catalog.values, self.catalog.terms.anywhere
        exact = list(filter(may_see, index.exact(self.question)))
        return [*exact, *filter(may_see, index.mistyped(self.question, exact, known))]

    def evidence(self, values: Sequence[StoredValue]) -> Evidence:
        return gather(self.catalog, self.question, self._meaning, values, self._stages)

    def shortlist(self, count: int) -> list[TableName]:
        """The best tables by name and meaning, their neighbours, and those with a value."""
        order = best_first(self.evidence(()).fused)
        near = set().union(*(self.catalog.neighbours[n] for n in order[:NEIGHBOURS_OF]))
        numbers = order[:count] + [n for n in order[count:] if n in near][:count]
        return [self.catalog.names[n] for n in numbers] + [found.table for found in self.values()]

    def rank(self, visible: Collection[TableName], values: Sequence[StoredValue]) -> Ranking:
        """By visible values only, or the order would tell whether a hidden one exists."""
        catalog, evidence = self.catalog, self.evidence(values)
        allowed = {catalog.numbers.get(name) for name in visible}
        ranked, core = [number for number in best_first(evidence.fused) if number in allowed], 1
        if ranked and self._stages.reranker:
            candidates = Candidates(catalog, evidence, ranked)
            picks = candidates.pick(fitted_weights())
            picked = [candidates.tables[place] for place, _ in picks]
            ranked, core = list(dict.fromkeys(picked + ranked)), admitted(picks)
        elif self._stages.graph:
            ranked = follow_keys(catalog, evidence.fused, ranked)
        return Ranking([catalog.names[number] for number in ranked], core)


@dataclass(frozen=True)
class Selection:
    tables: tuple[Table, ...]
    """Best first, and cut down to what the caller may see."""
    values: tuple[StoredValue, ...]
    """Stored values that the question mentions."""
    renderer: Renderer
    core: int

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

    def select(self, search: Search, budget: int, first: Sequence[TableName] = ()) -> Selection:
        """The whole visible schema if it fits; otherwise the best of it, after those `first`."""
        values, asked = search.values(self._may_see), set(stems(search.question))
        ranking, renderer = search.rank(self.access, values), Renderer(self.spelling, self.access)
        ranking = ranking.led_by([name for name in first if name in self.catalog.tables])
        ranked = (self.as_seen(name, asked) for name in ranking.tables)
        tables = Budget(budget, renderer, asked, values).fill(ranked, ranking.core)
        shown = {table.name for table in tables}
        values = [value for value in values if value.table in shown]
        return Selection(tuple(tables), tuple(values), renderer, ranking.core)

    @property
    def names(self) -> list[TableName]:
        """Of the visible tables that have been indexed."""
        return [name for name in self.access if name in self.catalog.tables]

    def is_protected(self, name: TableName) -> bool:
        indexed = self.catalog.tables.get(name)
        return indexed is None or indexed.protected or self.access[name].protected

    def _may_see(self, found: StoredValue) -> bool:
        access = self.access.get(found.table)
        if not (self.show_values and access and access.allows(found.column)):
            return False
        # The index may be older than the table's protection. Enum labels belong to no row.
        columns = self.catalog.tables[found.table].columns
        return not access.protected or any(c.labels for c in columns if c.name == found.column)

    def _is_newly_protected(self, *names: TableName) -> bool:
        return any(self.access[n].protected and not self.catalog.tables[n].protected for n in names)

    def as_seen(self, name: TableName, asked: Set[str] = frozenset()) -> Table:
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
            and not (key.inferred and self._is_newly_protected(name, key.parent))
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


def _with_example(column: Column, asked: Set[str]) -> Column:
    """Dates and amounts that are stored as text cannot be compared without knowing their form."""
    is_formatted = column.values and column.profile and column.profile.format not in ("", "number")
    is_wanted = is_formatted and not column.categorical and asked & set(stems(column.name))
    return replace(column, values=column.values[:1], categorical=True) if is_wanted else column
