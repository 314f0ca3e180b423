"""A connection before its login is over, read message by message."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar, cast

from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.errors import CannotConnect, Nl2sqlError
from nl2sql_proxy.protocols.common.buffer import Buffer, ProtocolError

T = TypeVar("T")
F = TypeVar("F", bound=Buffer)

MAX_LOGIN_FRAME_BYTES = 65_536
MAX_EARLY_BYTES = 1024 * 1024
_TLS_HANDSHAKE = b"\x16"  # No startup packet is long enough to begin so.


class LoginRefused(Nl2sqlError):
    """A login that the proxy itself turns down."""

    sqlstate = "28000"


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def wrong_credentials() -> LoginRefused:
    """Makes one error for every cause, so that names cannot be probed."""
    return LoginRefused(
        "the database refused this sign-in",
        hint="Check the user, the password and the database.",
        sqlstate="28P01",
    )


def unreachable_server() -> CannotConnect:
    """Makes an error without the server's address, for a client that has not logged in."""
    return CannotConnect(
        "the nl2sql proxy cannot reach its database server",
        hint="Check that the server is up. The proxy's log has the cause.",
    )


def passwordless_refusal(remedy: str) -> LoginRefused:
    """Makes the error for a server that trusts our address, and so anyone who reaches us."""
    return LoginRefused(
        "the server would let you in without a password, because it trusts the proxy",
        hint=f"{remedy}, or set [proxy] allow_passwordless.",
    )


class Handshake(asyncio.Protocol, Generic[F]):
    """A connection whose login is not over yet, and which is read message by message."""

    transport: asyncio.Transport
    _untouched: socket.socket

    def __init__(self, framer: F, changed: asyncio.Event | None = None) -> None:
        self.framer = framer
        self.changed = changed or asyncio.Event()
        """The event of new data or a lost connection. Both sides of a login share it."""
        self.is_lost = False
        self.most_unread = MAX_EARLY_BYTES
        self.may_open_with_tls = False
        """True for a client that may start TLS unasked. Nothing is read until `begin_reading`."""
        self.on_connection: Callable[[], None] = lambda: None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        own = transport.get_extra_info("socket")
        with suppress(OSError):  # So that a peer that vanished does not hold a session for ever.
            own.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self.may_open_with_tls:
            # uvloop cannot be kept from reading, so the socket is taken away from it for now.
            self._untouched = own.dup()
            transport.set_protocol(asyncio.Protocol())
            self.transport.abort()
        announce, self.on_connection = self.on_connection, lambda: None
        announce()

    async def begin_reading(self, context: ssl.SSLContext | None) -> None:
        """Waits for the first byte of a client that `may_open_with_tls`, and does as that says."""
        loop, arrived, raw = asyncio.get_running_loop(), asyncio.Event(), self._untouched
        self.may_open_with_tls = False
        with raw:
            raw.setblocking(False)
            loop.add_reader(raw.fileno(), arrived.set)
            try:
                await arrived.wait()
            finally:
                loop.remove_reader(raw.fileno())
            tls = context if raw.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE else None
            await loop.connect_accepted_socket(lambda: self, raw.dup(), ssl=tls)

    def data_received(self, data: bytes) -> None:
        self.framer.feed(data)
        if len(self.framer) > self.most_unread:
            self.transport.abort()
        self.changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_lost = True
        self.changed.set()

    @property
    def tls(self) -> ssl.SSLObject | None:
        return cast(ssl.SSLObject | None, self.transport.get_extra_info("ssl_object"))

    @property
    def address(self) -> str:
        peer = self.transport.get_extra_info("peername")
        return str(peer[0]) if peer else ""

    @property
    def is_local(self) -> bool:
        return bool(self.address) and is_loopback(self.address)

    async def connect(self, url: ServerUrl) -> None:
        loop = asyncio.get_running_loop()
        if url.socket_path:
            await loop.create_unix_connection(lambda: self, url.socket_path)
        else:
            await loop.create_connection(lambda: self, url.host, url.port)

    def send(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    async def wait_for(self, take: Callable[[], T | None]) -> T:
        while not (found := take()):
            if self.is_lost:
                raise ConnectionResetError("the connection was closed")
            self.changed.clear()
            await self.changed.wait()
        return found

    async def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """Starts TLS, as the client if `server_name` is given and otherwise as the server."""
        if len(self.framer):  # Anyone on the path could have put those bytes there.
            raise ProtocolError("received unencrypted data after the request for TLS")
        secured = await asyncio.get_running_loop().start_tls(
            self.transport, self, context, server_side=not server_name, server_hostname=server_name
        )
        assert secured
        self.transport = secured
