"""Keeps each database's index in step with its schema."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from nl2sql_catalog.background import detach, in_thread, progress_bar
from nl2sql_catalog.catalog import Catalog, Meaning, Vectors, embedding_text, unit_rows
from nl2sql_catalog.embedding import Embedder
from nl2sql_catalog.errors import Nl2sqlError, Unavailable
from nl2sql_catalog.options import IndexOptions
from nl2sql_catalog.profile import values_kept
from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.source import Reader, Source
from nl2sql_catalog.store.index import Snapshot, StoredIndex, Vector
from nl2sql_catalog.words import content_words

log = logging.getLogger(__name__)

K = TypeVar("K")

INDEX_FORMAT = 2
MOST_WORDS, MOST_TEXTS_KEPT = 40, 5000
LARGE_TABLES = 1000
EMBEDDING_BATCH = 64
QUESTION_EMBEDDING_SECONDS = 10
RETRY_SECONDS = 60


class Indexer:
    """The index of one database."""

    def __init__(
        self,
        database: str,
        source: Source,
        stored: StoredIndex,
        embedder: Embedder | None,
        options: IndexOptions,
        *,
        show_progress: bool = False,
    ) -> None:
        self._database = database
        self._source = source
        self._stored = stored
        self._embedder = embedder
        self._options = options
        self._quiet = not show_progress
        self._prefix = f"{INDEX_FORMAT}/{options.values}/"
        self._catalog: Catalog | None = None
        self._embedded: dict[str, Vector] = {}
        self._embedder_rests_until = 0.0
        self._retry_samples_at = 0.0
        self._checking = asyncio.Lock()
        self._checked = 0.0, ""
        self._epoch: str | None = None
        self._refresh: asyncio.Task[Catalog] | None = None

    @property
    def is_large(self) -> bool:
        return bool(self._catalog and len(self._catalog.tables) > LARGE_TABLES)

    async def current(self, epoch: str | None = None) -> Catalog:
        """The catalog as of now; failing that, the last good one.

        An `epoch` was read from the database just now, and changes with every commit there.
        """
        try:
            if (catalog := self._catalog) and self._embedding_is_settled(catalog):
                snapshot = catalog.snapshot
                if (
                    epoch and epoch == self._epoch
                ) or snapshot.fingerprint == await self._fingerprint():
                    self._epoch = epoch
                    if self._samples_expired(snapshot) or self._samples_missing(snapshot):
                        self._refresh_in_background()
                    return catalog
            if self._refresh and not self._refresh.done():
                await asyncio.wait([self._refresh])  # It may have begun before the latest DDL.
            return await asyncio.shield(self._refresh_in_background())
        except Nl2sqlError as error:
            if self._catalog is None:
                raise
            log.warning("keeping the last index of %r: %s", self._database, error)
            return self._catalog

    async def _fingerprint(self) -> str:
        """As of now. All who wait share the first reading that begins after they came."""
        came = time.monotonic()
        async with self._checking:
            if self._checked[0] < came:
                began = time.monotonic()
                async with self._source.open(self._database) as reader:
                    self._checked = began, self._prefix + await reader.fingerprint()
            return self._checked[1]

    def _embedding_is_settled(self, catalog: Catalog) -> bool:
        resting = time.monotonic() < self._embedder_rests_until
        return self._embedder is None or catalog.vectors is not None or resting

    def _refresh_in_background(self) -> asyncio.Task[Catalog]:
        """It outlives the question that began it, so that a big first index does finish."""
        if self._refresh is None or self._refresh.done():
            self._refresh = detach(self.refresh())
        return self._refresh

    async def refresh(self, *, resample: bool = False) -> Catalog:
        if self._catalog is None:
            await self._load()
        if resample or not self._catalog or await self._is_outdated(self._catalog.snapshot):
            async with self._stored.turn():
                await self._update(resample=resample)
        assert self._catalog
        await self._embed_tables(self._catalog)
        return self._catalog

    async def _load(self) -> None:
        if loaded := await self._stored.load(self._prefix):
            self._catalog = await in_thread(lambda: Catalog(loaded))

    async def _is_outdated(self, snapshot: Snapshot) -> bool:
        is_due = self._samples_expired(snapshot) or self._samples_missing(snapshot)
        return is_due or snapshot.fingerprint != await self._fingerprint()

    async def _update(self, *, resample: bool) -> None:
        """Another replica may have done the work already."""
        async with self._source.open(self._database) as reader:
            fingerprint = self._prefix + await reader.fingerprint()
            old = self._catalog.snapshot if self._catalog else None
            head = await self._stored.head()
            if head and head[0] == fingerprint and head != (old and old.head):
                await self._load()
                old = self._catalog.snapshot if self._catalog else None
            if old is None or resample or self._samples_expired(old):
                await self._rebuild(reader, fingerprint, {}, datetime.now(UTC))
            elif old.fingerprint != fingerprint or self._samples_missing(old):
                await self._rebuild(reader, fingerprint, old.tables, old.sampled_at)

    async def meaning(self, catalog: Catalog, question: str) -> Meaning | None:
        """None while the embedder is down, which leaves the ranking to keywords."""
        words = [word for word in dict.fromkeys(content_words(question)) if word.isalpha()]
        words = words[:MOST_WORDS]
        if not (vectors := await self.embed([question, *words])):
            return None
        return catalog.meaning(vectors[0], dict(zip(words, vectors[1:], strict=True)))

    async def embed(self, texts: Sequence[str]) -> list[Vector] | None:
        """For a waiting question. None while the embedder is down."""
        if self._embedder is None or time.monotonic() < self._embedder_rests_until:
            return None
        known = {text: self._embedded[text] for text in texts if text in self._embedded}
        if new := [text for text in texts if text not in known]:
            try:
                async with asyncio.timeout(QUESTION_EMBEDDING_SECONDS):
                    known |= zip(new, unit_rows(await self._embedder.embed(new)), strict=True)
            except (Unavailable, TimeoutError) as error:
                self._rest_embedder(error)
                return None
        if len(self._embedded) > MOST_TEXTS_KEPT:
            self._embedded.clear()
        self._embedded |= known
        return [known[text] for text in texts]

    def close(self) -> None:
        if self._refresh:
            self._refresh.cancel()

    def _samples_expired(self, snapshot: Snapshot) -> bool:
        age = datetime.now(UTC) - snapshot.sampled_at
        return age.total_seconds() > self._options.resample_after

    def _samples_missing(self, snapshot: Snapshot) -> bool:
        return time.monotonic() > self._retry_samples_at and snapshot.lacks_samples

    async def _rebuild(
        self,
        reader: Reader,
        fingerprint: str,
        reusable: Mapping[TableName, Table],
        sampled_at: datetime,
    ) -> None:
        tables = {table.name: table for table in await reader.tables()}
        kept = values_kept(tables.values())
        with progress_bar("reading tables", len(tables), " tables", quiet=self._quiet) as advance:
            for name, table in tables.items():
                if self._options.values:
                    reused = _with_old_sample(table, reusable.get(name))
                    tables[name] = reused or await reader.sample(table, kept)
                advance(1)
        before = self._catalog.snapshot if self._catalog else None
        old = before.tables if before else {}
        same_text = {
            name
            for name in tables.keys() & old.keys()
            if embedding_text(old[name]) == embedding_text(tables[name])
        }
        snapshot = Snapshot(dict(sorted(tables.items())), fingerprint, sampled_at)
        await self._stored.save(snapshot, before, same_text)
        self._catalog = await in_thread(lambda: Catalog(snapshot))
        self._retry_samples_at = time.monotonic() + RETRY_SECONDS

    async def _embed_tables(self, catalog: Catalog) -> None:
        embedder, stored = self._embedder, self._stored
        if not embedder or self._embedding_is_settled(catalog):
            return
        texts = {name: embedding_text(table) for name, table in catalog.tables.items()}
        words = {word: word for word in catalog.terms.words}
        of_tables = partial(stored.embeddings, embedder.name)
        of_words = partial(stored.word_embeddings, embedder.name, list(words))
        try:
            await embedder.embed(["ready"])  # Any download comes before our own progress bar.
            catalog.vectors = Vectors(
                await self._complete("tables", texts, of_tables, stored.save_embeddings),
                await self._complete("words", words, of_words, stored.save_word_embeddings),
            )
        except Unavailable as error:
            self._rest_embedder(error)

    async def _complete(
        self,
        unit: str,
        texts: Mapping[K, str],
        load: Callable[[], Awaitable[dict[K, Vector]]],
        save: Callable[[str, Mapping[K, Vector]], Awaitable[None]],
    ) -> Vector:
        """The vectors of all the texts, in order. Those that were missing are made and stored."""
        assert self._embedder
        if not (vectors := await load()).keys() >= texts.keys():
            async with self._stored.turn():
                vectors = await load()
                missing = [key for key in texts if key not in vectors]
                label, quiet = f"embedding {unit}", self._quiet or not missing
                with progress_bar(label, len(missing), f" {unit}", quiet=quiet) as advance:
                    for start in range(0, len(missing), EMBEDDING_BATCH):
                        keys = missing[start : start + EMBEDDING_BATCH]
                        made = unit_rows(await self._embedder.embed([texts[key] for key in keys]))
                        vectors |= (batch := dict(zip(keys, made, strict=True)))
                        await save(self._embedder.name, batch)
                        advance(len(keys))
        return unit_rows([vectors[key] for key in texts])

    def _rest_embedder(self, error: Exception) -> None:
        log.warning("ranking tables by keywords alone: %s", str(error) or "the embedder is slow")
        self._embedder_rests_until = time.monotonic() + RETRY_SECONDS


def _with_old_sample(table: Table, old: Table | None) -> Table | None:
    """The table with an earlier sample, if nothing has happened that would change it."""
    if old is None or old.unsampled or old.revision != table.revision:
        return None
    readable = [[column.readable for column in version.columns] for version in (old, table)]
    if old.protected != table.protected or readable[0] != readable[1]:
        return None
    columns = (
        replace(sampled, comment=column.comment, labels=column.labels, type=column.type)
        for column, sampled in zip(table.columns, old.columns, strict=True)
    )
    rows = old.rows if old.is_whole else table.rows
    return replace(table, columns=tuple(columns), rows=rows, is_whole=old.is_whole)
