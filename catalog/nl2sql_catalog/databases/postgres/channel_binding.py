"""Proves that a certificate is the server's, by one login with SCRAM channel binding.

Our driver cannot bind a channel, and neither can a relay of other people's logins. Both get the
same protection by accepting only the certificate that has been proven here.
"""

import asyncio
import os
import ssl
from dataclasses import replace

import scramp
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.databases.tls import tls_context
from nl2sql_catalog.errors import CannotConnect

SSL_REQUEST = (80877103).to_bytes(4)
LONGEST_MESSAGE = 65_536
_MECHANISM = "SCRAM-SHA-256-PLUS"
_OFFER, _CONTINUE, _FINAL = 10, 11, 12


async def proven_certificate(url: PostgresUrl) -> bytes:
    # Anyone could pass for the server with an empty password.
    if not (password := url.password or os.environ.get("PGPASSWORD", "")):
        raise _failure(url, "it needs the password, and does not read ~/.pgpass")
    reader, writer = await asyncio.open_connection(url.host, url.port)
    try:
        if not url.has_direct_tls:
            writer.write(_message(b"", SSL_REQUEST))
            if await reader.read(LONGEST_MESSAGE) != b"S":
                raise ssl.SSLError(0, "the server does not offer TLS")
        await writer.start_tls(tls_context(url), server_hostname=url.host)
        certificate: bytes = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        await _log_in(replace(url, password=password), reader, writer, certificate)
        writer.write(_message(b"X", b""))
        return certificate
    except ssl.SSLError:
        raise  # A failed verification is a ValueError too.
    except (scramp.ScramException, asyncio.IncompleteReadError, ValueError) as error:
        raise _failure(url, str(error)) from None
    finally:
        writer.close()


async def _log_in(
    url: PostgresUrl, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, certificate: bytes
) -> None:
    async def expect(code: int) -> str:
        head = await reader.readexactly(5)
        body = await reader.readexactly(min(int.from_bytes(head[1:]) - 4, LONGEST_MESSAGE))
        if head[:1] == b"E":
            fields = {field[:1]: field[1:] for field in body.split(b"\0")}
            raise _failure(url, fields.get(b"M", b"").decode(errors="replace"))
        if head[:1] != b"R" or int.from_bytes(body[:4]) != code:
            raise _failure(url, "the server does not use channel binding")
        return body[4:].decode()

    options = f"options\0{url.options}\0" if url.options else ""
    hello = f"\0\3\0\0user\0{url.user}\0database\0{url.database}\0{options}\0"
    writer.write(_message(b"", hello.encode()))
    if _MECHANISM not in await expect(_OFFER):
        raise _failure(url, "the server does not offer channel binding")
    binding = "tls-server-end-point", _fingerprint(certificate)
    client = scramp.ScramClient([_MECHANISM], url.user, url.password, channel_binding=binding)
    first = client.get_client_first().encode()
    writer.write(_message(b"p", f"{_MECHANISM}\0".encode() + len(first).to_bytes(4) + first))
    client.set_server_first(await expect(_CONTINUE))
    writer.write(_message(b"p", client.get_client_final().encode()))
    client.set_server_final(await expect(_FINAL))


def _fingerprint(certificate: bytes) -> bytes:
    """Hashes a certificate as RFC 5929 says: as it is signed, but with nothing below SHA-256."""
    parsed = x509.load_der_x509_certificate(certificate)
    algorithm = parsed.signature_hash_algorithm
    if algorithm is None or isinstance(algorithm, hashes.MD5 | hashes.SHA1):
        algorithm = hashes.SHA256()
    return parsed.fingerprint(algorithm)


def _message(tag: bytes, body: bytes) -> bytes:
    return tag + (len(body) + 4).to_bytes(4) + body


def _failure(url: PostgresUrl, reason: str) -> CannotConnect:
    return CannotConnect(
        f"cannot log in at {url.server} as {url.user} with channel_binding=require: {reason}",
        hint="Check the password in the URL (or PGPASSWORD), or take channel_binding out of it.",
    )
