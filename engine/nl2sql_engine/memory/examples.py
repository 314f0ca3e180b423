"""Finds the verified answers that are most like a question, for its prompt to show."""

import asyncio
from collections.abc import Sequence

from nl2sql_catalog.index.semantic import EMBEDDING_BATCH, SemanticIndex
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.system.background import detach
from nl2sql_catalog.words import overlap
from nl2sql_engine.databases.dialect import CallerSession
from nl2sql_engine.memory.pins import EVERYONE, FIELDS, Pin
from nl2sql_engine.question import canonical

SHORTLIST = 20
LEAST_SIMILARITY = 0.45
LEAST_OVERLAP = 0.3
LONGEST_SQL = 2000
MOST_COMPARED_BY_WORDS = 5000

_VERIFIED = """retired_at IS NULL AND origin NOT IN ('model', 'paraphrase')
    AND (scope = $1 OR scope = $2)"""
# The question's own answer is left out, so that an evaluation is not shown it.
_USABLE = f"""{_VERIFIED} AND published_to = ANY($3) AND key <> ALL($4)
    AND flag = '' AND length(sql) <= {LONGEST_SQL}"""
_NEWEST_FIRST = "pinned_at DESC, id DESC"
_WITH_EMBEDDINGS = "nl2sql.pins LEFT JOIN nl2sql_index.examples ON (pin_id, embedder) = (id, $5)"

_ANY = f"SELECT EXISTS (SELECT FROM nl2sql.pins WHERE {_VERIFIED})"
_ALL = f"""SELECT {FIELDS} FROM nl2sql.pins WHERE {_USABLE}
    ORDER BY {_NEWEST_FIRST} LIMIT {MOST_COMPARED_BY_WORDS}"""
# An answer has a pin for each role that it is published to, so the limit grows with the roles.
_NEAREST = f"""SELECT {FIELDS}, embedding <=> $6 AS distance FROM {_WITH_EMBEDDINGS} WHERE {_USABLE}
    ORDER BY distance NULLS {{nulls}}, {_NEWEST_FIRST} LIMIT {SHORTLIST} * cardinality($3)"""
_UNEMBEDDED = f"SELECT id, question FROM {_WITH_EMBEDDINGS} WHERE {_USABLE} AND pin_id IS NULL"
_SAVE = "INSERT INTO nl2sql_index.examples VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"


class ExampleSearch:
    """A search of verified answers by pgvector. Each answer's question is embedded only once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._embedding_the_rest: asyncio.Task[None] | None = None

    async def most_similar(
        self, question: str, session: CallerSession, semantic: SemanticIndex
    ) -> list[Pin]:
        """Returns those that are open to the caller's scope and roles, the most similar first."""
        owners = [session.scope, session.scope.whole_database]
        scopes = [owner.json for owner in owners]
        async with self._store.connection() as connection:
            if not await connection.fetchval(_ANY, *scopes):
                return []
        audiences = ["", EVERYONE, *await session.roles()]
        usable = [*scopes, audiences, [owner.key(canonical(question)) for owner in owners]]
        found = await self._by_meaning(question, usable, semantic)
        if found is None:
            found = await self._by_words(question, usable)
        first_of_each: dict[str, Pin] = {}
        for pin in found:
            first_of_each.setdefault(pin.question, pin)
        return list(first_of_each.values())[:SHORTLIST]

    def close(self) -> None:
        if self._embedding_the_rest:
            self._embedding_the_rest.cancel()

    async def _by_meaning(
        self, question: str, usable: Sequence[object], semantic: SemanticIndex
    ) -> list[Pin] | None:
        """Returns None while the embedder is down."""
        if not (embeddings := await semantic.embed([question])):
            return None
        arguments = [*usable, semantic.embedder_name, embeddings[0]]
        async with self._store.connection() as connection:
            rows = await connection.fetch(_NEAREST.format(nulls="FIRST"), *arguments)
        if rows and rows[0]["distance"] is None:
            await self._embed_new_ones(question, usable, semantic)
            async with self._store.connection() as connection:
                rows = await connection.fetch(_NEAREST.format(nulls="LAST"), *arguments)
        return [
            Pin.from_row(row)
            for row in rows
            if row["distance"] is not None and 1 - row["distance"] >= LEAST_SIMILARITY
        ]

    async def _by_words(self, question: str, usable: Sequence[object]) -> list[Pin]:
        async with self._store.connection() as connection:
            rows = await connection.fetch(_ALL, *usable)
        rows = [row for row in rows if overlap(question, row["question"]) >= LEAST_OVERLAP]
        rows.sort(key=lambda row: -overlap(question, row["question"]))
        return [Pin.from_row(row) for row in rows]

    async def _embed_new_ones(
        self, question: str, usable: Sequence[object], semantic: SemanticIndex
    ) -> None:
        """After a large import, the question waits only for those that share most of its words."""
        async with self._store.connection() as connection:
            rows = await connection.fetch(_UNEMBEDDED, *usable, semantic.embedder_name)
        new = [(row["id"], row["question"]) for row in rows]
        new.sort(key=lambda example: -overlap(question, example[1]))
        urgent = list(dict.fromkeys(text for _, text in new))[:SHORTLIST]
        await self._embed([example for example in new if example[1] in urgent], semantic)
        rest = [example for example in new if example[1] not in urgent]
        is_idle = self._embedding_the_rest is None or self._embedding_the_rest.done()
        if rest and is_idle:
            self._embedding_the_rest = detach(self._embed(rest, semantic))

    async def _embed(self, examples: Sequence[tuple[int, str]], semantic: SemanticIndex) -> None:
        for start in range(0, len(examples), EMBEDDING_BATCH):
            batch = dict(examples[start : start + EMBEDDING_BATCH])
            if not (embeddings := await semantic.embed(list(batch.values()))):
                return
            pairs = zip(batch, embeddings, strict=True)
            async with self._store.connection() as connection:
                await connection.executemany(
                    _SAVE, [(id, semantic.embedder_name, embedding) for id, embedding in pairs]
                )
