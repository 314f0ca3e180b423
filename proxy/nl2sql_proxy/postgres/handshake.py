"""Opens a PostgreSQL connection, up to its first packet."""

import asyncio
import ssl

from nl2sql_catalog.postgres.connect import connection_failure
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_catalog.tls import requires_tls, tls_context, wants_tls
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.framing import Framer
from nl2sql_proxy.wire import handshake as wire

LONGEST_NAME = 63
SSL_REQUEST = (80877103).to_bytes(4)
GSS_REQUEST = (80877104).to_bytes(4)
CANCEL_REQUEST = (80877102).to_bytes(4)


class Handshake(wire.Handshake[Framer]):
    def __init__(self, changed: asyncio.Event | None = None) -> None:
        super().__init__(Framer(max_frame_bytes=wire.MAX_LOGIN_FRAME_BYTES), changed)


async def dial(url: PostgresUrl, changed: asyncio.Event | None = None) -> Handshake:
    """A connection to the server, ready for its first packet."""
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
