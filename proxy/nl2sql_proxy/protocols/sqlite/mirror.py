"""An empty copy of the file's schema in a private PostgreSQL server, which answers catalog queries.

That server holds nothing else: the store has another. Clients' queries pass the guard first, and
run there as a role without any privilege.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import asyncpg

from nl2sql_catalog.databases.postgres.connect import CONNECTION_ERRORS, connect
from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.databases.sqlite.source import SqliteReader
from nl2sql_catalog.embedded.server import EmbeddedServer
from nl2sql_catalog.errors import CannotConnect, NotPermitted, OverLimit, Unavailable
from nl2sql_catalog.schema import TableName, digest
from nl2sql_catalog.system.background import in_thread
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.guard import inspect
from nl2sql_engine.databases.postgres.names import other_functions, qualify_functions
from nl2sql_engine.databases.postgres.policy_catalogs import is_definition_catalog
from nl2sql_engine.databases.sqlite.dialect import SqliteDialect
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.sqlite import SqliteCaller
from nl2sql_proxy.protocols.common.encodings import codec_for
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.handshake import dial
from nl2sql_proxy.protocols.sqlite.mirror_schema import definitions
from nl2sql_proxy.protocols.sqlite.result import Formats

ROLE = "reader"
AT_ONCE = 8
LARGEST_REPLY_BYTES = 64 * 1024 * 1024
_SERVER = {
    "fsync": "off",
    "jit": "off",
    "shared_buffers": "16MB",
    "max_locks_per_transaction": "1024",
}
_IS_FREE_NAME = re.compile(r"(?!postgres$|template[01]$)[ -~]{1,63}").fullmatch
_BUILT_FROM = "SELECT obj_description('public'::regnamespace, 'pg_namespace')"


class CatalogResult:
    """The rows with which the mirror answered a catalog query."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._description = b"".join(
            frame.encode() for frame in frames if frame.tag in (tags.ROW_DESCRIPTION, tags.NO_DATA)
        )
        self._rows = (frame.encode() for frame in frames if frame.tag == tags.DATA_ROW)

    def description(self, formats: Formats, codec: str) -> bytes:
        return self._description

    def next_row(self, formats: Formats, codec: str) -> bytes | None:
        return next(self._rows, None)

    def close(self) -> None:
        """Does nothing, since it holds only memory."""


class Mirror:
    """An empty PostgreSQL copy of the file's schema, which answers tools' catalog queries."""

    def __init__(self, path: Path, settings: Settings) -> None:
        folder = home_folder() / "mirrors" / digest(str(path))
        programs = settings.store.programs
        self._server = EmbeddedServer(folder, programs=programs, settings=_SERVER, trusted=[ROLE])
        self._name = path.stem if _IS_FREE_NAME(path.stem) else "sqlite"
        self._url: PostgresUrl | None = None
        self._built: dict[str, str] = {}
        self._building = asyncio.Lock()
        self._room = asyncio.Semaphore(AT_ONCE)

    async def close(self) -> None:
        await in_thread(self._server.leave)

    async def exchange(
        self, request: bytes, caller: SqliteCaller, settings: Settings, encoding: str
    ) -> list[Frame]:
        """Returns the replies to these messages, from the mirror of what the caller may see."""
        for _ in range(2):
            try:
                async with self._room:
                    url = await self._refresh(caller, settings)
                    return await _exchange(url, request, encoding, caller.seconds)
            except (*CONNECTION_ERRORS, CannotConnect) as error:
                self._url, self._built, failure = None, {}, error  # Its server is started again.
        raise Unavailable(
            f"the mirror of the schema is unavailable: {failure}",
            hint=f"Plain SQL works without it. See {self._server.folder}/server.log.",
        )

    async def _refresh(self, caller: SqliteCaller, settings: Settings) -> PostgresUrl:
        session = await SqliteDialect("", settings.policy).open(caller)
        reader, policy = SqliteReader(caller.file), session.scope.policy
        database = f"policy_{policy}" if policy else self._name
        fingerprint = await reader.fingerprint()
        async with self._building:
            url = self._url = self._url or await in_thread(self._server.join)
            if self._built.get(database) != fingerprint:
                statements = await definitions(reader, await session.access())
                await _build(url, database, fingerprint, statements)
                self._built[database] = fingerprint
        return replace(url, user=ROLE, database=database)


def check_catalog_query(sql: str) -> None:
    uses = inspect(sql, hand_written=True)
    qualify_functions(other_functions(uses, allowed.FUNCTIONS | allowed.DESCRIBING_FUNCTIONS), ())
    for table in uses.tables:
        if not is_definition_catalog(TableName(table.schema or "pg_catalog", table.name)):
            raise NotPermitted(
                f"{table} cannot be read in a query about PostgreSQL's catalog",
                hint="For an SQLite file, that catalog has only the definitions of its tables.",
            )


async def _build(url: PostgresUrl, database: str, fingerprint: str, statements: list[str]) -> None:
    admin = await connect(url)
    try:
        await admin.execute("SELECT pg_advisory_lock(1)")  # Another proxy may serve this file too.
        for creation in (f"ROLE {ROLE} LOGIN", f"DATABASE {identifier(database)}"):
            with suppress(asyncpg.DuplicateObjectError, asyncpg.DuplicateDatabaseError):
                await admin.execute(f"CREATE {creation}")
        await _fill(await connect(replace(url, database=database)), fingerprint, statements)
    finally:
        admin.terminate()


async def _fill(
    connection: asyncpg.Connection[asyncpg.Record], fingerprint: str, statements: list[str]
) -> None:
    try:
        if await connection.fetchval(_BUILT_FROM) == fingerprint:
            return
        async with connection.transaction():
            await connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            for statement in statements:
                with suppress(
                    asyncpg.PostgresError
                ):  # SQLite allows keys that PostgreSQL does not.
                    async with connection.transaction():
                        await connection.execute(statement)
            await connection.execute(
                f"""COMMENT ON SCHEMA public IS {literal(fingerprint)};
                GRANT USAGE ON SCHEMA public TO {ROLE};
                GRANT SELECT ON ALL TABLES IN SCHEMA public TO {ROLE}"""
            )
    finally:
        connection.terminate()


async def _exchange(url: PostgresUrl, request: bytes, encoding: str, seconds: float) -> list[Frame]:
    options = {
        "user": url.user,
        "database": url.database,
        "client_encoding": encoding,
        "default_transaction_read_only": "on",
        "statement_timeout": str(max(1, min(round(seconds * 1000), 2**31 - 1))),
    }
    pairs = "".join(f"{name}\0{value}\0" for name, value in options.items()).encode()
    server, frames, size = await dial(url), [], 0
    server.framer.max_frame_bytes = server.most_unread = LARGEST_REPLY_BYTES
    try:
        server.send(messages.startup(b"\0\3\0\0" + pairs + b"\0") + request + messages.SYNC)
        for is_reply in (False, True):
            while (
                frame := await server.wait_for(server.framer.next_frame)
            ).tag != tags.READY_FOR_QUERY:
                if frame.tag == tags.ERROR_RESPONSE:
                    raise messages.ServerError(
                        messages.read_fields(frame.body), codec_for(encoding)
                    )
                if (size := size + len(frame.body)) >= LARGEST_REPLY_BYTES:
                    raise OverLimit("the catalog query's result is too large", hint="Narrow it.")
                frames += [frame] if is_reply else []
        server.send(messages.message(tags.TERMINATE))
    finally:
        server.transport.close()
    return frames
