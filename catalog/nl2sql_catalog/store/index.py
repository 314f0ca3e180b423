"""One database's part of the stored index."""

import json
import math
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from nl2sql_catalog.databases.postgres.connect import CONNECTION_ERRORS
from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.store.store import Store

Embedding = NDArray[np.float32]

LOCK_SECONDS = 120
_TABLE = TypeAdapter(Table)
_HERE = "source = $1 AND database = $2"
_HEAD = f"SELECT fingerprint, sampled_at FROM nl2sql_index.catalogs WHERE {_HERE}"


@dataclass(frozen=True)
class Snapshot:
    """The tables of one database at one moment, as the store keeps them."""

    tables: Mapping[TableName, Table]
    fingerprint: str
    sampled_at: datetime

    @property
    def head(self) -> tuple[str, datetime]:
        return self.fingerprint, self.sampled_at

    @cached_property
    def lacks_samples(self) -> bool:
        return any(table.unsampled for table in self.tables.values())


class StoredIndex:
    """The store's copy of one database's index, with its embeddings."""

    def __init__(self, store: Store, source: str, database: str) -> None:
        self._store = store
        self._key = (source, database)

    @asynccontextmanager
    async def lock(self) -> AsyncIterator[None]:
        """Lets one replica index at a time. That only saves work, so none waits for ever."""
        async with self._store.own_connection() as connection:
            lock = "SELECT pg_advisory_lock(hashtext($1), hashtext($2))"
            with suppress(*CONNECTION_ERRORS):
                await connection.execute(lock, *self._key, timeout=LOCK_SECONDS)
            yield

    async def head(self) -> tuple[str, datetime] | None:
        """Returns the stored index's fingerprint, and when it was sampled."""
        async with self._store.connection() as connection:
            head = await connection.fetchrow(_HEAD, *self._key)
        return (head[0], head[1]) if head else None

    async def load(self, fingerprint_prefix: str) -> Snapshot | None:
        """Returns the index, or None if there is none in this format and with these settings."""
        async with (
            self._store.connection(is_bulk=True) as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            head = await connection.fetchrow(_HEAD, *self._key)
            if head is None or not head["fingerprint"].startswith(fingerprint_prefix):
                return None
            rows = await connection.fetch(
                f"SELECT definition FROM nl2sql_index.tables WHERE {_HERE}", *self._key
            )
        tables = sorted((_TABLE.validate_json(row[0]) for row in rows), key=lambda t: t.name)
        return Snapshot({table.name: table for table in tables}, *head)

    async def save(
        self, snapshot: Snapshot, old: Snapshot | None, same_text: Collection[TableName]
    ) -> None:
        """Replaces the index in one transaction. Tables in `same_text` keep their embedding."""
        async with self._store.connection(is_bulk=True) as connection, connection.transaction():
            stored = await connection.fetchval(
                f"SELECT fingerprint FROM nl2sql_index.catalogs WHERE {_HERE} FOR UPDATE",
                *self._key,
            )
            # If another replica has written since, nothing that we knew can be taken as stored.
            kept = old.tables if old and old.fingerprint == stored else {}
            definitions = (
                (*self._key, *name, _as_json(table), bool(kept) and name in same_text)
                for name, table in snapshot.tables.items()
                if table != kept.get(name)
            )
            await connection.execute(
                """INSERT INTO nl2sql_index.catalogs VALUES ($1, $2, $3, $4)
                ON CONFLICT (source, database) DO UPDATE SET fingerprint = $3, sampled_at = $4""",
                *self._key,
                snapshot.fingerprint,
                snapshot.sampled_at,
            )
            await connection.execute(
                f"""DELETE FROM nl2sql_index.tables WHERE {_HERE}
                AND (schema, name) NOT IN (SELECT * FROM unnest($3::text[], $4::text[]))""",
                *self._key,
                [name.schema for name in snapshot.tables],
                [name.name for name in snapshot.tables],
            )
            await connection.executemany(
                """INSERT INTO nl2sql_index.tables AS old VALUES ($1, $2, $3, $4, $5)
                ON CONFLICT (source, database, schema, name) DO UPDATE
                SET definition = $5, embedder = CASE WHEN $6 THEN old.embedder END
                WHERE old.definition::text <> $5::text OR NOT $6""",
                definitions,
            )

    async def embeddings(self, embedder: str) -> dict[TableName, Embedding]:
        async with self._store.connection(is_bulk=True) as connection:
            rows = await connection.fetch(
                f"""SELECT schema, name, embedding FROM nl2sql_index.tables
                WHERE {_HERE} AND embedder = $3""",
                *self._key,
                embedder,
            )
        return {TableName(schema, name): vector.to_numpy() for schema, name, vector in rows}

    async def similarities(self, embedder: str, question: Embedding) -> dict[TableName, float]:
        """Returns the cosine similarity of each table to the question."""
        async with self._store.connection() as connection:
            rows = await connection.fetch(
                f"""SELECT schema, name, 1 - (embedding <=> $4) FROM nl2sql_index.tables
                WHERE {_HERE} AND embedder = $3""",
                *self._key,
                embedder,
                question,
            )
        # A vector of zeros has no direction, for which pgvector gives NaN.
        return {TableName(row[0], row[1]): 0 if math.isnan(row[2]) else row[2] for row in rows}

    async def word_embeddings(self, embedder: str, words: Sequence[str]) -> dict[str, Embedding]:
        async with self._store.connection(is_bulk=True) as connection:
            rows = await connection.fetch(
                """SELECT word, embedding FROM nl2sql_index.words
                WHERE embedder = $1 AND word = ANY($2)""",
                embedder,
                words,
            )
        return {word: vector.to_numpy() for word, vector in rows}

    async def save_word_embeddings(self, embedder: str, vectors: Mapping[str, Embedding]) -> None:
        async with self._store.connection(is_bulk=True) as connection:
            await connection.executemany(
                """INSERT INTO nl2sql_index.words VALUES ($1, $2, $3)
                ON CONFLICT DO NOTHING""",
                [(embedder, word, vector) for word, vector in sorted(vectors.items())],
            )

    async def save_embeddings(self, embedder: str, vectors: Mapping[TableName, Embedding]) -> None:
        async with self._store.connection(is_bulk=True) as connection:
            await connection.executemany(
                f"""UPDATE nl2sql_index.tables SET embedder = $3, embedding = $6
                WHERE {_HERE} AND schema = $4 AND name = $5""",
                [(*self._key, embedder, *name, vector) for name, vector in vectors.items()],
            )


def _as_json(table: Table) -> str:
    return json.dumps(_TABLE.dump_python(table, mode="json", exclude_defaults=True))
