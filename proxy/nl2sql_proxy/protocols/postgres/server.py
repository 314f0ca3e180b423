"""Accepts PostgreSQL clients, and gives each a server session of its own."""

import asyncio

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_engine.caller import Origin
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.postgres import PostgresDatabase
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.link.traffic import Tap
from nl2sql_proxy.protocols.common.handshake import LoginRefused
from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.extension import USER_PREFIX, ExtensionCaller
from nl2sql_proxy.protocols.postgres.front import PostgresFront
from nl2sql_proxy.protocols.postgres.handshake import LONGEST_NAME, Handshake, cancel_on_server
from nl2sql_proxy.protocols.postgres.login import Login
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.session import ClientSession
from nl2sql_proxy.protocols.postgres.upstream import Upstream


class PostgresProxy(PostgresFront):
    """The listener for the clients of a PostgreSQL server, and for the extension."""

    def __init__(self, url: PostgresUrl, settings: Settings, engine: Supervisor) -> None:
        super().__init__(PostgresDatabase(url), settings, engine)
        self._upstream = Upstream(url)

    async def _cancel(self, key: bytes) -> None:
        session = self.by_cancel_key.get(key)
        if not isinstance(session, ClientSession):
            self.engine.cancel_elsewhere(key)
            await cancel_on_server(await self._upstream.current(), key)
        elif session.cancel():
            await cancel_on_server(session.url, key)

    async def _log_in(self, client: Handshake, startup: bytes, limit: asyncio.Timeout) -> bool:
        given = messages.read_startup(startup)
        # As the server cuts it.
        user = given.get(b"user", b"")[:LONGEST_NAME].decode(errors="ignore")
        if user.startswith(USER_PREFIX):
            caller = ExtensionCaller(client, given.get(b"options", b""), self)
            await caller.log_in(user)
            limit.reschedule(None)
            await caller.serve()
            return False
        database = given.get(b"database", b"").decode(errors="replace") or user
        replicates = given.get(b"replication", b"0").lower() not in (b"0", b"false", b"off")
        server, url = await self._upstream.begin_login(startup, client.changed)
        certificate = self.tls.certificate if self.tls else None
        login = Login(client, server, self.settings.proxy.allow_passwordless, certificate)
        who = None
        try:
            if state := await login.complete():
                name = state.login.decode(state.codec, "replace") or user
                if self.settings.policy and not replicates:  # Replication takes no SQL.
                    name = await login.session_user()
                origin = Origin(client.address, state.application)
                who = await self.identify(database, [name, user], origin)
        finally:
            if who is None or (replicates and who.is_guarded) or client.is_lost or server.is_lost:
                state = None
                server.transport.close()
        if who and replicates and who.is_guarded:
            raise LoginRefused("a guarded login cannot replicate", hint="Connect to the server.")
        if state is None or who is None:
            return False
        client.send(messages.ready(state.status))
        longest = self.settings.limits.statement_bytes
        tap = Tap(self.engine.traffic, who.database, who.login)
        relay = Relay(client.transport, server.transport, state, self.recogniser, longest, tap)
        session = ClientSession(self, url, relay, who, login.cancel_key)
        self.add(session)
        relay.start(session, client.framer.drain(), server.framer.drain())
        return True
