"""Accepts clients, and gives each a server session of its own."""

import asyncio
from contextlib import suppress

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_proxy.extension.service import USER_PREFIX, ExtensionCaller
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.front import PostgresFront
from nl2sql_proxy.postgres.handshake import CANCEL_REQUEST, LONGEST_NAME, Handshake, dial
from nl2sql_proxy.postgres.login import Login
from nl2sql_proxy.postgres.relay import Relay
from nl2sql_proxy.postgres.session import Session
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.wire.handshake import LoginRefused

CANCEL_SECONDS = 10


class PostgresProxy(PostgresFront):
    def __init__(self, url: PostgresUrl, settings: Settings, engine: Supervisor) -> None:
        super().__init__(settings, engine)
        self._url = url
        self._by_cancel_key: dict[bytes, Session] = {}

    def forget(self, session: Session) -> None:
        self.sessions.discard(session)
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

    async def _cancel(self, key: bytes) -> None:
        session = self._by_cancel_key.get(key)
        if session is None:
            self.engine.cancel_elsewhere(key)
        if session is None or session.cancel():
            await self.cancel_on_server(key)

    def cancel_here(self, key: bytes) -> None:
        if session := self._by_cancel_key.get(key):
            session.cancel()

    async def _log_in(self, client: Handshake, startup: bytes, limit: asyncio.Timeout) -> bool:
        given = messages.read_startup(startup)
        # As the server cuts it.
        user = given.get(b"user", b"")[:LONGEST_NAME].decode(errors="ignore")
        if user.startswith(USER_PREFIX):
            caller = ExtensionCaller(client, given.get(b"options", b""), self.settings)
            await caller.log_in(user, self.engine)
            limit.reschedule(None)
            await caller.serve(self.engine)
            return False
        database = given.get(b"database", b"").decode(errors="replace") or user
        replicates = given.get(b"replication", b"0").lower() not in (b"0", b"false", b"off")
        if replicates and self.client_for(database, user).is_guarded:
            raise LoginRefused("a guarded login cannot replicate", hint="Connect to the server.")
        server = await dial(self._url, client.changed)
        certificate = self.tls.certificate if self.tls else None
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
        who = self.client_for(database, user)
        longest = self.settings.limits.statement_bytes
        relay = Relay(client.transport, server.transport, state, self.recogniser, longest)
        session = Session(self, relay, who, login.cancel_key)
        self.sessions.add(session)
        self._by_cancel_key[login.cancel_key] = session
        relay.start(session, client.framer.drain(), server.framer.drain())
        return True
