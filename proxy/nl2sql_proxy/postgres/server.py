"""Accepts clients, and gives each a server session of its own."""

import asyncio
import errno
import logging
import os
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.postgres.connect import CannotConnect
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.logs import describe
from nl2sql_proxy.openers import Openers
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.conversation import Conversation
from nl2sql_proxy.postgres.framing import Frame
from nl2sql_proxy.postgres.handshake import (
    CANCEL_REQUEST,
    GSS_REQUEST,
    SSL_REQUEST,
    Handshake,
    dial,
)
from nl2sql_proxy.postgres.login import Login
from nl2sql_proxy.postgres.recognise import Recogniser
from nl2sql_proxy.postgres.relay import Handling, Relay
from nl2sql_proxy.settings import Settings

log = logging.getLogger(__name__)

CANCEL_SECONDS = 10


class Session:
    """One logged-in client. It costs little until it first looks like asking something."""

    def __init__(self, proxy: "Proxy", relay: Relay, database: str, cancel_key: bytes) -> None:
        self.relay = relay
        self.cancel_key = cancel_key
        self._proxy = proxy
        self._database = database
        self._conversation: Conversation | None = None

    @property
    def watching(self) -> bool:
        return self._conversation is not None and self._conversation.watching

    def claim(self, frame: Frame) -> Handling | None:
        proxy = self._proxy
        if self._conversation is None:
            self._conversation = Conversation(
                self.relay, proxy.recogniser, proxy.engine, self._database, proxy.settings.limits
            )
        return self._conversation.claim(frame)

    def cancel(self) -> bool:
        """Whether the server needs the request too. If idle, it might hit the next statement."""
        if self._conversation is None or self.relay.task is None:
            return True
        self._conversation.asker.cancel()
        return self._conversation.backend.is_working

    def closed(self) -> None:
        self._proxy.forget(self)
        if self._conversation:
            self._conversation.asker.close()
            if self._conversation.backend.is_working:
                self._proxy.spawn(self._proxy.cancel_on_server(self.cancel_key))


class Proxy:
    def __init__(self, url: PostgresUrl, settings: Settings, engine: Supervisor) -> None:
        self.settings = settings
        self.engine = engine
        self.recogniser = Recogniser(
            Openers(enabled=settings.proxy.bare_questions, extra=settings.proxy.openers)
        )
        self._url = url
        self._sessions: set[Session] = set()
        self._by_cancel_key: dict[bytes, Session] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def listen(self, host: str, port: int) -> asyncio.Server:
        proxy = self

        class Arrival(Handshake):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                proxy.spawn(proxy._welcome(self))

        try:
            return await asyncio.get_running_loop().create_server(Arrival, host, port, backlog=1024)
        except OSError as error:
            in_use = error.errno == errno.EADDRINUSE
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
            raise Nl2sqlError(
                f"cannot listen on {host}:{port}: {reason}",
                hint="Stop what uses that port, or choose another with --listen HOST:PORT."
                if in_use
                else "Give --listen an address of this machine and a port above 1023.",
            ) from None

    def close(self) -> None:
        farewell = Nl2sqlError("the nl2sql proxy is shutting down", sqlstate="57P01")
        for session in list(self._sessions):
            session.relay.close(messages.error(farewell, severity=b"FATAL"))

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def forget(self, session: Session) -> None:
        self._sessions.discard(session)
        if self._by_cancel_key.get(session.cancel_key) is session:
            del self._by_cancel_key[session.cancel_key]

    async def cancel_on_server(self, key: bytes) -> None:
        with suppress(Nl2sqlError, OSError):
            async with asyncio.timeout(CANCEL_SECONDS):
                server = await dial(self._url)
                try:
                    server.send(messages.startup(CANCEL_REQUEST + key))
                    await server.wait_for(lambda: server.is_lost)  # Closing is its only answer.
                finally:
                    server.transport.close()

    async def _welcome(self, client: Handshake) -> None:
        relayed = False
        try:
            async with asyncio.timeout(self.settings.limits.login_timeout):
                startup = await self._first_packet(client)
                if startup.startswith(CANCEL_REQUEST):
                    session = self._by_cancel_key.get(startup[4:])
                    if session is None or session.cancel():
                        await self.cancel_on_server(startup[4:])
                else:
                    relayed = await self._log_in(client, startup)
        except CannotConnect as error:
            log.warning("%s", describe(error))
            vague = CannotConnect(  # The client has not yet shown who it is.
                "the nl2sql proxy cannot reach its database server",
                hint="Check that the server is up. The proxy's log has the cause.",
            )
            client.send(messages.error(vague, severity=b"FATAL"))
        except Nl2sqlError as error:
            client.send(messages.error(error, severity=b"FATAL"))
        except OSError:
            pass  # It left, or took too long.
        finally:
            if not relayed:
                client.transport.close()

    async def _first_packet(self, client: Handshake) -> bytes:
        requests = {SSL_REQUEST, GSS_REQUEST}
        while (packet := await client.wait_for(client.framer.next_startup)) in requests:
            requests.remove(packet)
            client.send(b"N")
        return packet

    async def _log_in(self, client: Handshake, startup: bytes) -> bool:
        if startup[:2] != b"\0\3":
            raise Nl2sqlError("unsupported protocol version", hint="Use 3.x.", sqlstate="0A000")
        server = await dial(self._url, client.changed)
        login = Login(client, server, self.settings.proxy.allow_passwordless)
        state = None
        try:
            state = await login.complete(startup)
        finally:
            if state is None or client.is_lost or server.is_lost:
                state = None
                server.transport.close()
        if state is None:
            return False
        given = messages.read_startup(startup)
        database = (given.get(b"database") or given.get(b"user", b"")).decode(errors="replace")
        limit = self.settings.limits.statement_bytes
        relay = Relay(client.transport, server.transport, state, self.recogniser, limit)
        session = Session(self, relay, database, login.cancel_key)
        self._sessions.add(session)
        self._by_cancel_key[login.cancel_key] = session
        relay.start(session, client.framer.drain(), server.framer.drain())
        return True
