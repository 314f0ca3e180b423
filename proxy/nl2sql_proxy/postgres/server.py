"""Accepts clients, and gives each a server session of its own."""

import asyncio
import errno
import logging
import os
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from nl2sql_catalog.errors import Cancelled, Nl2sqlError
from nl2sql_catalog.postgres.connect import CannotConnect
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_proxy.extension.service import USER_PREFIX, ExtensionCaller
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.logs import describe
from nl2sql_proxy.openers import Openers
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.asker import Client
from nl2sql_proxy.postgres.handshake import (
    CANCEL_REQUEST,
    GSS_REQUEST,
    SSL_REQUEST,
    Handshake,
    dial,
)
from nl2sql_proxy.postgres.login import Login, LoginRefused
from nl2sql_proxy.postgres.recognise import Recogniser
from nl2sql_proxy.postgres.relay import Relay
from nl2sql_proxy.postgres.session import Session
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.tls import load_tls

log = logging.getLogger(__name__)

LONGEST_NAME = 63
_EXTENSION = USER_PREFIX.encode()
CROWDED_SECONDS = 2
CANCEL_SECONDS = 10
_SHUTTING_DOWN = "the nl2sql proxy is shutting down"


class Proxy:
    def __init__(self, url: PostgresUrl, settings: Settings, engine: Supervisor) -> None:
        self.engine = engine
        self._url = url
        self._logins = 0
        """In progress, and the extension's questions."""
        self._sessions: set[Session] = set()
        self._by_cancel_key: dict[bytes, Session] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """If the settings are unusable, nothing changes."""
        openers = Openers(enabled=settings.proxy.bare_questions, extra=settings.proxy.openers)
        self._tls = load_tls(settings.tls)
        self.settings, self.recogniser = settings, Recogniser(openers)
        for session in list(self._sessions):
            # It may hold statements and cursors that were admitted under the old rules.
            if self._client(session.client.database, session.client.login) != session.client:
                session.end("the rules for this login have changed; connect again")

    def _client(self, database: str, login: str) -> Client:
        policy = next((policy for policy in self.settings.policy if login in policy.users), None)
        return Client(database, login, policy, bool(policy or self.settings.proxy.read_only))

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
        for session in list(self._sessions):
            session.end(_SHUTTING_DOWN)

    async def drain(self) -> None:
        """End each session once it is idle and outside a transaction."""
        while self._sessions or self._logins:
            for session in [session for session in self._sessions if session.is_at_rest]:
                session.end(_SHUTTING_DOWN)
            await asyncio.sleep(0.02)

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
        limits = self.settings.limits
        # A client over the limit gets only a moment, which is enough for a cancel request.
        has_room = len(self._sessions) + self._logins < limits.connections
        self._logins += has_room
        try:
            async with asyncio.timeout(
                limits.login_timeout if has_room else CROWDED_SECONDS
            ) as limit:
                startup = await self._first_packet(client)
                if startup.startswith(CANCEL_REQUEST):
                    session = self._by_cancel_key.get(startup[4:])
                    if session is None or session.cancel():
                        await self.cancel_on_server(startup[4:])
                elif not has_room:
                    raise Nl2sqlError(
                        f"the nl2sql proxy has its limit of {limits.connections} connections",
                        hint="Close some, or raise [limits] connections.",
                        sqlstate="53300",
                    )
                elif self.settings.tls.require and not client.tls:
                    raise LoginRefused(
                        "this proxy requires TLS", hint="Connect with sslmode=require."
                    )
                elif (
                    (given := messages.read_startup(startup))
                    .get(b"user", b"")
                    .startswith(_EXTENSION)
                ):
                    caller = ExtensionCaller(client, given.get(b"options", b""), self.settings)
                    await caller.log_in(given[b"user"].decode(errors="replace"), self.engine)
                    limit.reschedule(None)
                    await caller.serve(self.engine)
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
        except TimeoutError:
            late = Cancelled("the login took too long", hint="See [limits] login_timeout.")
            client.send(messages.error(late, severity=b"FATAL"))
        except OSError:
            pass  # It left.
        finally:
            self._logins -= has_room
            if not relayed:
                client.transport.close()

    async def _first_packet(self, client: Handshake) -> bytes:
        requests = {SSL_REQUEST, GSS_REQUEST}
        while (packet := await client.wait_for(client.framer.next_startup)) in requests:
            requests.remove(packet)
            if packet == SSL_REQUEST and self._tls:
                client.send(b"S")
                await client.start_tls(self._tls.context)
            else:
                client.send(b"N")
        return packet

    async def _log_in(self, client: Handshake, startup: bytes) -> bool:
        if startup[:2] != b"\0\3":
            raise Nl2sqlError("unsupported protocol version", hint="Use 3.x.", sqlstate="0A000")
        given = messages.read_startup(startup)
        user = given.get(b"user", b"")[:LONGEST_NAME].decode(
            errors="ignore"
        )  # As the server cuts it.
        database = given.get(b"database", b"").decode(errors="replace") or user
        replicates = given.get(b"replication", b"0").lower() not in (b"0", b"false", b"off")
        if replicates and self._client(database, user).is_guarded:
            raise LoginRefused("a guarded login cannot replicate", hint="Connect to the server.")
        server = await dial(self._url, client.changed)
        certificate = self._tls.certificate if self._tls else None
        login = Login(client, server, self.settings.proxy.allow_passwordless, certificate)
        state = None
        try:
            state = await login.complete(startup)
        finally:
            if state is None or client.is_lost or server.is_lost:
                state = None
                server.transport.close()
        if state is None:
            return False
        who = self._client(database, user)
        limit = self.settings.limits.statement_bytes
        relay = Relay(client.transport, server.transport, state, self.recogniser, limit)
        session = Session(self, relay, who, login.cancel_key)
        self._sessions.add(session)
        self._by_cancel_key[login.cancel_key] = session
        relay.start(session, client.framer.drain(), server.framer.drain())
        return True
