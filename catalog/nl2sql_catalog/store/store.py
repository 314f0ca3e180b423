"""Connections to the store, embedded or shared. After a failure it is opened afresh."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import asyncpg
from pgvector.asyncpg import register_vector

from nl2sql_catalog.databases.postgres.connect import CONNECTION_ERRORS, connect
from nl2sql_catalog.databases.postgres.url import parse_url
from nl2sql_catalog.embedded.server import EmbeddedServer
from nl2sql_catalog.errors import CannotConnect, Unavailable
from nl2sql_catalog.options import StoreOptions
from nl2sql_catalog.store.migrate import migrate
from nl2sql_catalog.system.background import detach, in_thread

if TYPE_CHECKING:
    StoreConnection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]

POOL_SIZE = 4
CACHED_STATEMENTS = 100
REPLY_SECONDS = 8
BULK_COMMAND_SECONDS = 60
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
        self._pool: Pool | None = None
        self._opening: asyncio.Task[Pool] | None = None

    def __str__(self) -> str:
        if isinstance(self._location, EmbeddedServer):
            return f"embedded, in {self._location.folder}"
        return f'database "{self._location.database}" at {self._location.server}'

    @asynccontextmanager
    async def connection(self, *, is_bulk: bool = False) -> AsyncIterator[StoreConnection]:
        """Lends a connection for a few seconds, so that a hung store is soon known for one.

        For bulk work only each command is limited.
        """
        with _as_unavailable():
            pool, connection, deadline = await self._acquire()
            # The connection is cut, since a cancel request would wait for the hung store too.
            limit = asyncio.get_running_loop().call_at(deadline, connection.terminate)
            if is_bulk:
                limit.cancel()
            try:
                yield connection
            except (asyncio.CancelledError, TimeoutError):
                with suppress(asyncpg.InterfaceError):
                    connection.terminate()
                raise
            except CONNECTION_ERRORS as error:
                is_late = not is_bulk and asyncio.get_running_loop().time() >= deadline - 0.01
                raise TimeoutError if is_late else error from None
            finally:
                limit.cancel()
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
        if self._opening:
            self._opening.cancel()
        if self._pool:
            self._pool.terminate()
        if isinstance(self._location, EmbeddedServer):
            await in_thread(self._location.leave)

    async def _acquire(self) -> tuple[Pool, StoreConnection, float]:
        """Returns a connection with its pool, and the time by which it must have been used."""
        now = asyncio.get_running_loop().time
        if pool := self._pool:
            try:
                deadline = now() + REPLY_SECONDS
                return pool, await pool.acquire(timeout=REPLY_SECONDS), deadline
            except TimeoutError:
                raise
            except (*CONNECTION_ERRORS, CannotConnect):
                pool.terminate()
                self._pool = None if self._pool is pool else self._pool
        # All who wait share one attempt, which may include the embedded server's first start.
        if self._pool is None and (self._opening is None or self._opening.done()):
            self._opening = detach(self._open())
        assert self._opening
        pool = await asyncio.shield(self._opening)
        deadline = now() + REPLY_SECONDS
        return pool, await pool.acquire(timeout=REPLY_SECONDS), deadline

    async def _open(self) -> Pool:
        url = self._location
        if isinstance(url, EmbeddedServer):
            url = await in_thread(url.join)
        self._url = url
        async with asyncio.timeout(REPLY_SECONDS):
            connection = await connect(url)
        try:
            await migrate(connection)
            schema = await connection.fetchval(_PGVECTOR_SCHEMA)
        finally:
            connection.terminate()
        self._pool = await asyncpg.create_pool(
            connect=lambda *_, **__: connect(
                url,
                command_timeout=BULK_COMMAND_SECONDS,
                statement_cache_size=0 if url.is_pooled else CACHED_STATEMENTS,
            ),
            min_size=0,
            max_size=POOL_SIZE,
            init=partial(register_vector, schema=schema),
            reset=_keep_session,
        )
        return self._pool


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (*CONNECTION_ERRORS, CannotConnect) as error:
        reason = str(error).partition("\n")[0] or "no answer in time"
        raise Unavailable(
            f"the nl2sql store is unavailable: {reason}",
            hint="Run `nl2sql doctor` where nl2sql runs. Check any [store] url; it needs pgvector.",
        ) from error


async def _keep_session(_: object) -> None:
    """Skips the pool's reset, which would cost a round trip: we change no session state."""
