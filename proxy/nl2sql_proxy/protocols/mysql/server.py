"""Accepts MySQL clients, and gives each a server session of its own."""

import asyncio
import logging
import ssl
from contextlib import suppress
from functools import partial

from nl2sql_catalog.databases.mysql.connect import connect, connection_failure
from nl2sql_catalog.databases.quoting import mysql_hex
from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.databases.tls import requires_tls, tls_context, wants_tls
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import Origin
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.mysql import MysqlDatabase
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.protocols.common import handshake as wire
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.handshake import LoginRefused, passwordless_refusal
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.common.tls import Tls, generated_tls, load_tls
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.login import (
    FIXED_BYTES,
    Agreement,
    Capability,
    Greeting,
    Peer,
    Route,
    asks_for_tls,
    authenticate,
    program_name,
    read_credentials,
)
from nl2sql_proxy.protocols.mysql.packets import (
    EOF,
    ERROR,
    HEADER_BYTES,
    OK,
    Command,
    Framer,
    integer,
)
from nl2sql_proxy.protocols.mysql.relay import Relay
from nl2sql_proxy.protocols.mysql.session import ClientSession
from nl2sql_proxy.protocols.mysql.tap import MysqlTap

log = logging.getLogger(__name__)

EXCUSE_SECONDS = 5
_WHO = b"SELECT hex(database()), hex(user()), hex(current_user()) LIMIT 1"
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
    """A MySQL connection whose login is not over yet."""

    def __init__(self) -> None:
        super().__init__(Framer(max_frame_bytes=wire.MAX_LOGIN_FRAME_BYTES))
        self.peer = Peer(partial(self.wait_for, self.framer.next_packet), self.send)


class MysqlProxy(Proxy):
    """The listener for MySQL and MariaDB clients."""

    def __init__(self, url: ServerUrl, settings: Settings, engine: Supervisor) -> None:
        super().__init__(MysqlDatabase(url), settings, engine)
        self._url = url

    def _load_tls(self, settings: Settings) -> Tls | None:
        """MySQL's clients expect TLS, since its servers make a certificate if they have none."""
        own = load_tls(settings.tls)
        return own or (generated_tls() if settings.tls.generate else None)

    async def log_in(
        self,
        client: Peer,
        server: Peer,
        credentials: tuple[str, bytes],
        agreed: Agreement,
        route: Route,
    ) -> tuple[ClientInfo, int] | None:
        """Returns who logged in and the session's status, or None if the server has refused."""
        verdict, showed_secret = await authenticate(client, server, credentials[1], agreed)
        if verdict[0] == ERROR:
            client.send(verdict)
            return None
        if not (route.client_is_local or self.settings.proxy.allow_passwordless):
            if self._url.socket_path:  # There the server may go by our own OS user.
                raise passwordless_refusal("Give the proxy the server's TCP address")
            if not showed_secret:
                raise passwordless_refusal("Give the account a password")
        who = await self._identify(server, credentials[0], route.origin)
        client.send(verdict)
        return who, messages.status_in(verdict)

    def stop_query(self, connection_id: int, label: str) -> None:
        """Stops the answer of a client that has left. The server would not notice by itself."""
        self.spawn(_kill_query(self._url, connection_id, label))

    async def _identify(self, server: Peer, typed: str, origin: Origin) -> ClientInfo:
        """Asks the server who logged in, since it may map a name to another account."""
        server.number = 0
        server.send(Command.QUERY.of(_WHO))
        reply = [await server.read()]
        while reply[-1][0] != ERROR and sum(body[0] == EOF for body in reply) < 2:
            reply.append(await server.read())
        if reply[-1][0] == ERROR and self.settings.policy:
            raise messages.ServerError(reply[-1], "utf-8")  # An expired password, for one.
        row = [None] if reply[-1][0] == ERROR else messages.read_row(reply[-2])
        chosen, *accounts = (bytes.fromhex((cell or b"").decode()).decode() for cell in row)
        database = chosen or self._url.database
        names = [account.rpartition("@")[0] for account in accounts]
        return await self.identify(database, list(filter(None, [*names, typed])) or [""], origin)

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
        origin = Origin(client.address, program_name(response))
        route = Route(client.is_local, client.peer.is_secure, server.peer.is_secure, origin)
        server.peer.send(response)
        found = await self.log_in(client.peer, server.peer, credentials, greeting.agreed, route)
        if found is None or client.is_lost or server.is_lost:
            server.transport.close()
            return False
        client_info, status = found
        tap = MysqlTap(self.engine.traffic, client_info.database, client_info.login)
        relay = Relay(client.transport, server.transport, self.settings.limits.statement_bytes, tap)
        session = ClientSession(
            self, relay, client_info, greeting.agreed, route, self.log_in, self.stop_query
        )
        relay.replies.status = status
        self.add(session)
        relay.start(session, client.framer.drain())
        return True

    async def _greet(self, client: Handshake, greeting: bytes) -> bytes:
        """Greets the client. It starts TLS unasked, so no byte past its request may be read."""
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


async def _kill_query(url: ServerUrl, connection_id: int, label: str) -> None:
    """Kills a query as the URL's login. The label shows that it is ours, even behind a balancer."""
    try:
        async with connect(url, seconds=EXCUSE_SECONDS, lock_seconds=1) as own:
            if await own.fetch(
                f"""SELECT 1 FROM information_schema.processlist
                WHERE id = {connection_id:d} AND locate({mysql_hex(label.strip())}, info) > 0"""
            ):
                await own.fetch(f"KILL QUERY {connection_id:d}")
    except Nl2sqlError as error:
        log.warning("cannot stop the query of a client that has left: %s", error.message)


async def _hang_up(server: Handshake) -> None:
    """Finishes a login so that it fails, since a server blocks a host with many unfinished ones."""
    peer = server.peer
    with suppress(OSError, Nl2sqlError):
        async with asyncio.timeout(EXCUSE_SECONDS):
            peer.send(_NOBODY if peer.number == 1 else b"")
            while (await peer.read())[:1] not in (bytes([OK]), bytes([ERROR])):
                peer.send(b"")
    server.transport.close()
