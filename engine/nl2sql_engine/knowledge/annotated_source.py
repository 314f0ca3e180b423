"""Shows the indexer a schema with the team's descriptions, synonyms and joins written into it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName, digest
from nl2sql_catalog.source import Reader, Source
from nl2sql_engine.knowledge.entries import Knowledge, KnowledgeEntry
from nl2sql_engine.knowledge.store import KnowledgeStore


@dataclass(frozen=True)
class AnnotatedSource:
    """A `Source` whose tables carry the descriptions and joins of the knowledge file."""

    source: Source
    knowledge_store: KnowledgeStore

    @asynccontextmanager
    async def open(self, database: str) -> AsyncIterator[Reader]:
        knowledge = await self.knowledge_store.current(database)
        async with self.source.open(database) as reader:
            yield _AnnotatedReader(reader, knowledge) if knowledge.entries else reader


@dataclass(frozen=True)
class _AnnotatedReader:
    reader: Reader
    knowledge: Knowledge

    async def fingerprint(self) -> str:
        return f"{await self.reader.fingerprint()}/{self.knowledge.revision}"

    async def tables(self) -> list[Table]:
        tables = {table.name: table for table in await self.reader.tables()}
        about = self.knowledge.by_table
        return [
            _annotated(table, [e for e in about.get(name, ()) if _still_fits(e, tables)])
            for name, table in tables.items()
        ]

    async def sample(self, table: Table, values_kept: int) -> Table:
        return await self.reader.sample(table, values_kept)


def _still_fits(entry: KnowledgeEntry, tables: Mapping[TableName, Table]) -> bool:
    return all(name in tables for name in entry.tables) and all(
        set(columns) <= {column.name for column in tables[name].columns}
        for name, columns in zip(entry.tables, entry.columns, strict=False)
    )


def _annotated(table: Table, entries: Sequence[KnowledgeEntry]) -> Table:
    notes = {entry.columns: entry for entry in entries if entry.kind != "join"}
    rulings = [(entry.columns, entry.personal) for entry in entries if entry.personal is not None]
    joins = (
        ForeignKey(entry.columns[0], entry.tables[1], entry.columns[1])
        for entry in entries
        if entry.kind == "join"
    )
    return replace(
        table,
        comment=_comment(table.comment, notes.get(())),
        columns=tuple(
            _annotated_column(column, notes.get(((column.name,),))) for column in table.columns
        ),
        revision=digest([table.revision, rulings]) if rulings else table.revision,
        foreign_keys=tuple(dict.fromkeys([*table.foreign_keys, *joins])),
    )


def _annotated_column(column: Column, entry: KnowledgeEntry | None) -> Column:
    if entry and entry.personal is not None:
        column = replace(column, personal=entry.personal, is_cleared=not entry.personal)
    return replace(column, comment=_comment(column.comment, entry))


def _comment(own: str, entry: KnowledgeEntry | None) -> str:
    """Joins synonyms and a description. Synonyms go first, since a long comment may be cut."""
    if entry is None:
        return own
    synonyms = f"also called {', '.join(entry.synonyms)}" if entry.synonyms else ""
    return "; ".join(part for part in (synonyms, entry.description or own) if part)
