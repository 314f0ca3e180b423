"""Keeps each database's index in step with its schema."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from nl2sql_catalog.background import detach, in_thread, progress_bar
from nl2sql_catalog.catalog import Catalog, embedding_text
from nl2sql_catalog.embedding import Embedder
from nl2sql_catalog.errors import Nl2sqlError, Unavailable
from nl2sql_catalog.options import IndexOptions
from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.source import Reader, Source
from nl2sql_catalog.store.index import Snapshot, StoredIndex

log = logging.getLogger(__name__)

INDEX_FORMAT = 1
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
        self._embedded: Catalog | None = None
        self._embedder_rests_until = 0.0
        self._retry_samples_at = 0.0
        self._checking = asyncio.Lock()
        self._checked = 0.0, ""
        self._refresh: asyncio.Task[Catalog] | None = None

    async def current(self) -> Catalog:
        """The catalog as of now; failing that, the last good one."""
        try:
            if (catalog := self._catalog) and self._embedding_is_settled(catalog):
                snapshot = catalog.snapshot
                if snapshot.fingerprint == await self._fingerprint():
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
        return self._embedder is None or self._embedded is catalog or resting

    def _refresh_in_background(self) -> asyncio.Task[Catalog]:
        """It outlives the question that began it, so that a big first index does finish."""
        if self._refresh is None or self._refresh.done():
            self._refresh = detach(self.refresh())
        return self._refresh

    async def refresh(self, *, resample: bool = False) -> Catalog:
        if self._catalog is None and (loaded := await self._stored.load(self._prefix)):
            self._catalog = await in_thread(lambda: Catalog(loaded))
        old = self._catalog.snapshot if self._catalog else None
        async with self._source.open(self._database) as reader:
            fingerprint = self._prefix + await reader.fingerprint()
            if old is None or resample or self._samples_expired(old):
                await self._rebuild(reader, fingerprint, {}, datetime.now(UTC))
            elif old.fingerprint != fingerprint or self._samples_missing(old):
                await self._rebuild(reader, fingerprint, old.tables, old.sampled_at)
        assert self._catalog
        await self._embed_tables(self._catalog)
        return self._catalog

    async def similarities(self, question: str) -> dict[TableName, float]:
        """Empty while the embedder is down, which leaves the ranking to keywords."""
        if self._embedder is None or time.monotonic() < self._embedder_rests_until:
            return {}
        try:
            async with asyncio.timeout(QUESTION_EMBEDDING_SECONDS):
                (vector,) = await self._embedder.embed([question])
        except (Unavailable, TimeoutError) as error:
            self._rest_embedder(error)
            return {}
        return await self._stored.similarities(self._embedder.name, vector)

    def close(self) -> None:
        if self._refresh:
            self._refresh.cancel()

    def _samples_expired(self, snapshot: Snapshot) -> bool:
        age = datetime.now(UTC) - snapshot.sampled_at
        return age.total_seconds() > self._options.resample_after

    def _samples_missing(self, snapshot: Snapshot) -> bool:
        due = time.monotonic() > self._retry_samples_at
        return due and any(table.unsampled for table in snapshot.tables.values())

    async def _rebuild(
        self,
        reader: Reader,
        fingerprint: str,
        reusable: Mapping[TableName, Table],
        sampled_at: datetime,
    ) -> None:
        tables = {table.name: table for table in await reader.tables()}
        with progress_bar("reading tables", len(tables), " tables", quiet=self._quiet) as advance:
            for name, table in tables.items():
                if self._options.values:
                    reused = _with_old_sample(table, reusable.get(name))
                    tables[name] = reused or await reader.sample(table)
                advance(1)
        old = self._catalog.tables if self._catalog else {}
        same_text = {
            name
            for name in tables.keys() & old.keys()
            if embedding_text(old[name]) == embedding_text(tables[name])
        }
        snapshot = Snapshot(dict(sorted(tables.items())), fingerprint, sampled_at)
        await self._stored.save(snapshot, same_text)
        self._catalog = await in_thread(lambda: Catalog(snapshot))
        self._retry_samples_at = time.monotonic() + RETRY_SECONDS

    async def _embed_tables(self, catalog: Catalog) -> None:
        embedder = self._embedder
        if not embedder or self._embedding_is_settled(catalog):
            return
        missing = await self._stored.without_embedding(embedder.name)
        missing = [name for name in missing if name in catalog.tables]
        try:
            await embedder.embed(["ready"])  # Any download comes before our own progress bar.
            quiet = self._quiet or not missing
            with progress_bar("embedding tables", len(missing), " tables", quiet=quiet) as advance:
                for start in range(0, len(missing), EMBEDDING_BATCH):
                    names = missing[start : start + EMBEDDING_BATCH]
                    vectors = await embedder.embed(
                        [embedding_text(catalog.tables[name]) for name in names]
                    )
                    batch = dict(zip(names, vectors, strict=True))
                    await self._stored.save_embeddings(embedder.name, batch)
                    advance(len(names))
            self._embedded = catalog
        except Unavailable as error:
            self._rest_embedder(error)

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
    return replace(table, columns=tuple(columns))
