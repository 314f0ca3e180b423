"""Keeps each database's index in step with its schema."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.index.catalog import (
    LARGE_TABLES,
    Catalog,
    embedding_text,
)
from nl2sql_catalog.index.embedding import Embedder
from nl2sql_catalog.index.semantic import SemanticIndex
from nl2sql_catalog.options import IndexOptions
from nl2sql_catalog.profiling.sampling import values_kept
from nl2sql_catalog.schema import Table, TableName, digest
from nl2sql_catalog.source import Reader, Source
from nl2sql_catalog.store.index import Snapshot, StoredIndex
from nl2sql_catalog.system.background import detach, in_thread, progress_bar

log = logging.getLogger(__name__)


INDEX_FORMAT = 3
RETRY_SECONDS = 60

SchemaListener = Callable[[Mapping[TableName, Table], Mapping[TableName, Table]], Awaitable[None]]
"""Is given the tables as they were and as they are, whenever the index is rebuilt."""


class Indexer:
    """The keeper of one database's index, which rebuilds it when the schema has changed."""

    def __init__(
        self,
        database: str,
        source: Source,
        stored: StoredIndex,
        embedder: Embedder | None,
        options: IndexOptions,
        *,
        show_progress: bool = False,
        on_change: SchemaListener | None = None,
    ) -> None:
        self._on_change = on_change
        self._database = database
        self._source = source
        self._stored = stored
        self._options = options
        self._quiet = not show_progress
        self._prefix = (
            f"{INDEX_FORMAT}/{options.values}/{digest([options.include, options.exclude])}/"
        )
        self._catalog: Catalog | None = None
        self.refreshed = asyncio.Event()
        """Is set after each refresh, for whoever clears it and waits."""
        self.semantic = SemanticIndex(stored, embedder, quiet=self._quiet)
        self._retry_samples_at = 0.0
        self._checking = asyncio.Lock()
        self._checked = 0.0, ""
        self._epoch: str | None = None
        self._refresh: asyncio.Task[Catalog] | None = None

    @property
    def is_large(self) -> bool:
        return bool(self._catalog and len(self._catalog.tables) > LARGE_TABLES)

    def status(self) -> dict[str, object]:
        """Returns its state, its number of tables, and the seconds since it was sampled."""
        state = "building" if self._refresh and not self._refresh.done() else "ready"
        if self._catalog is None:
            return {"state": state.replace("ready", "failed"), "tables": None, "age_seconds": None}
        age = (datetime.now(UTC) - self._catalog.snapshot.sampled_at).total_seconds()
        return {"state": state, "tables": len(self._catalog.tables), "age_seconds": round(age)}

    async def current(self, epoch: str | None = None) -> Catalog:
        """Returns the catalog as the schema is now, or the last good one if reading fails.

        `epoch` is a value that changes with every commit in the database. If it has not changed,
        the schema need not be checked.
        """
        try:
            if (catalog := self._catalog) and not self.semantic.has_work(catalog):
                snapshot = catalog.snapshot
                is_same_epoch = epoch and epoch == self._epoch
                if is_same_epoch or snapshot.fingerprint == await self._fingerprint():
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
        """Reads the schema's fingerprint. Callers that wait together share one reading."""
        came = time.monotonic()
        async with self._checking:
            if self._checked[0] < came:
                began = time.monotonic()
                async with self._source.open(self._database) as reader:
                    self._checked = began, self._prefix + await reader.fingerprint()
            return self._checked[1]

    def _refresh_in_background(self) -> asyncio.Task[Catalog]:
        """Starts a refresh that outlives its question, so that a big first index does finish."""
        if self._refresh is None or self._refresh.done():
            self._refresh = detach(self.refresh())
        return self._refresh

    async def refresh(self, *, resample: bool = False) -> Catalog:
        if self._catalog is None:
            await self._load()
        if resample or not self._catalog or await self._is_outdated(self._catalog.snapshot):
            async with self._stored.lock():
                await self._update(resample=resample)
        assert self._catalog
        await self.semantic.fill(self._catalog)
        self.refreshed.set()
        return self._catalog

    async def _load(self) -> None:
        if loaded := await self._stored.load(self._prefix):
            self._catalog = await in_thread(lambda: Catalog(loaded))

    async def _is_outdated(self, snapshot: Snapshot) -> bool:
        is_due = self._samples_expired(snapshot) or self._samples_missing(snapshot)
        return is_due or snapshot.fingerprint != await self._fingerprint()

    async def _update(self, *, resample: bool) -> None:
        """Rebuilds the index, unless another replica has already done so."""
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
        tables = _admitted(await reader.tables(), self._options)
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
        if old and self._on_change:  # First, so that it is called again if it fails.
            await self._on_change(old, snapshot.tables)
        await self._stored.save(snapshot, before, same_text)
        self._catalog = await in_thread(lambda: Catalog(snapshot))
        self._retry_samples_at = time.monotonic() + RETRY_SECONDS


def _admitted(tables: Sequence[Table], options: IndexOptions) -> dict[TableName, Table]:
    """Returns the tables that the settings let in, without their keys to the others."""
    kept = {table.name: table for table in tables if options.admits(table.name)}
    return {
        name: replace(table, foreign_keys=tuple(k for k in table.foreign_keys if k.parent in kept))
        for name, table in kept.items()
    }


def _with_old_sample(table: Table, old: Table | None) -> Table | None:
    """Returns the table with its earlier sample, or None if that may be out of date."""
    # A view's definition changes with the names of what it reads.
    if old is None or old.unsampled or old.revision != table.revision or old.definition:
        return None
    readable = [[column.readable for column in version.columns] for version in (old, table)]
    if old.protected != table.protected or readable[0] != readable[1]:
        return None
    columns = (
        replace(sampled, comment=column.comment, labels=column.labels, type=column.type)
        for column, sampled in zip(table.columns, old.columns, strict=True)
    )
    return replace(
        table,
        columns=tuple(columns),
        rows=old.rows if old.is_whole or table.rows is None else table.rows,
        is_whole=old.is_whole,
        sample_reaches_end=old.sample_reaches_end,
        checks=tuple(dict.fromkeys([*table.checks, *old.checks])),
    )
