"""Searches and describes the part of a schema that a caller may see."""

from collections.abc import Sequence
from dataclasses import dataclass

from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.search import Search
from nl2sql_catalog.retrieval.supplement import OBSERVED, RULE
from nl2sql_catalog.schema import Fact, Table, TableName
from nl2sql_catalog.words import has_name, stems
from nl2sql_engine.caller import Caller
from nl2sql_engine.finding.preparation import Preparation
from nl2sql_engine.generation.company import Company

MOST_BY_MEANING = 5


@dataclass(frozen=True)
class Hit:
    """A table that a search has found, with those of its columns that have the words."""

    table: Table
    columns: Sequence[str] = ()
    has_words: bool = True
    """False if it is only the nearest in meaning."""


@dataclass(frozen=True)
class SchemaBrowser:
    """The part of the engine behind the console's page on the schema."""

    preparation: Preparation

    async def visible(self, caller: Caller, words: str = "") -> Retriever:
        """Returns the schema as the caller may see it, with all facts, rules and observations."""
        parts = self.preparation
        session = await parts.dialect.open(caller)
        database = session.scope.database
        knowledge = await parts.knowledge_store.current(database)
        indexer = parts.indexer_for(database)
        epoch = await session.epoch() if indexer.is_large else None
        learnt = await parts.observation_store.current(database)
        return Retriever(
            await indexer.current(epoch and epoch + knowledge.revision),
            await session.access(),
            parts.dialect,
            parts.show_values,
            personal=knowledge.personal_columns,
            is_detailed=True,
            supplement=Company(words, knowledge, learnt, parts.dialect),
        )

    async def search(self, words: str, visible: Retriever, database: str) -> list[Hit]:
        """Ranks as for a question, but what has the very words goes first."""
        catalog, typed, wanted = visible.catalog, words.strip().lower(), set(stems(words))
        semantic = self.preparation.indexer_for(database).semantic
        ranking = visible.rank(Search(catalog, words, await semantic.scores(catalog, words)))
        places = {name: place for place, name in enumerate(ranking.tables)}
        found: list[tuple[int, int, Hit]] = []
        for name in visible.names:
            table, place = catalog.tables[name], places.get(name, len(places))
            columns = [
                column
                for column in table.columns
                if visible.access[name].allows(column.name)
                if _has(f"{column.name} {column.comment}", typed, wanted)
            ]
            tests = [
                typed in (name.name.lower(), str(name).lower()),
                bool(wanted) and wanted == set(stems(name.name)),
                any(column.name.lower() == typed for column in columns) and "_" in typed,
                _has(name.name, typed, wanted),
                bool(columns) or _has(table.comment, typed, wanted),
                place < min(ranking.core, MOST_BY_MEANING),
            ]
            if any(tests):
                hit = Hit(table, [column.name for column in columns], any(tests[:-1]))
                found.append((tests.index(True), place, hit))
        return [hit for *_, hit in sorted(found, key=lambda each: each[:2])]


def _has(text: str, typed: str, wanted: set[str]) -> bool:
    folded = text.lower()
    if typed in folded:
        return True
    # Stemming every column of a large schema would be slow.
    may_have = bool(wanted) and all(word[:3] in folded for word in wanted)
    return may_have and wanted <= set(stems(text))


def knowledge_behind(sql: str, tables: Sequence[TableName], visible: Retriever) -> list[Fact]:
    """Returns the rules and observations of these tables whose columns the SQL all has."""

    def is_used(fact: Fact) -> bool:
        columns = {fact.column, *(column for _, column in fact.names)} - {""}
        is_within = all(table in tables for table, _ in fact.names)
        return bool(columns) and is_within and all(has_name(sql, column) for column in columns)

    facts = (fact for name in tables if name in visible.names for fact in visible.facts(name))
    return [fact for fact in facts if fact.source in (RULE, OBSERVED) and is_used(fact)]
