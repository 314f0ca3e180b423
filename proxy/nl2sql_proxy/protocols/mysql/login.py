"""Passes a client's login through to the server, which alone judges it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntFlag

from nl2sql_catalog.errors import NotSupported
from nl2sql_engine.caller import Origin
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.mysql import sha2
from nl2sql_proxy.protocols.mysql.packets import EOF, ERROR, MORE_DATA, OK, Packet, Reader, integer

FIXED_BYTES = 32
"""The start of a client's first packet, and the whole of its request for TLS."""
LONGEST_PROGRAM_NAME = 63


class Capability(IntFlag):
    """The flags by which a client and a server say what they support."""

    CONNECT_WITH_DB = 1 << 3
    COMPRESS = 1 << 5
    PROTOCOL_41 = 1 << 9
    SSL = 1 << 11
    SECURE_CONNECTION = 1 << 15
    MULTI_STATEMENTS = 1 << 16
    PLUGIN_AUTH = 1 << 19
    CONNECT_ATTRS = 1 << 20
    DEPRECATE_EOF = 1 << 24
    OPTIONAL_METADATA = 1 << 25
    ZSTD = 1 << 26
    QUERY_ATTRIBUTES = 1 << 27
    MULTI_FACTOR = 1 << 28


# Each would change the packets in a way that the relay does not follow.
_UNFOLLOWED = int(
    Capability.COMPRESS
    | Capability.DEPRECATE_EOF
    | Capability.OPTIONAL_METADATA
    | Capability.ZSTD
    | Capability.QUERY_ATTRIBUTES
    | Capability.MULTI_FACTOR
)
_BULK, _EXTENDED_TYPES = 1 << 2, 1 << 3  # Those that we keep of MariaDB's own.


@dataclass
class Agreement:
    """The connection's id, and the features that client and server have settled on."""

    connection_id: int
    is_mariadb: bool
    nonce: bytes
    multi_statements: bool = False
    extended_types: bool = False


@dataclass
class Peer:
    """One side of a login. Each numbers its own packets, as only one may have asked for TLS."""

    receive: Callable[[], Awaitable[Packet]]
    write: Callable[[bytes], None]
    is_secure: bool = False
    number: int = 0

    async def read(self) -> bytes:
        packet = await self.receive()
        if packet.missing:
            raise ProtocolError("a login packet is too large")
        self.number = packet.number + 1
        return packet.body

    def send(self, body: bytes) -> None:
        self.write(Packet(self.number, body).encode())
        self.number += 1


class Greeting:
    """The server's first packet, which is adapted before the client gets it."""

    def __init__(self, body: bytes) -> None:
        reader = Reader(body)
        if reader.integer(1) != 10:
            raise ProtocolError("the server does not speak MySQL's protocol")
        version, connection_id, nonce = reader.string(), reader.integer(4), reader.take(9)[:8]
        self._body, self._at = body, reader.position
        low, _, high, _ = reader.integer(2), reader.take(3), reader.integer(2), reader.take(7)
        self._capabilities, self._own = low | high << 16, reader.integer(4)
        self.offers_tls = bool(low & Capability.SSL)
        self.agreed = Agreement(
            connection_id, b"mariadb" in version.lower(), nonce + reader.take(12)
        )

    def for_client(self, *, tls: bool) -> bytes:
        offered = integer(_followed(self._capabilities, tls), 4)
        body, at = bytearray(self._body), self._at
        body[at : at + 2], body[at + 5 : at + 7] = offered[:2], offered[2:]
        body[at + 14 : at + 18] = integer(self._own & (_BULK | _EXTENDED_TYPES), 4)
        return bytes(body)

    def for_server(self, response: bytes, *, tls: bool) -> bytes:
        reader = Reader(response)
        wanted, middle, own = reader.integer(4), reader.take(24), reader.integer(4)
        if not (wanted & Capability.PROTOCOL_41 and wanted & Capability.SECURE_CONNECTION):
            raise ProtocolError("this is not the protocol of MySQL 4.1 or later")
        if wanted & Capability.COMPRESS:  # We did not offer it, and yet the client would use it.
            raise NotSupported(
                "the nl2sql proxy does not compress", hint="Connect without compression."
            )
        own &= self._own & (_BULK | _EXTENDED_TYPES)
        self.agreed.multi_statements = bool(wanted & Capability.MULTI_STATEMENTS)
        self.agreed.extended_types = bool(own & _EXTENDED_TYPES and not wanted & 1)
        return (
            integer(_followed(wanted, tls), 4) + middle + integer(own, 4) + response[FIXED_BYTES:]
        )


def _followed(capabilities: int, tls: bool) -> int:
    return capabilities & ~(_UNFOLLOWED | Capability.SSL.value) | Capability.SSL.value * tls


def asks_for_tls(first_bytes: bytes) -> bool:
    reader = Reader(first_bytes)
    return reader.integer(3) == FIXED_BYTES and bool(
        reader.take(1) and reader.integer(4) & Capability.SSL
    )


def read_credentials(body: bytes, position: int) -> tuple[str, bytes]:
    """Returns the user's name, and the first answer to the server's challenge."""
    reader = Reader(body, position)
    return reader.string().decode(errors="replace"), reader.take(reader.length())


def program_name(response: bytes) -> str:
    """Returns what a client's first packet says of its application, or else of its library."""
    wanted, attributes = Reader(response).integer(4), {}
    reader = Reader(response, FIXED_BYTES)
    with suppress(ProtocolError):
        reader.string()
        reader.take(reader.length())
        for present in (Capability.CONNECT_WITH_DB, Capability.PLUGIN_AUTH):
            if wanted & present:
                reader.string()
        if wanted & Capability.CONNECT_ATTRS:
            reader.length()
            while reader.position < len(response):
                name = reader.take(reader.length())
                attributes[name] = reader.take(reader.length())
    found = attributes.get(b"program_name") or attributes.get(b"_client_name", b"")
    return found[:LONGEST_PROGRAM_NAME].decode(errors="replace")


async def authenticate(
    client: Peer, server: Peer, answer: bytes, agreed: Agreement
) -> tuple[bytes, bool]:
    """Relays a login. Returns the server's unsent verdict, and whether a secret was shown."""
    is_sha2 = not agreed.is_mariadb
    while (body := await server.read())[:1] not in (bytes([OK]), bytes([ERROR])):
        if body[:1] == bytes([EOF]):
            plugin, _, data = body[1:].partition(b"\0")
            is_sha2, agreed.nonce = plugin == sha2.PLUGIN, data[:20]
        client.send(body)
        if is_sha2 and body == bytes([MORE_DATA, sha2.CACHED]):
            continue
        answer = await client.read()
        if is_sha2 and body == bytes([MORE_DATA, sha2.UNCACHED]):
            answer = await _bridge(client, server, answer, agreed.nonce)
        server.send(answer)
    return body, bool(answer.strip(b"\0"))


async def _bridge(client: Peer, server: Peer, answer: bytes, nonce: bytes) -> bytes:
    """Passes on the password itself: bare on a secure connection, and otherwise encrypted."""
    # MariaDB's client sends it bare whenever it would have liked TLS.
    is_bare = client.is_secure or (answer.endswith(b"\0") and len(answer) < sha2.SEALED_BYTES)
    if is_bare and not server.is_secure:
        server.send(sha2.KEY_REQUEST)
        return sha2.seal(answer, nonce, (await server.read())[1:])
    if server.is_secure and not client.is_secure and answer == sha2.KEY_REQUEST:
        client.send(bytes([MORE_DATA]) + sha2.our_public_key())
        return sha2.unseal(await client.read(), nonce)
    return answer


@dataclass(frozen=True)
class Route:
    """The facts about both connections of a session that decide how a password may travel."""

    client_is_local: bool
    client_is_secure: bool
    server_is_secure: bool
    origin: Origin = field(default_factory=Origin)
