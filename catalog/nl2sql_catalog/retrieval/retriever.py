"""Picks what a prompt says of the schema, from what the caller may read, within a budget."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from nl2sql_catalog.index.catalog import LARGE_TABLES, Catalog
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.retrieval.budget import ASSURED_TABLES, SchemaBudget, with_shared_keys
from nl2sql_catalog.retrieval.common_tables import common_tables, with_own_tables
from nl2sql_catalog.retrieval.detail import fill_in_detail, with_facts
from nl2sql_catalog.retrieval.duplicates import DistinctTables, distinct_tables
from nl2sql_catalog.retrieval.facts.declared import declared_facts
from nl2sql_catalog.retrieval.facts.related import copy_fact, related_facts
from nl2sql_catalog.retrieval.facts.sampled import listed, sampled_facts
from nl2sql_catalog.retrieval.render import BYTES_A_TOKEN, Renderer, Spelling, estimate_tokens
from nl2sql_catalog.retrieval.search import Ranking, Search
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.retrieval.supplement import Supplement
from nl2sql_catalog.retrieval.visibility import Visibility
from nl2sql_catalog.schema import Access, Column, Fact, Place, Table, TableName
from nl2sql_catalog.words import stems

# These are in the units of the reranker's scores, in which a clear winner has about 8.
PENALTY_OF_A_COPY, PENALTY_IF_SHADOWED, PENALTY_IF_EMPTY, PENALTY_OFF_PATH = 4, 6, 1.5, 0.5
SHARE_FOR_ALL_NAMES, SHARE_FOR_SOME_NAMES = 0.25, 0.08
MOST_SCHEMAS_NAMED = 5


@dataclass(frozen=True)
class Retriever:
    """A catalog as one caller may see it, from which the tables for a prompt are selected."""

    catalog: Catalog
    access: Mapping[TableName, Access]
    spelling: Spelling
    show_values: bool = True
    personal: Collection[Place] = ()
    is_detailed: bool = False
    """True for a strong model. A small one reads slowly, and gets no facts."""
    supplement: Supplement = field(default_factory=Supplement)
    _facts: dict[TableName, list[Fact]] = field(default_factory=dict, init=False)

    @cached_property
    def visibility(self) -> Visibility:
        personal = self.catalog.with_alike(self.personal)
        return Visibility(self.catalog, self.access, self.show_values, personal)

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.spelling, self.access, self.is_detailed)

    @property
    def names(self) -> list[TableName]:
        """The names of the visible tables that have been indexed."""
        return [name for name in self.access if name in self.catalog.tables]

    def select(
        self,
        search: Search,
        tokens: int,
        first: Sequence[TableName] = (),
        common: Sequence[Table] = (),
    ) -> Selection:
        """Selects the whole visible schema if it fits, or else `first` and the best of the rest.

        The `common` tables are shown whatever the question.
        """
        distinct = distinct_tables(self.catalog, self.access, search.question)
        values, asked = self._values(search), set(stems(search.question))
        ranking = self._rank(search, distinct, values)
        ranking = ranking.led_by([name for name in first if name in self.catalog.tables])
        core = ranking.tables[: ranking.core]
        ranking = ranking.led_by([*core, *self.supplement.needed_with(core, self.visibility)])
        # Past the leaders a score says little, so there the tables that people query go first.
        leaders = max(ASSURED_TABLES, ranking.core)
        rest = sorted(ranking.tables[leaders:], key=lambda name: not self.supplement.is_live(name))
        ranking = replace(ranking, tables=[*ranking.tables[:leaders], *rest])
        budget = SchemaBudget(tokens, self.renderer, asked, values)
        if self.is_detailed:
            selection = self._in_detail(budget, ranking, distinct)
        elif common:
            tables = with_own_tables(
                common, ranking.tables, ranking.core, budget, lambda n: self.as_seen(n, asked)
            )
            alike = tuple(with_shared_keys(common))
            selection = Selection(tuple(tables), (), self.renderer, ranking.core, common=alike)
        else:
            tables = budget.fill(
                (self.as_seen(name, asked) for name in ranking.tables), ranking.core
            )
            selection = Selection(tuple(tables), (), self.renderer, ranking.core)
        shown = {table.name for table in selection.tables}
        return replace(selection, values=tuple(found for found in values if found.table in shown))

    def common(self, tokens: int) -> list[Table]:
        """Returns the tables that begin each of a small model's prompts for this caller."""
        # In a large schema it is not known whether the caller may read the unlikely tables.
        if self.is_detailed or len(self.catalog.tables) > LARGE_TABLES:
            return []
        distinct = distinct_tables(self.catalog, self.access, "")
        names = (n for n in distinct.equals if not (n in distinct.shadowed or self.is_stale(n)))
        budget = SchemaBudget(tokens, self.renderer, set(), ())
        tables = [self.as_seen(name, None) for name in names]
        return common_tables(tables, budget, self.supplement.is_live)

    def rank(self, search: Search) -> Ranking:
        distinct = distinct_tables(self.catalog, self.access, search.question)
        return self._rank(search, distinct, self._values(search))

    def as_seen(self, name: TableName, asked: Set[str] | None = frozenset()) -> Table:
        """Returns a table without the columns, values and keys that the caller may not see.

        `asked` has the question's stems, and is None if the table is for every question.
        """
        indexed = self.catalog.tables[name]
        learnt = list(self.supplement.keys(indexed, self.visibility))
        table = self.visibility.table(name, learnt)
        if self.is_detailed:
            return table
        # Each listed key tempts a small model to join, so it gets a guess only where none is known.
        known = self.catalog.with_declared_keys
        keys = (
            key
            for key in table.foreign_keys
            if key in learnt or not (key.inferred and {name, key.parent} <= known)
        )
        columns = (_with_example(column, asked) for column in table.columns)
        rules = filter(self.visibility.allows, self.supplement.rules(indexed, self.visibility))
        return replace(table, columns=tuple(columns), foreign_keys=tuple(keys), facts=tuple(rules))

    def facts(self, name: TableName) -> list[Fact]:
        """Returns all that the caller may be told of a table, the most useful first."""
        if name not in self._facts:
            table = self.catalog.tables[name]
            facts = (
                *self.supplement.rules(table, self.visibility),
                *self.supplement.observations(table, self.visibility),
                *related_facts(table, self.catalog, self.renderer),
                *declared_facts(table, self.visibility.personal_columns, self.spelling),
                *sampled_facts(table, self.spelling),
            )
            self._facts[name] = list(filter(self.visibility.allows, facts))
        return self._facts[name]

    def in_detail(self, names: Sequence[TableName], tokens: int, question: str) -> list[Table]:
        """Returns some tables with as many of their columns and facts as fit."""
        budget = SchemaBudget(tokens, self.renderer, set(stems(question)), ())
        tables = budget.leaders(map(self._with_essentials, names), len(names))
        room = tokens - sum(estimate_tokens(self.renderer.table(table)) for table in tables)
        return with_facts(tables, self.facts, room, long_lists=room)[0]

    def _values(self, search: Search) -> list[StoredValue]:
        values = search.values(self.visibility.allows_value)
        if self.is_detailed:
            # A strong model finds short codes in the lists, and "de" need not mean 'DE'.
            values = [v for v in values if len(v.value.strip()) > 2 or v.value in search.question]
            values += search.values_by_words(self.visibility.allows_value)
        return list(dict.fromkeys(values))

    def _rank(self, search: Search, distinct: DistinctTables, values: list[StoredValue]) -> Ranking:
        def penalty(name: TableName) -> float:
            penalties = {
                PENALTY_OF_A_COPY: self.is_stale(name),
                PENALTY_IF_SHADOWED: name in distinct.shadowed,
                PENALTY_IF_EMPTY: has_rows and self._is_empty(name),
                PENALTY_OFF_PATH: has_path and not self.access[name].on_path,
            }
            own = sum(amount for amount, applies in penalties.items() if applies)
            return own + self.supplement.penalty(name)

        # Where most tables are empty, as before a first load, that says nothing against one.
        has_rows = 2 * sum(map(self._is_empty, distinct.equals)) < len(distinct.equals)
        has_path = any(self.access[name].on_path for name in distinct.equals)
        return search.rank(distinct.equals, [*values, *self._coded(values)], penalty)

    def _coded(self, values: Sequence[StoredValue]) -> Iterator[StoredValue]:
        """Credits a label that the question has to the columns which hold its code."""
        for found in values:
            for table, column in self.catalog.coded_by.get((found.table, found.value), ()):
                if self.visibility.allows_value(coded := StoredValue(table, column, found.value)):
                    yield coded

    def is_stale(self, name: TableName) -> bool:
        fact = copy_fact(name, self.catalog, self.renderer)
        return bool(fact and self.visibility.allows(fact))

    def _is_empty(self, name: TableName) -> bool:
        return self.catalog.tables[name].is_empty and not self.visibility.is_protected(name)

    def _in_detail(
        self, budget: SchemaBudget, ranking: Ranking, distinct: DistinctTables
    ) -> Selection:
        def tables(names: Sequence[TableName]) -> Iterator[Table]:
            return (self._with_essentials(name, distinct.equals.get(name, ())) for name in names)

        # In a large schema it is not known whether the caller may read the unlikely tables.
        is_complete = len(self.catalog.tables) <= LARGE_TABLES and not distinct.depends_on_question
        if is_complete and (whole := self._whole(tables(ranking.tables), budget.tokens)):
            return Selection(tuple(whole), (), self.renderer, ranking.core, unchanging="tables")
        directory = self._directory(sorted(distinct.equals)) if is_complete else []
        has_all = (
            0 < estimate_tokens(", ".join(directory)) - 1 <= SHARE_FOR_ALL_NAMES * budget.tokens
        )
        room = (
            estimate_tokens(", ".join(directory))
            if has_all
            else int(SHARE_FOR_SOME_NAMES * budget.tokens)
        )
        budget = replace(budget, tokens=budget.tokens - room)
        chosen = fill_in_detail(budget, tables(ranking.tables), ranking.core, self.facts)
        if not has_all:
            shown = {table.name for table in chosen}
            others = [name for name in ranking.tables if name not in shown][:room]
            directory = listed(self._directory(others), int(room * BYTES_A_TOKEN))
        return Selection(
            tables=tuple(chosen),
            values=(),
            renderer=self.renderer,
            core=ranking.core,
            directory=", ".join(directory),
            unchanging="directory" if has_all else "",
        )

    def _whole(self, tables: Iterator[Table], room: int) -> list[Table]:
        """Returns all the tables with all their facts, or none if they do not fit."""
        whole = []
        for table in tables:
            others = (fact for fact in self.facts(table.name) if not fact.is_essential)
            longest = (replace(fact, text=fact.longer_text or fact.text) for fact in others)
            whole.append(replace(table, facts=(*table.facts, *longest)))
            if (room := room - estimate_tokens(self.renderer.table(whole[-1])) - 1) < 0:
                return []
        return with_shared_keys(whole)

    def _with_essentials(self, name: TableName, other_schemas: Sequence[str] = ()) -> Table:
        facts = [fact for fact in self.facts(name) if fact.is_essential]
        if other_schemas:
            named = ", ".join(map(self.spelling.name, other_schemas[:MOST_SCHEMAS_NAMED]))
            more = len(other_schemas[MOST_SCHEMAS_NAMED:])
            text = f"other schemas have a table like it, with rows of their own: {named}"
            text += f" and {more} more" if more else ""
            facts.append(Fact(name, "", text, "catalog", is_essential=True))
        return replace(self.as_seen(name), facts=tuple(facts))

    def _directory(self, names: Sequence[TableName]) -> list[str]:
        def entry(name: TableName) -> str:
            mark = " (stale)" if self.is_stale(name) else " (empty)" if self._is_empty(name) else ""
            return self.renderer.table_name(name) + mark

        return list(map(entry, names))


def _with_example(column: Column, asked: Set[str] | None) -> Column:
    """Shows one value of a date or amount stored as text, since its format decides the SQL."""
    is_formatted = column.values and column.profile and column.profile.format not in ("", "number")
    is_asked = asked is None or not asked.isdisjoint(stems(column.name))
    is_wanted = is_formatted and not column.categorical and is_asked
    return replace(column, values=column.values[:1], categorical=True) if is_wanted else column
