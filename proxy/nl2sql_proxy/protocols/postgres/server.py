"""Accepts PostgreSQL clients, and gives each a server session of its own."""

import asyncio

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.link.traffic import Tap
from nl2sql_proxy.protocols.common.handshake import LoginRefused
from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.extension import USER_PREFIX, ExtensionCaller
from nl2sql_proxy.protocols.postgres.front import PostgresFront
from nl2sql_proxy.protocols.postgres.handshake import (
    LONGEST_NAME,
    Handshake,
    cancel_on_server,
    dial,
)
from nl2sql_proxy.protocols.postgres.login import Login
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.session import ClientSession


class PostgresProxy(PostgresFront):
    """The listener for the clients of a PostgreSQL server, and for the extension."""

    def __init__(self, url: PostgresUrl, settings: Settings, engine: Supervisor) -> None:
        super().__init__(settings, engine)
        self._url = url

    async def _cancel(self, key: bytes) -> None:
        session = self.by_cancel_key.get(key)
        if session is None:
            self.engine.cancel_elsewhere(key)
        if session is None or session.cancel():
            await cancel_on_server(self._url, key)

    async def _log_in(self, client: Handshake, startup: bytes, limit: asyncio.Timeout) -> bool:
        given = messages.read_startup(startup)
        # As the server cuts it.
        user = given.get(b"user", b"")[:LONGEST_NAME].decode(errors="ignore")
        if user.startswith(USER_PREFIX):
            caller = ExtensionCaller(client, given.get(b"options", b""), self.settings, self.engine)
            await caller.log_in(user)
            limit.reschedule(None)
            await caller.serve()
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
        tap = Tap(self.engine.traffic, who.database, who.login)
        relay = Relay(client.transport, server.transport, state, self.recogniser, longest, tap)
        session = ClientSession(self, self._url, relay, who, login.cancel_key)
        self.add(session)
        relay.start(session, client.framer.drain(), server.framer.drain())
        return True
