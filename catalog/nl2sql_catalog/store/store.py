"""Connections to the store, embedded or shared. After a failure it is opened afresh."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import asyncpg
from pgvector.asyncpg import register_vector

from nl2sql_catalog.databases.postgres.connect import (
    CONNECTION_ERRORS,
    connect,
    connection_arguments,
)
from nl2sql_catalog.databases.postgres.url import parse_url
from nl2sql_catalog.embedded.server import EmbeddedServer
from nl2sql_catalog.errors import CannotConnect, Unavailable
from nl2sql_catalog.options import StoreOptions
from nl2sql_catalog.store.migrate import migrate
from nl2sql_catalog.system.background import in_thread

if TYPE_CHECKING:
    StoreConnection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]

POOL_SIZE = 4
COMMAND_SECONDS = 60
_PGVECTOR_SCHEMA = """SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
WHERE extname = 'vector'"""
_EMBEDDED_SETTINGS = {"shared_buffers": "64MB", "jit": "off", "log_min_error_statement": "panic"}


class Store:
    """The PostgreSQL database that holds pins, knowledge, the audit log and the index.

    It is started and migrated on first use.
    """

    def __init__(self, options: StoreOptions, home: Path) -> None:
        self._location = (
            parse_url(options.url)
            if options.url
            else EmbeddedServer(
                home / "store", programs=options.programs, settings=_EMBEDDED_SETTINGS
            )
        )
        self._pool: asyncpg.Pool[asyncpg.Record] | None = None
        self._opening = asyncio.Lock()

    def __str__(self) -> str:
        if isinstance(self._location, EmbeddedServer):
            return f"embedded, in {self._location.folder}"
        return f'database "{self._location.database}" at {self._location.server}'

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[StoreConnection]:
        with _as_unavailable():
            pool, connection = await self._acquire()
            try:
                yield connection
            finally:
                await pool.release(connection)

    @asynccontextmanager
    async def own_connection(self) -> AsyncIterator[asyncpg.Connection[asyncpg.Record]]:
        """Opens a connection outside the pool, for a user that would keep one for long."""
        async with self.connection():
            url = self._url
        with _as_unavailable():
            connection = await connect(url)
        try:
            with _as_unavailable():  # So that the server notices a peer that vanished.
                await connection.execute("SET tcp_keepalives_idle = 20")
            yield connection
        finally:
            connection.terminate()

    async def close(self) -> None:
        if self._pool:
            self._pool.terminate()
        if isinstance(self._location, EmbeddedServer):
            await in_thread(self._location.leave)

    async def _acquire(self) -> tuple[asyncpg.Pool[asyncpg.Record], StoreConnection]:
        if failed := self._pool:
            try:
                return failed, await failed.acquire()
            except CONNECTION_ERRORS:
                failed.terminate()
        async with self._opening:
            if self._pool is None or self._pool is failed:
                self._pool = None
                self._pool = await self._open()
        return self._pool, await self._pool.acquire()

    async def _open(self) -> asyncpg.Pool[asyncpg.Record]:
        url = self._location
        if isinstance(url, EmbeddedServer):
            url = await in_thread(url.join)
        self._url = url
        connection = await connect(url)
        try:
            await migrate(connection)
            schema = await connection.fetchval(_PGVECTOR_SCHEMA)
        finally:
            connection.terminate()
        return await asyncpg.create_pool(
            **connection_arguments(url),
            min_size=0,
            max_size=POOL_SIZE,
            command_timeout=COMMAND_SECONDS,
            init=partial(register_vector, schema=schema),
            reset=_keep_session,
        )


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (*CONNECTION_ERRORS, CannotConnect) as error:
        reason = str(error).partition("\n")[0] or "no answer in time"
        raise Unavailable(
            f"the nl2sql store is unavailable: {reason}",
            hint="Run `nl2sql doctor` where nl2sql runs. A shared store needs pgvector.",
        ) from error


async def _keep_session(_: object) -> None:
    """Skips the pool's reset, which would cost a round trip: we change no session state."""
