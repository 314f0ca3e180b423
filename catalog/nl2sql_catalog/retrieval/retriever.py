"""Picks what a prompt says of the schema, from what the caller may read, within a budget."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from nl2sql_catalog.index.catalog import Catalog, SemanticScores
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.retrieval.budget import SchemaBudget
from nl2sql_catalog.retrieval.ranking import Evidence, best_first, gather
from nl2sql_catalog.retrieval.render import Renderer, Spelling
from nl2sql_catalog.retrieval.reranker import NEIGHBOURS_OF, Candidates, admitted, fitted_weights
from nl2sql_catalog.schema import Access, Column, Table, TableName
from nl2sql_catalog.words import stems


@dataclass(frozen=True)
class Ranking:
    """The visible tables in order of their relevance to a question."""

    tables: Sequence[TableName]
    core: int
    """How many of them pass the adaptive threshold: those that the question likely needs."""

    def led_by(self, first: Sequence[TableName]) -> "Ranking":
        core = len({*first, *self.tables[: self.core]})
        return Ranking(list(dict.fromkeys([*first, *self.tables])), core) if first else self


class Search:
    """The search of a catalog for one question, before it is known what the caller may read."""

    def __init__(
        self, catalog: Catalog, question: str, semantic_scores: SemanticScores | None
    ) -> None:
        self.catalog = catalog
        self.question = question
        self._semantic_scores = semantic_scores

    def values(self, may_see: Callable[[StoredValue], bool] = bool) -> list[StoredValue]:
        index, known = self.catalog.values, self.catalog.terms.anywhere
        exact = list(filter(may_see, index.exact(self.question)))
        return [*exact, *filter(may_see, index.mistyped(self.question, exact, known))]

    def evidence(self, values: Sequence[StoredValue]) -> Evidence:
        return gather(self.catalog, self.question, self._semantic_scores, values)

    def shortlist(self, count: int) -> list[TableName]:
        """Returns the best tables by name and meaning, their neighbours, and any with a value."""
        order = best_first(self.evidence(()).fused)
        near = set().union(*(self.catalog.neighbours[n] for n in order[:NEIGHBOURS_OF]))
        numbers = order[:count] + [n for n in order[count:] if n in near][:count]
        return [self.catalog.names[n] for n in numbers] + [found.table for found in self.values()]

    def rank(self, visible: Collection[TableName], values: Sequence[StoredValue]) -> Ranking:
        """Ranks the visible tables.

        `values` must hold only visible values, or the order would tell whether a hidden one exists.
        """
        catalog, evidence = self.catalog, self.evidence(values)
        allowed = {catalog.numbers.get(name) for name in visible}
        ranked, core = [number for number in best_first(evidence.fused) if number in allowed], 1
        if ranked:
            candidates = Candidates(catalog, evidence, ranked)
            picks = candidates.pick(fitted_weights())
            picked = [candidates.tables[place] for place, _ in picks]
            ranked, core = list(dict.fromkeys(picked + ranked)), admitted(picks)
        return Ranking([catalog.names[number] for number in ranked], core)


@dataclass(frozen=True)
class Selection:
    """The tables and values that a prompt shows for one question."""

    tables: tuple[Table, ...]
    """The tables, best first, each cut down to what the caller may see."""
    values: tuple[StoredValue, ...]
    """Stored values that the question mentions."""
    renderer: Renderer
    core: int

    @property
    def text(self) -> str:
        """The tables as text, sorted by name so that prompts share a prefix that is cached."""
        ordered = sorted(self.tables, key=lambda table: table.name)
        return "\n\n".join(map(self.renderer.table, ordered))

    @property
    def names(self) -> list[str]:
        return [self.renderer.table_name(table.name) for table in self.tables]


@dataclass(frozen=True)
class Retriever:
    """A catalog as one caller may see it, from which the tables for a prompt are selected."""

    catalog: Catalog
    access: Mapping[TableName, Access]
    spelling: Spelling
    show_values: bool = True

    def select(self, search: Search, budget: int, first: Sequence[TableName] = ()) -> Selection:
        """Selects the whole visible schema if it fits, or else `first` and the best of the rest."""
        values, asked = search.values(self._may_see), set(stems(search.question))
        ranking, renderer = search.rank(self.access, values), Renderer(self.spelling, self.access)
        ranking = ranking.led_by([name for name in first if name in self.catalog.tables])
        ranked = (self.as_seen(name, asked) for name in ranking.tables)
        tables = SchemaBudget(budget, renderer, asked, values).fill(ranked, ranking.core)
        shown = {table.name for table in tables}
        values = [value for value in values if value.table in shown]
        return Selection(tuple(tables), tuple(values), renderer, ranking.core)

    @property
    def names(self) -> list[TableName]:
        """The names of the visible tables that have been indexed."""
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
        """Returns a table without the columns, values and keys that the caller may not see."""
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
    """Shows one value of a date or amount stored as text, since its format decides the SQL."""
    is_formatted = column.values and column.profile and column.profile.format not in ("", "number")
    is_wanted = is_formatted and not column.categorical and asked & set(stems(column.name))
    return replace(column, values=column.values[:1], categorical=True) if is_wanted else column
