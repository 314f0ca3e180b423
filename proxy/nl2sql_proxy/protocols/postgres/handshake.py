"""Opens a PostgreSQL connection, up to its first packet."""

import asyncio
import ssl
from contextlib import suppress

from nl2sql_catalog.databases.postgres.connect import connection_failure
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.databases.tls import requires_tls, tls_context, wants_tls
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.common import handshake as wire
from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.framing import Framer

LONGEST_NAME = 63
CANCEL_SECONDS = 10
SSL_REQUEST = (80877103).to_bytes(4)
GSS_REQUEST = (80877104).to_bytes(4)
CANCEL_REQUEST = (80877102).to_bytes(4)


class Handshake(wire.Handshake[Framer]):
    """A PostgreSQL connection whose login is not over yet."""

    def __init__(self, changed: asyncio.Event | None = None) -> None:
        super().__init__(Framer(max_frame_bytes=wire.MAX_LOGIN_FRAME_BYTES), changed)


async def dial(url: PostgresUrl, changed: asyncio.Event | None = None) -> Handshake:
    """Connects to the server, with TLS as the URL asks, up to its first packet."""
    server = Handshake(changed)
    connected = False
    try:
        await server.connect(url)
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


async def cancel_on_server(url: PostgresUrl, key: bytes) -> None:
    """Sends the server a cancel request. A failure is ignored, as it is by every client."""
    with suppress(Nl2sqlError, OSError):
        async with asyncio.timeout(CANCEL_SECONDS):
            server = await dial(url)
            try:
                server.send(messages.startup(CANCEL_REQUEST + key))
                await server.wait_for(lambda: server.is_lost)  # Closing is its only answer.
            finally:
                server.transport.close()
