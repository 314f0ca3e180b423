"""One database's part of the stored index."""

import json
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nl2sql_catalog.postgres.connect import CONNECTION_ERRORS
from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.store.store import Store

Vector = NDArray[np.float32]

TURN_SECONDS = 120
_HERE = "source = $1 AND database = $2"
_HEAD = f"SELECT fingerprint, sampled_at FROM nl2sql_index.catalogs WHERE {_HERE}"


@dataclass(frozen=True)
class Snapshot:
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
    def __init__(self, store: Store, source: str, database: str) -> None:
        self._store = store
        self._key = (source, database)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """One replica indexes at a time. That only saves work, so none waits for ever."""
        async with self._store.own_connection() as connection:
            lock = "SELECT pg_advisory_lock(hashtext($1), hashtext($2))"
            with suppress(*CONNECTION_ERRORS):
                await connection.execute(lock, *self._key, timeout=TURN_SECONDS)
            yield

    async def head(self) -> tuple[str, datetime] | None:
        """Its fingerprint, and when it was sampled."""
        async with self._store.connection() as connection:
            head = await connection.fetchrow(_HEAD, *self._key)
        return (head[0], head[1]) if head else None

    async def load(self, fingerprint_prefix: str) -> Snapshot | None:
        """None if there is no index, or one built in another format or with other settings."""
        async with (
            self._store.connection() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            head = await connection.fetchrow(_HEAD, *self._key)
            if head is None or not head["fingerprint"].startswith(fingerprint_prefix):
                return None
            rows = await connection.fetch(
                f"SELECT definition FROM nl2sql_index.tables WHERE {_HERE}", *self._key
            )
        tables = sorted((Table.from_json(json.loads(row[0])) for row in rows), key=lambda t: t.name)
        return Snapshot({table.name: table for table in tables}, *head)

    async def save(
        self, snapshot: Snapshot, old: Snapshot | None, same_text: Collection[TableName]
    ) -> None:
        """Replace the index at one stroke. Tables in `same_text` keep their embedding."""
        async with self._store.connection() as connection, connection.transaction():
            stored = await connection.fetchval(
                f"SELECT fingerprint FROM nl2sql_index.catalogs WHERE {_HERE} FOR UPDATE",
                *self._key,
            )
            kept = (
                old.tables if old and old.fingerprint == stored else {}
            )  # Or another has written.
            definitions = (
                (*self._key, *name, json.dumps(asdict(table)), bool(kept) and name in same_text)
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

    async def embeddings(self, embedder: str) -> dict[TableName, Vector]:
        async with self._store.connection() as connection:
            rows = await connection.fetch(
                f"""SELECT schema, name, vector_send(embedding) FROM nl2sql_index.tables
                WHERE {_HERE} AND embedder = $3""",
                *self._key,
                embedder,
            )
        return {TableName(schema, name): _vector(packed) for schema, name, packed in rows}

    async def word_embeddings(self, embedder: str, words: Sequence[str]) -> dict[str, Vector]:
        async with self._store.connection() as connection:
            rows = await connection.fetch(
                """SELECT word, vector_send(embedding) FROM nl2sql_index.words
                WHERE embedder = $1 AND word = ANY($2)""",
                embedder,
                words,
            )
        return {word: _vector(packed) for word, packed in rows}

    async def save_word_embeddings(self, embedder: str, vectors: Mapping[str, Vector]) -> None:
        async with self._store.connection() as connection:
            await connection.executemany(
                """INSERT INTO nl2sql_index.words VALUES ($1, $2, $3::real[]::vector)
                ON CONFLICT DO NOTHING""",
                [(embedder, word, vector.tolist()) for word, vector in sorted(vectors.items())],
            )

    async def save_embeddings(self, embedder: str, vectors: Mapping[TableName, Vector]) -> None:
        async with self._store.connection() as connection:
            await connection.executemany(
                f"""UPDATE nl2sql_index.tables SET embedder = $3, embedding = $6::real[]::vector
                WHERE {_HERE} AND schema = $4 AND name = $5""",
                [
                    (*self._key, embedder, *name, vector.tolist())
                    for name, vector in vectors.items()
                ],
            )


def _vector(packed: bytes) -> Vector:
    """pgvector's binary form: four bytes of header, then the numbers."""
    return np.frombuffer(packed, ">f4", offset=4).astype(np.float32)
