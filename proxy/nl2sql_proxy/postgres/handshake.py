"""A connection before its login is over, read message by message."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from nl2sql_catalog.postgres.connect import connection_failure
from nl2sql_catalog.postgres.tls import requires_tls, tls_context, wants_tls
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.framing import Framer, ProtocolError

T = TypeVar("T")

SSL_REQUEST = (80877103).to_bytes(4)
GSS_REQUEST = (80877104).to_bytes(4)
CANCEL_REQUEST = (80877102).to_bytes(4)
MAX_LOGIN_FRAME_BYTES = 65_536
MAX_EARLY_BYTES = 1024 * 1024


class Handshake(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, changed: asyncio.Event | None = None) -> None:
        self.framer = Framer(max_frame_bytes=MAX_LOGIN_FRAME_BYTES)
        self.changed = changed or asyncio.Event()
        """Both legs of a login share it."""
        self.is_lost = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        with suppress(OSError):  # So that a peer that vanished does not hold a session for ever.
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def data_received(self, data: bytes) -> None:
        self.framer.feed(data)
        if len(self.framer) > MAX_EARLY_BYTES:
            self.transport.abort()
        self.changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_lost = True
        self.changed.set()

    @property
    def tls(self) -> ssl.SSLObject | None:
        return cast(ssl.SSLObject | None, self.transport.get_extra_info("ssl_object"))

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
        """As the client if `server_name` is given."""
        if len(self.framer):  # Anyone on the path could have put those bytes there.
            raise ProtocolError("received unencrypted data after the request for TLS")
        secured = await asyncio.get_running_loop().start_tls(
            self.transport, self, context, server_side=not server_name, server_hostname=server_name
        )
        assert secured
        self.transport = secured


async def dial(url: PostgresUrl, changed: asyncio.Event | None = None) -> Handshake:
    """A connection to the server, ready for its first packet."""
    loop = asyncio.get_running_loop()
    server = Handshake(changed)
    connected = False
    try:
        if url.socket_path:
            await loop.create_unix_connection(lambda: server, url.socket_path)
        else:
            await loop.create_connection(lambda: server, url.host, url.port)
        if wants_tls(url):
            server.send(messages.startup(SSL_REQUEST))
            answer = await server.wait_for(server.framer.drain)
            if answer == b"S":
                await server.start_tls(tls_context(url), url.host)
            elif answer != b"N" or requires_tls(url):
                raise ssl.SSLError(0, "the server does not offer TLS")
        connected = True
    except OSError as error:
        raise connection_failure(url, error) from error
    finally:
        if not connected and hasattr(server, "transport"):
            server.transport.abort()
    return server
