"""Handles the messages of one client of an SQLite file, in both of PostgreSQL's query protocols."""

from __future__ import annotations

import asyncio
import logging
import secrets
from collections.abc import Iterable
from pathlib import Path

from nl2sql_catalog.errors import Cancelled, Nl2sqlError, QueryError
from nl2sql_engine.caller import Origin
from nl2sql_engine.databases.sqlite.tokens import FROM_POSTGRES_CLIENTS
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.protocols.common.base_relay import BUFFER_BYTES
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.handshake import Handshake
from nl2sql_proxy.protocols.postgres.messages import STATEMENT
from nl2sql_proxy.protocols.postgres.state import IDLE
from nl2sql_proxy.protocols.sqlite.executor import NO_VALUES, Executor, Prepared
from nl2sql_proxy.protocols.sqlite.mirror import Mirror
from nl2sql_proxy.protocols.sqlite.portals import Portal, Portals
from nl2sql_proxy.protocols.sqlite.variables import Variables
from nl2sql_proxy.statements.statement import Statement, too_long

log = logging.getLogger(__name__)


class ClientSession(asyncio.Protocol):
    """One logged-in client of an SQLite file, for which we play the PostgreSQL server."""

    def __init__(
        self,
        proxy: Proxy,
        path: Path,
        mirror: Mirror,
        login: Handshake,
        client: ClientInfo,
        variables: Variables,
    ) -> None:
        self.client = client
        self.cancel_key = secrets.token_bytes(8)
        self._proxy = proxy
        self._transport, self._framer = login.transport, login.framer
        self._framer.max_frame_bytes = proxy.settings.limits.statement_bytes
        self._variables = variables
        self._executor = Executor(proxy, path, mirror, client, variables, self._notify)
        self._portals = Portals(self._executor, variables)
        self._arrived, self._writable = asyncio.Event(), asyncio.Event()
        self._outbox = bytearray()
        self._is_idle = self._is_cancelled = False
        self._task: asyncio.Task[None] | None = None
        self._writable.set()
        self._transport.set_protocol(self)

    @property
    def is_at_rest(self) -> bool:
        return self._is_idle and self._portals.status == IDLE

    @property
    def origin(self) -> Origin:
        return self.client.origin

    @property
    def is_asking(self) -> bool:
        return self._executor.engine.is_asking

    def data_received(self, data: bytes) -> None:
        self._framer.feed(data)
        self._arrived.set()
        if len(self._framer) > self._framer.max_frame_bytes + BUFFER_BYTES:
            self._transport.pause_reading()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._executor.file.interrupt()
        if self._task:
            self._task.cancel()

    def cancel(self) -> None:
        if not self._is_idle:
            self._is_cancelled = True
            self._executor.engine.cancel()
            self._executor.file.interrupt()

    def end(self, reason: Nl2sqlError) -> None:
        self._outbox += messages.fatal(reason)
        self._flush()
        if not self._writable.is_set():  # A client that never reads would keep it open.
            self._transport.abort()
        self._transport.close()
        self.connection_lost(None)

    async def serve(self) -> None:
        self._task = asyncio.current_task()
        try:
            self._outbox += messages.message(tags.AUTHENTICATION, bytes(4)) + messages.message(
                tags.BACKEND_KEY_DATA, self.cancel_key
            )
            self._ready()
            while (
                not self._transport.is_closing()
                and (frame := await self._next()).tag != tags.TERMINATE
            ):
                await self._handle(frame)
        except ProtocolError as error:
            self._outbox += messages.fatal(error)
            self._flush()
        except Exception:
            log.exception("closing a connection whose state is in doubt")
        finally:
            self._task = None
            self._transport.close()
            self._proxy.forget(self)
            self._portals.close_all()
            self._executor.engine.close()
            await self._executor.file.aclose()

    async def _next(self) -> Frame:
        while True:
            self._framer.next_run()  # The rest of a message that was too long.
            if frame := self._framer.next_frame():
                self._is_idle = self._is_cancelled = False
                return frame
            self._flush()
            self._arrived.clear()
            self._transport.resume_reading()
            await self._arrived.wait()

    async def _handle(self, frame: Frame) -> None:
        try:
            if frame.missing:
                raise too_long(self._framer.max_frame_bytes)
            await self._dispatch(frame)
        except ProtocolError:
            raise
        except Nl2sqlError as error:
            self._outbox += messages.error(error, self._variables.codec)
            if frame.tag != tags.QUERY:
                while (frame := await self._next()).tag != tags.SYNC:
                    pass  # The rest of the batch is skipped.
        if frame.tag in (tags.QUERY, tags.SYNC):
            self._ready()
        await self._send([])

    async def _dispatch(self, frame: Frame) -> None:
        portals, (name, _, rest) = self._portals, frame.body.partition(b"\0")
        match frame.tag:
            case tags.QUERY:
                for statement in self._statements(name):
                    portal = await portals.bind(Prepared(statement), NO_VALUES)
                    self._outbox += self._description(portal) if portal.result else b""
                    await self._send(await portals.execute(portal))
            case tags.PARSE:
                first, *others = self._statements(rest.partition(b"\0")[0])
                if others:
                    raise QueryError("cannot insert multiple commands into a prepared statement")
                portals.statements[name] = Prepared(first, messages.read_parse_types(frame.body))
                self._outbox += messages.PARSE_COMPLETE
            case tags.BIND:
                bind = messages.read_bind(frame.body)
                await portals.bind(self._prepared(bind.statement), bind)
                self._outbox += messages.BIND_COMPLETE
            case tags.DESCRIBE if name[:1] == STATEMENT:
                described = await portals.describe(self._prepared(name[1:]))
                self._outbox += described
            case tags.DESCRIBE:
                self._outbox += self._description(portals.find(name[1:]))
            case tags.EXECUTE:
                max_rows = messages.read_execute(frame.body)[1]
                await self._send(await portals.execute(portals.find(name), max_rows))
            case tags.CLOSE:
                if name[:1] == STATEMENT:
                    portals.statements.pop(name[1:], None)
                else:
                    portals.close(name[1:])
                self._outbox += messages.CLOSE_COMPLETE
            case tags.SYNC | tags.FLUSH:
                pass
            case _:
                raise ProtocolError("this kind of message is not supported for an SQLite file")

    def _statements(self, text: bytes) -> list[Statement]:
        decoded = text.decode(self._variables.codec, "surrogateescape")
        statements = self._proxy.recogniser.split(decoded, FROM_POSTGRES_CLIENTS)
        for statement in statements:
            if statement.refusal:
                raise statement.refusal
        return statements or [Statement(("",))]

    def _prepared(self, name: bytes) -> Prepared:
        if name not in self._portals.statements:
            raise Nl2sqlError("the prepared statement does not exist", sqlstate="26000")
        return self._portals.statements[name]

    def _description(self, portal: Portal) -> bytes:
        if portal.result is None:
            return messages.NO_DATA
        return portal.result.description(portal.formats, self._variables.codec)

    def _ready(self) -> None:
        if self._portals.status == IDLE:
            self._portals.close_all(held_too=False)
        self._outbox += self._variables.news() + messages.ready(self._portals.status)
        self._is_idle = True

    def _notify(self, text: str) -> None:
        self._outbox += messages.notice(text.encode(self._variables.codec, "replace"))
        self._flush()

    async def _send(self, replies: Iterable[bytes]) -> None:
        for reply in replies:
            self._outbox += reply
            if len(self._outbox) > BUFFER_BYTES // 4:
                self._flush()
                await asyncio.sleep(0)  # Other clients' turn.
                await self._writable.wait()
                if self._is_cancelled:
                    raise Cancelled("canceling statement due to user request")
        await self._writable.wait()

    def _flush(self) -> None:
        if self._outbox and not self._transport.is_closing():
            self._transport.write(bytes(self._outbox))
        self._outbox.clear()
