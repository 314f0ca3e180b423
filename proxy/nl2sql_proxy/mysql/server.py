"""Accepts clients, and gives each a server session of its own."""

import asyncio
import ssl
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.mysql.connect import connection_failure
from nl2sql_catalog.server_url import ServerUrl
from nl2sql_catalog.tls import requires_tls, tls_context, wants_tls
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.mysql import messages
from nl2sql_proxy.mysql.login import (
    FIXED_BYTES,
    Agreement,
    Capability,
    Greeting,
    Peer,
    asks_for_tls,
    authenticate,
    read_credentials,
)
from nl2sql_proxy.mysql.packets import EOF, ERROR, HEADER_BYTES, OK, Command, Framer, integer
from nl2sql_proxy.mysql.relay import Relay
from nl2sql_proxy.mysql.session import Session
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.wire import handshake as wire
from nl2sql_proxy.wire.asker import Client
from nl2sql_proxy.wire.buffer import ProtocolError
from nl2sql_proxy.wire.handshake import LoginRefused, passwordless_refusal
from nl2sql_proxy.wire.proxy import Proxy

EXCUSE_SECONDS = 5
_WHO = b"SELECT hex(user()), hex(current_user()) LIMIT 1"
_NOBODY = b"".join(
    [
        integer(
            Capability.PROTOCOL_41 | Capability.SECURE_CONNECTION | Capability.PLUGIN_AUTH | 1, 4
        ),
        bytes(4) + b"\x21" + bytes(23),
        b"nl2sql_client_left\0\0mysql_native_password\0",
    ]
)


class Handshake(wire.Handshake[Framer]):
    def __init__(self) -> None:
        super().__init__(Framer(max_frame_bytes=wire.MAX_LOGIN_FRAME_BYTES))
        self.peer = Peer(partial(self.wait_for, self.framer.next_packet), self.send)


@dataclass(frozen=True)
class Route:
    client_is_local: bool
    client_is_secure: bool
    server_is_secure: bool


class MysqlProxy(Proxy):
    def __init__(self, url: ServerUrl, settings: Settings, engine: Supervisor) -> None:
        super().__init__(settings, engine)
        self._url = url
        self.by_id: dict[int, Session] = {}

    def forget(self, session: Session) -> None:
        self.sessions.discard(session)
        if self.by_id.get(session.agreed.connection_id) is session:
            del self.by_id[session.agreed.connection_id]

    def cancel_here(self, key: bytes) -> None:
        if session := self.by_id.get(int.from_bytes(key)):
            session.cancel()

    async def log_in(
        self,
        client: Peer,
        server: Peer,
        credentials: tuple[str, bytes],
        agreed: Agreement,
        route: Route,
    ) -> tuple[Client, int] | None:
        """Who it is, and the session's status. None if the server refused, and has said so."""
        verdict, showed_secret = await authenticate(client, server, credentials[1], agreed)
        if verdict[0] == ERROR:
            client.send(verdict)
            return None
        if not (route.client_is_local or self.settings.proxy.allow_passwordless):
            if self._url.socket_path:  # There the server may go by our own OS user.
                raise passwordless_refusal("Give the proxy the server's TCP address")
            if not showed_secret:
                raise passwordless_refusal("Give the account a password")
        who = await self._identify(server, credentials[0])
        client.send(verdict)
        return who, messages.status_in(verdict)

    async def _identify(self, server: Peer, typed: str) -> Client:
        """The server may read a name otherwise than we do, or map it to another account."""
        server.number = 0
        server.send(Command.QUERY.of(_WHO))
        reply = [await server.read()]
        while reply[-1][0] != ERROR and sum(body[0] == EOF for body in reply) < 2:
            reply.append(await server.read())
        if reply[-1][0] == ERROR and self.settings.policy:
            raise messages.ServerError(reply[-1], "utf-8")  # An expired password, for one.
        accounts = [] if reply[-1][0] == ERROR else messages.read_row(reply[-2])
        names = [bytes.fromhex((a or b"").decode()).decode().rpartition("@")[0] for a in accounts]
        candidates = [self.client_for(self._url.database, name) for name in [*names, typed] if name]
        anonymous = self.client_for(self._url.database, "")
        return next((who for who in candidates if who.policy), next(iter(candidates), anonymous))

    def _arrival(self) -> Handshake:
        return Handshake()

    def _refuse(self, client: Handshake, error: Nl2sqlError) -> None:
        body = messages.error(error)
        client.peer.send(body if client.peer.number else body[:3] + body[9:])  # No SQLSTATE yet.

    async def _admit(
        self, client: Handshake, limit: asyncio.Timeout, refusal: Nl2sqlError | None
    ) -> bool:
        if refusal:
            raise refusal
        server, relayed = Handshake(), False
        try:
            await server.connect(self._url)
        except OSError as error:
            raise connection_failure(self._url, error) from error
        try:
            relayed = await self._join(client, server)
        finally:
            if not relayed:
                self.spawn(_hang_up(server))
        return relayed

    async def _join(self, client: Handshake, server: Handshake) -> bool:
        if (body := await server.peer.read())[:1] == bytes([ERROR]):
            server.transport.close()
            client.peer.send(body)
            return False
        greeting = Greeting(body)
        response = await self._greet(client, greeting.for_client(tls=bool(self.tls)))
        # Both legs alike where we may choose: an account's REQUIRE SSL then keeps its meaning.
        url = self._url
        tls = requires_tls(url) or bool(client.tls and wants_tls(url) and greeting.offers_tls)
        response = greeting.for_server(response, tls=tls)
        credentials = read_credentials(response, FIXED_BYTES)
        if tls:
            await self._secure(server, greeting, response)
        client.peer.is_secure, server.peer.is_secure = (
            bool(client.tls),
            tls or bool(url.socket_path),
        )
        route = Route(client.is_local, client.peer.is_secure, server.peer.is_secure)
        server.peer.send(response)
        found = await self.log_in(client.peer, server.peer, credentials, greeting.agreed, route)
        if found is None or client.is_lost or server.is_lost:
            server.transport.close()
            return False
        relay = Relay(client.transport, server.transport, self.settings.limits.statement_bytes)
        session = Session(self, relay, found[0], greeting.agreed, route)
        relay.replies.status = found[1]
        self.sessions.add(session)
        self.by_id[greeting.agreed.connection_id] = session
        relay.start(session, client.framer.drain())
        return True

    async def _greet(self, client: Handshake, greeting: bytes) -> bytes:
        """A client starts TLS without waiting, so no byte past its request may be read as plain."""
        first, size = b"", HEADER_BYTES + FIXED_BYTES
        if client.is_lost or len(client.framer):
            raise ProtocolError("this is not MySQL's protocol", hint="Use a MySQL client.")
        client.transport.pause_reading()
        client.peer.send(greeting)
        with client.transport.get_extra_info("socket").dup() as raw:
            while len(first) < size:
                if not (more := await asyncio.get_running_loop().sock_recv(raw, size - len(first))):
                    raise ConnectionResetError("the client left")
                first += more
        if self.tls and asks_for_tls(first):
            await client.start_tls(self.tls.context)
        else:
            client.framer.feed(first)
            client.transport.resume_reading()
        response = await client.peer.read()
        if self.settings.tls.require and not client.tls:
            raise LoginRefused("this proxy requires TLS", hint="Connect with --ssl-mode=REQUIRED.")
        return response

    async def _secure(self, server: Handshake, greeting: Greeting, response: bytes) -> None:
        try:
            if not greeting.offers_tls:
                raise ssl.SSLError(0, "the server does not offer TLS")
            server.peer.send(response[:FIXED_BYTES])
            await server.start_tls(tls_context(self._url), self._url.host)
        except OSError as error:
            raise connection_failure(self._url, error) from error


async def _hang_up(server: Handshake) -> None:
    """A server blocks a host after many unfinished logins, so one is finished, and fails."""
    peer = server.peer
    with suppress(OSError, Nl2sqlError):
        async with asyncio.timeout(EXCUSE_SECONDS):
            peer.send(_NOBODY if peer.number == 1 else b"")
            while (await peer.read())[:1] not in (bytes([OK]), bytes([ERROR])):
                peer.send(b"")
    server.transport.close()
