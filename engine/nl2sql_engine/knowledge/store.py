"""Keeps each database's knowledge file in the store."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from nl2sql_catalog.schema import TableName
from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.knowledge.entries import Knowledge, KnowledgeEntry, is_read, mentions, stemmed
from nl2sql_engine.memory.pins import FIELDS, Pin, locked, put, retire
from nl2sql_engine.question import canonical

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

_LATEST = """FROM nl2sql.knowledge WHERE source = $1 AND database = $2
    ORDER BY imported_at DESC LIMIT 1"""
_PUBLISHED = f"""SELECT {FIELDS} FROM nl2sql.pins
    WHERE scope = $1 AND origin NOT IN ('model', 'paraphrase') AND retired_at IS NULL ORDER BY id"""
_LAST_IMPORTED = """SELECT sql FROM nl2sql.pins
    WHERE key = $1 AND published_to = $2 AND origin = 'knowledge' ORDER BY pinned_at DESC LIMIT 1"""


class KnowledgeStore:
    """The store's knowledge files for one source, with the latest of each held in memory."""

    def __init__(self, store: Store, source: str) -> None:
        self._store = store
        self._source = source
        self._known: dict[str, tuple[str, Knowledge]] = {}

    async def current(self, database: str) -> Knowledge:
        async with self._store.connection() as connection:
            return await self._current(connection, database)

    async def exported(self, database: str) -> tuple[str | None, list[Pin]]:
        """Returns the file as it was imported, and all published examples that are in force."""
        async with self._store.connection(is_bulk=True) as connection:
            file = await connection.fetchval(f"SELECT file {_LATEST}", self._source, database)
            rows = await connection.fetch(_PUBLISHED, Scope(self._source, database).json)
        return file, list(map(Pin.from_row, rows))

    async def replace(
        self, database: str, file: str, knowledge: Knowledge, examples: Sequence[Pin]
    ) -> tuple[int, list[str]]:
        """Imports a file in one transaction. Returns how many pins it flagged, and what changed."""
        scope = Scope(self._source, database)
        async with self._store.connection(is_bulk=True) as connection, connection.transaction():
            await locked(connection, scope, "")
            before = await self._current(connection, database)
            await connection.execute(
                """INSERT INTO nl2sql.knowledge (source, database, file, entries, revision)
                VALUES ($1, $2, $3, $4, $5)""",
                self._source,
                database,
                file,
                json.dumps([asdict(entry) for entry in knowledge.entries]),
                knowledge.revision,
            )
            flagged = await _flag(connection, scope, {*before.entries} ^ {*knowledge.entries})
            gone = {e.label for e in before.entries} - {e.label for e in knowledge.entries}
            news = [f"removed the {label}" for label in sorted(gone)]
            return flagged, news + await _publish(connection, scope, examples)

    async def _current(self, connection: StoreConnection, database: str) -> Knowledge:
        revision, knowledge = self._known.get(database, ("", Knowledge()))
        row = await connection.fetchrow(
            f"SELECT revision, CASE WHEN revision <> $3 THEN entries END {_LATEST}",
            self._source,
            database,
            revision,
        )
        if row and row[0] != revision:
            knowledge = Knowledge([KnowledgeEntry.from_json(entry) for entry in json.loads(row[1])])
            self._known[database] = row[0], knowledge
        return knowledge if row else Knowledge()


class CandidateKnowledge(KnowledgeStore):
    """A store that answers with a file which has not been imported, so that it can be tried."""

    def __init__(self, store: Store, source: str, candidate: Knowledge) -> None:
        super().__init__(store, source)
        self._candidate = candidate

    async def current(self, database: str) -> Knowledge:
        return self._candidate


async def _publish(connection: StoreConnection, scope: Scope, examples: Sequence[Pin]) -> list[str]:
    why, news, kept = "the knowledge file changed", [], set()

    def tell(what: str, pin: Pin) -> None:
        news.append(f"{what} pin {pin.id} for {pin.published_to}: {pin.question}")

    for example in examples:
        current = await locked(connection, scope, example.question, example.published_to)
        if current and current.sql != example.sql:
            key = scope.key(canonical(example.question))
            last = await connection.fetchval(_LAST_IMPORTED, key, example.published_to)
            if current.origin == "published" and last == example.sql:
                tell("kept a correction that the file lacks,", current)
                continue
            tell("replaced", current)
        kept.add((await put(connection, scope, example, why)).id)
    for pin in map(Pin.from_row, await connection.fetch(_PUBLISHED, scope.json)):
        if pin.origin == "knowledge" and pin.id not in kept:
            await retire(connection, pin, why)
            tell("retired", pin)
    return news


async def _flag(connection: StoreConnection, scope: Scope, changed: set[KnowledgeEntry]) -> int:
    """Flags the pins that use a changed entry or a new rule, or have a newly defined word."""
    if not changed:
        return 0
    flags = {}
    rules = [entry for entry in changed if entry.has_rule]
    async for id, question, definitions, sql, tables in connection.cursor(
        """SELECT id, question, definitions, sql, tables FROM nl2sql.pins
        WHERE scope @> $1 AND retired_at IS NULL AND origin <> 'knowledge'""",
        scope.json,
    ):
        used, words = json.loads(definitions), stemmed(question)
        read = [TableName(*name) for name in json.loads(tables)]
        labels = {e.label for e in changed if e.label in used or mentions(e, words)}
        labels |= {entry.label for entry in rules if is_read(entry, sql, read)}
        if labels:
            flags[id] = f"changed since: {', '.join(sorted(labels))}"
    await connection.executemany("UPDATE nl2sql.pins SET flag = $2 WHERE id = $1", flags.items())
    return len(flags)
