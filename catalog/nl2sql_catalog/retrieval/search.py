"""Ranks the tables of a catalog for one question."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from nl2sql_catalog.index.catalog import Catalog, SemanticScores
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.retrieval.ranking import Evidence, best_first, gather
from nl2sql_catalog.retrieval.reranker import NEIGHBOURS_OF, Candidates, admitted, fitted_weights
from nl2sql_catalog.schema import TableName

LEAST_PENALTY_TO_COME_LAST = 1
MOST_TABLES_JUDGED = 200

MaySee = Callable[[StoredValue], bool]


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

    def values(self, may_see: MaySee = bool) -> list[StoredValue]:
        """Returns the values that the question has whole, perhaps mistyped."""
        index, known = self.catalog.values, self.catalog.terms.anywhere
        exact = list(filter(may_see, index.exact(self.question, self.catalog.terms.in_any_name)))
        return [*exact, *filter(may_see, index.mistyped(self.question, exact, known))]

    def values_by_words(self, may_see: MaySee = bool) -> list[StoredValue]:
        """Returns the values of which it has some words, and those within JSON and arrays."""
        found = self.catalog.value_words.find(
            self.question, may_see, self.catalog.terms.in_any_name
        )
        return list(dict.fromkeys(found))

    def evidence(self, values: Sequence[StoredValue]) -> Evidence:
        return gather(self.catalog, self.question, self._semantic_scores, values)

    def shortlist(self, count: int) -> set[str]:
        """Returns the names of the best tables, of their neighbours, and of any with a value.

        The names have no schema, so the same table of many tenants counts once.
        """
        names, order = self.catalog.names, best_first(self.evidence(()).fused)
        ranked = list(dict.fromkeys(names[number].name for number in order))
        leaders = set(ranked[:NEIGHBOURS_OF])
        neighbours = (self.catalog.neighbours[n] for n in order if names[n].name in leaders)
        near = {names[number].name for own in neighbours for number in own}
        with_values = [found.table for found in self.values() + self.values_by_words()]
        parents = (self.catalog.tables[names[number]].inherits for number in order[:count])
        others = (table.name for table in (*with_values, *parents) if table)
        return {
            *ranked[:count],
            *[name for name in ranked[count:] if name in near][:count],
            *others,
        }

    def rank(
        self,
        visible: Collection[TableName],
        values: Sequence[StoredValue],
        penalty: Callable[[TableName], float] = lambda _: 0,
    ) -> Ranking:
        """Ranks the visible tables.

        `values` must hold only visible values, or the order would tell whether a hidden one exists.
        """
        catalog, evidence = self.catalog, self.evidence(values)
        allowed = {catalog.numbers.get(name) for name in visible}
        ranked, core = [number for number in best_first(evidence.fused) if number in allowed], 1
        if ranked:
            candidates = Candidates(catalog, evidence, ranked)
            likely = {*candidates.tables, *ranked[:MOST_TABLES_JUDGED]}
            penalties = {number: penalty(catalog.names[number]) for number in likely}
            picks = candidates.pick(fitted_weights(), [penalties[n] for n in candidates.tables])
            picked = [candidates.tables[place] for place, _ in picks]
            ranked.sort(key=lambda number: penalties.get(number, 0) > LEAST_PENALTY_TO_COME_LAST)
            ranked, core = list(dict.fromkeys(picked + ranked)), admitted(picks)
        return Ranking([catalog.names[number] for number in ranked], core)
