"""Brings a company's rules and the observations of its queries into one question's retrieval."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log10

from nl2sql_catalog.retrieval.render import Spelling
from nl2sql_catalog.retrieval.supplement import Supplement
from nl2sql_catalog.retrieval.visibility import Visibility
from nl2sql_catalog.schema import Fact, ForeignKey, Table, TableName
from nl2sql_catalog.words import stems
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.knowledge.rule_facts import rule_facts
from nl2sql_engine.learning.observation import Kind, Observation, Observations
from nl2sql_engine.learning.observed_facts import observed_facts, visible

PENALTY_IF_UNUSED = 0.5
MEASURES_FOLLOWED = 2
TABLES_FOLLOWED = 3
MOST_STEPS_TO_A_FILTER = 3
MOST_FILTERING_TABLES = 1
MOST_TABLES_ADDED = 5


@dataclass(frozen=True)
class Company(Supplement):
    """The knowledge file and the observations of one database, as they bear on a question."""

    question: str
    knowledge: Knowledge
    learnt: Observations
    spelling: Spelling

    def rules(self, table: Table, visibility: Visibility) -> Iterable[Fact]:
        return rule_facts(table, self.knowledge, visibility, self.spelling)

    def observations(self, table: Table, visibility: Visibility) -> Iterable[Fact]:
        entries = self.knowledge.by_table.get(table.name, ())
        ruled = [e.columns[0][0] for e in entries if any(meaning for _, meaning in e.values)]
        return observed_facts(table, self.learnt, visibility, ruled)

    def keys(self, table: Table, visibility: Visibility) -> Iterable[ForeignKey]:
        joins = visible(self.learnt, table, visibility, "join")
        return filter(None, (join.finding.key for join in joins))

    def penalty(self, table: TableName) -> float:
        """Ranks live tables up a little. A table that no query reads may still be needed."""
        support = sum(each.support for each in self.learnt.of(table, "read", "use"))
        return -log10(1 + support) if support else PENALTY_IF_UNUSED * bool(self.learnt.all)

    def is_live(self, table: TableName) -> bool:
        return bool(self.learnt.of(table, "read"))

    def needed_with(self, core: Sequence[TableName], visibility: Visibility) -> Sequence[TableName]:
        def seen(table: TableName, *kinds: Kind) -> list[Observation]:
            indexed = visibility.catalog.tables.get(table)
            return visible(self.learnt, indexed, visibility, *kinds) if indexed else []

        named = [m for m in self._named_measures if m in seen(m.finding.table, "measure")]
        measures = [measure.finding for measure in named[:MEASURES_FOLLOWED]]
        needed = [table for m in measures for table, _ in ((m.table, ""), *m.names)]
        for table in dict.fromkeys([*core[:TABLES_FOLLOWED], *needed]):
            needed += self._way_to_a_filter(table, visibility)
            needed += [t for each in seen(table, "inherited filter") for t, _ in each.finding.names]
        # Most reports join these, whatever they are about.
        needed = self._inherited_from[:MOST_FILTERING_TABLES] + needed
        new = (table for table in needed if table not in core and table in visibility.access)
        return list(dict.fromkeys(new))[:MOST_TABLES_ADDED]

    @property
    def named_tables(self) -> set[TableName]:
        """The tables that the best supported filters and the question's measures name."""
        filters = (each for each in self.learnt.all if each.is_strong)
        own = (*filters, *self._named_measures[:MEASURES_FOLLOWED])
        return {table for each in own for table, _ in each.finding.places}

    @cached_property
    def _named_measures(self) -> list[Observation]:
        """The measures that have at least half their name in the question, the fullest first."""
        asked, shares = set(stems(self.question)), {}
        for each in self.learnt.all:
            if each.finding.kind == "measure" and (own := set(stems(each.finding.name))):
                shares[each] = len(own & asked) / len(own)
        return sorted((m for m in shares if shares[m] >= 0.5), key=lambda m: -shares[m])

    def _way_to_a_filter(self, start: TableName, visibility: Visibility) -> list[TableName]:
        """Follows keys to the nearest parent whose filter other tables inherit."""
        ways = [[start]]
        for _ in range(MOST_STEPS_TO_A_FILTER if self._inherited_from else 0):
            last = {way[-1]: way for way in ways}
            ways = [[*way, p] for end, way in last.items() for p in self._parents(end, visibility)]
            if way := next((way for way in ways if way[-1] in self._inherited_from), None):
                return way
        return []

    def _parents(self, name: TableName, visibility: Visibility) -> Iterator[TableName]:
        if name in visibility.catalog.tables and name in visibility.access:
            learnt = self.keys(visibility.catalog.tables[name], visibility)
            yield from (key.parent for key in visibility.table(name, learnt).foreign_keys)

    @cached_property
    def _inherited_from(self) -> list[TableName]:
        """The tables whose filters others inherit, the best supported first."""
        inherited = (e.finding for e in self.learnt.all if e.finding.kind == "inherited filter")
        return list(dict.fromkeys(finding.names[0][0] for finding in inherited))
