"""Opens a PostgreSQL connection, up to its first packet."""

import asyncio
import ssl
from contextlib import suppress

from nl2sql_catalog.databases.postgres.channel_binding import SSL_REQUEST
from nl2sql_catalog.databases.postgres.connect import connection_failure
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.databases.tls import requires_tls, tls_attempts, tls_context
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.common import handshake as wire
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.framing import Framer

LONGEST_NAME = 63
CANCEL_SECONDS = 10
GSS_REQUEST = (80877104).to_bytes(4)
CANCEL_REQUEST = (80877102).to_bytes(4)


class Handshake(wire.Handshake[Framer]):
    """A PostgreSQL connection whose login is not over yet."""

    def __init__(self, changed: asyncio.Event | None = None) -> None:
        super().__init__(Framer(max_frame_bytes=wire.MAX_LOGIN_FRAME_BYTES), changed)


async def dial(url: PostgresUrl, changed: asyncio.Event | None = None) -> Handshake:
    """Connects to one server, up to its first packet, with TLS as the URL asks at first."""
    try:
        return await _dial(url, changed, tls_attempts(url)[0])
    except ssl.SSLError as error:
        if requires_tls(url):
            raise connection_failure(url, error) from error
        return await _dial(url, changed, with_tls=False)


async def begin_login(
    url: PostgresUrl, startup: bytes, changed: asyncio.Event | None = None
) -> Handshake:
    """Sends the startup packet. If pg_hba.conf refuses it, `sslmode` may allow another try."""
    server = await dial(url, changed)
    try:
        server.send(messages.startup(startup))
        first, had_tls = await server.wait_for(server.framer.peek_frame), bool(server.tls)
        is_refused = first.tag == tags.ERROR_RESPONSE and b"\0C28000\0" in first.body
        if is_refused and tls_attempts(url) == [had_tls, not had_tls]:
            with suppress(ssl.SSLError):
                refused, server = server, await _dial(url, changed, not had_tls)
                refused.transport.close()
                server.send(messages.startup(startup))
    except BaseException:
        server.transport.abort()
        raise
    return server


async def _dial(url: PostgresUrl, changed: asyncio.Event | None, with_tls: bool) -> Handshake:
    server = Handshake(changed)
    connected = False
    try:
        await server.connect(url)
        answer = b"S" if with_tls else b"N"
        if with_tls and not url.has_direct_tls:
            server.send(messages.startup(SSL_REQUEST))
            answer = await server.wait_for(server.framer.drain)
        if answer == b"S":
            await server.start_tls(tls_context(url), url.host)
        elif answer != b"N" or requires_tls(url):
            raise ssl.SSLError(0, "the server does not offer TLS")
        connected = True
    except ssl.SSLError:
        raise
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
