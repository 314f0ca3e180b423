"""One database's part of the stored index."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.store.store import Store

Vector = Sequence[float]

_HERE = "source = $1 AND database = $2"


@dataclass(frozen=True)
class Snapshot:
    tables: Mapping[TableName, Table]
    fingerprint: str
    sampled_at: datetime


class StoredIndex:
    def __init__(self, store: Store, source: str, database: str) -> None:
        self._store = store
        self._key = (source, database)

    async def load(self, fingerprint_prefix: str) -> Snapshot | None:
        """None if there is no index, or one built in another format or with other settings."""
        async with (
            self._store.connection() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            head = await connection.fetchrow(
                f"SELECT fingerprint, sampled_at FROM nl2sql_index.catalogs WHERE {_HERE}",
                *self._key,
            )
            if head is None or not head["fingerprint"].startswith(fingerprint_prefix):
                return None
            rows = await connection.fetch(
                f"SELECT definition FROM nl2sql_index.tables WHERE {_HERE}", *self._key
            )
        tables = sorted((Table.from_json(json.loads(row[0])) for row in rows), key=lambda t: t.name)
        return Snapshot({table.name: table for table in tables}, *head)

    async def save(self, snapshot: Snapshot, same_text: Collection[TableName]) -> None:
        """Replace the index at one stroke. Tables in `same_text` keep their embedding."""
        definitions = [
            (*self._key, *name, json.dumps(asdict(table)), name in same_text)
            for name, table in snapshot.tables.items()
        ]
        async with self._store.connection() as connection, connection.transaction():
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

    async def without_embedding(self, embedder: str) -> list[TableName]:
        async with self._store.connection() as connection:
            rows = await connection.fetch(
                f"""SELECT schema, name FROM nl2sql_index.tables
                WHERE {_HERE} AND embedder IS DISTINCT FROM $3""",
                *self._key,
                embedder,
            )
        return [TableName(*row) for row in rows]

    async def save_embeddings(self, embedder: str, vectors: Mapping[TableName, Vector]) -> None:
        async with self._store.connection() as connection:
            await connection.executemany(
                f"""UPDATE nl2sql_index.tables SET embedder = $3, embedding = $6::real[]::vector
                WHERE {_HERE} AND schema = $4 AND name = $5""",
                [(*self._key, embedder, *name, vector) for name, vector in vectors.items()],
            )

    async def similarities(self, embedder: str, vector: Vector) -> dict[TableName, float]:
        """An exact scan: an approximate index loses rows once a caller's filter applies."""
        async with self._store.connection() as connection:
            rows = await connection.fetch(
                f"""SELECT schema, name, 1 - (embedding <=> (SELECT $4::real[]::vector))
                FROM nl2sql_index.tables WHERE {_HERE} AND embedder = $3""",
                *self._key,
                embedder,
                vector,
            )
        return {TableName(schema, name): similarity for schema, name, similarity in rows}
