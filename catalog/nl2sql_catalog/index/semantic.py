"""Embeds a schema, and scores its tables and words by their similarity to a question."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from nl2sql_catalog.errors import Unavailable
from nl2sql_catalog.index.catalog import Catalog, SemanticScores, Vectors, embedding_text
from nl2sql_catalog.index.embedding import Embedder
from nl2sql_catalog.index.terms import Scores
from nl2sql_catalog.store.index import Embedding, StoredIndex
from nl2sql_catalog.system.background import progress_bar
from nl2sql_catalog.words import content_words, stem

log = logging.getLogger(__name__)

K = TypeVar("K")

# Above this, a copy in memory saves a noticeable share of a question's time: see bench/vectors.py.
MOST_TABLES_SEARCHED_IN_STORE = 1000
MOST_WORDS = 40
MOST_TEXTS_KEPT = 5000
SYNONYMS_A_WORD = 6
LEAST_SIMILARITY = 0.45
EMBEDDING_BATCH = 64
QUESTION_EMBEDDING_SECONDS = 10
RETRY_SECONDS = 60


class SemanticIndex:
    """The embeddings of one database. After a failure, the embedder is left alone for a minute."""

    def __init__(self, stored: StoredIndex, embedder: Embedder | None, *, quiet: bool) -> None:
        self._stored = stored
        self._embedder = embedder
        self._quiet = quiet
        self._recent: dict[str, Embedding] = {}
        self._paused_until = 0.0
        self._searches_in_store = True

    @property
    def embedder_name(self) -> str:
        return self._embedder.name if self._embedder else ""

    def has_work(self, catalog: Catalog) -> bool:
        """Whether the catalog lacks its embeddings, and the embedder could make them now."""
        return catalog.vectors is None and self._is_usable

    async def fill(self, catalog: Catalog) -> None:
        """Gives the catalog its embeddings. Those that the store lacks are made and stored."""
        embedder, stored = self._embedder, self._stored
        if not (embedder and self.has_work(catalog)):
            return
        texts = {name: embedding_text(table) for name, table in catalog.tables.items()}
        words = {word: word for word in catalog.terms.words}
        load_tables = partial(stored.embeddings, embedder.name)
        load_words = partial(stored.word_embeddings, embedder.name, list(words))
        try:
            await embedder.embed(["ready"])  # Any download comes before our own progress bar.
            tables = await self._complete("tables", texts, load_tables, stored.save_embeddings)
            in_store = self._searches_in_store and len(texts) <= MOST_TABLES_SEARCHED_IN_STORE
            catalog.vectors = Vectors(
                None if in_store else tables,
                await self._complete("words", words, load_words, stored.save_word_embeddings),
            )
        except Unavailable as error:
            self._pause(error)

    async def scores(self, catalog: Catalog, question: str) -> SemanticScores | None:
        """Scores the catalog for a question. Returns None while the embedder is down."""
        words = [word for word in dict.fromkeys(content_words(question)) if word.isalpha()]
        words = words[:MOST_WORDS]
        embeddings = await self.embed([question, *words])
        if not embeddings or catalog.vectors is None:
            return None
        if catalog.vectors.tables is None:
            found = await self._stored.similarities(self.embedder_name, embeddings[0])
            if not found.keys() >= catalog.tables.keys():
                # A process with other settings has replaced them, and may do so again.
                self._searches_in_store, catalog.vectors = False, None
                await self.fill(catalog)
                return await self.scores(catalog, question)
            tables = np.array([found[name] for name in catalog.names], np.float32)
        else:
            tables = catalog.vectors.tables @ embeddings[0]
        synonyms = {}
        if catalog.terms.words:
            for word, embedding in zip(words, embeddings[1:], strict=True):
                similarity = catalog.vectors.words @ embedding
                synonyms[stem(word)] = _nearest_stems(catalog.terms.words, similarity)
        return SemanticScores(tables, synonyms)

    async def embed(self, texts: Sequence[str]) -> list[Embedding] | None:
        """Embeds texts for a question that is waiting. Returns None while the embedder is down."""
        if not (self._embedder and self._is_usable):
            return None
        known = {text: self._recent[text] for text in texts if text in self._recent}
        if new := [text for text in texts if text not in known]:
            try:
                async with asyncio.timeout(QUESTION_EMBEDDING_SECONDS):
                    known |= zip(new, unit_rows(await self._embedder.embed(new)), strict=True)
            except (Unavailable, TimeoutError) as error:
                self._pause(error)
                return None
        if len(self._recent) > MOST_TEXTS_KEPT:
            self._recent.clear()
        self._recent |= known
        return [known[text] for text in texts]

    @property
    def _is_usable(self) -> bool:
        return self._embedder is not None and time.monotonic() >= self._paused_until

    async def _complete(
        self,
        unit: str,
        texts: Mapping[K, str],
        load: Callable[[], Awaitable[dict[K, Embedding]]],
        save: Callable[[str, Mapping[K, Embedding]], Awaitable[None]],
    ) -> Scores:
        """Returns the embeddings of all the texts, in order, making those that are missing."""
        assert self._embedder
        if not (vectors := await load()).keys() >= texts.keys():
            async with self._stored.lock():
                vectors = await load()
                missing = [key for key in texts if key not in vectors]
                label, quiet = f"embedding {unit}", self._quiet or not missing
                with progress_bar(label, len(missing), f" {unit}", quiet=quiet) as advance:
                    for start in range(0, len(missing), EMBEDDING_BATCH):
                        keys = missing[start : start + EMBEDDING_BATCH]
                        made = unit_rows(await self._embedder.embed([texts[key] for key in keys]))
                        batch = dict(zip(keys, made, strict=True))
                        await save(self._embedder.name, batch)
                        vectors |= batch
                        advance(len(keys))
        return unit_rows([vectors[key] for key in texts])

    def _pause(self, error: Exception) -> None:
        log.warning("ranking tables by keywords alone: %s", str(error) or "the embedder is slow")
        self._paused_until = time.monotonic() + RETRY_SECONDS


def unit_rows(vectors: Sequence[Sequence[float] | Scores]) -> Scores:
    """Scales each vector to length 1, so that a dot product is a cosine similarity."""
    matrix = np.asarray(vectors, np.float32)
    return matrix / np.maximum(np.linalg.norm(matrix, axis=-1, keepdims=True), 1e-9)  # type: ignore[no-any-return]


def _nearest_stems(words: Sequence[str], similarity: Scores) -> dict[str, float]:
    close = np.flatnonzero(similarity > LEAST_SIMILARITY)
    return {
        stem(words[n]): float(similarity[n] - LEAST_SIMILARITY) / (1 - LEAST_SIMILARITY)
        for n in close[np.argsort(-similarity[close])][:SYNONYMS_A_WORD]
    }
