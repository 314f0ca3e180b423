"""The server's side of a SCRAM-SHA-256 login (RFC 7677), without channel binding."""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from dataclasses import dataclass

from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.handshake import Handshake

_MECHANISM = b"SCRAM-SHA-256"
_OFFER, _CONTINUE, _FINAL = (code.to_bytes(4) for code in (10, 11, 12))


def _mac(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


@dataclass(frozen=True)
class Verifier:
    """The stored form of a password, which checks it without revealing it, as PostgreSQL's does."""

    iterations: int
    salt: bytes
    stored_key: bytes
    server_key: bytes

    @classmethod
    def of(cls, password: str, iterations: int, salt: bytes = b"") -> "Verifier":
        salt = salt or secrets.token_bytes(16)
        salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)
        stored_key = hashlib.sha256(_mac(salted, b"Client Key")).digest()
        return cls(iterations, salt, stored_key, _mac(salted, b"Server Key"))

    @classmethod
    def parse(cls, text: str) -> "Verifier":
        _, iterations, *encoded = re.split("[$:]", text)
        return cls(int(iterations), *map(b64decode, encoded))

    def __str__(self) -> str:
        salt, stored, server = (
            b64encode(part).decode() for part in (self.salt, self.stored_key, self.server_key)
        )
        return f"{_MECHANISM.decode()}${self.iterations}:{salt}${stored}:{server}"


async def knows_password(client: Handshake, verifier: Verifier) -> bool:
    client.send(messages.message(tags.AUTHENTICATION, _OFFER, _MECHANISM, b"\0\0"))
    _, first, their_nonce = await _expect(
        client, _MECHANISM + rb"\0.{4}([ny],,)(n=[^,]*,r=([^,]+))"
    )
    nonce = their_nonce + secrets.token_hex(16).encode()
    challenge = b"r=%b,s=%b,i=%d" % (nonce, b64encode(verifier.salt), verifier.iterations)
    client.send(messages.message(tags.AUTHENTICATION, _CONTINUE, challenge))
    final, proof = await _expect(
        client, rb"(c=(?:biws|eSws),r=%b),p=([A-Za-z0-9+/]{43}=)" % re.escape(nonce)
    )
    transcript = b",".join([first, challenge, final])
    signature = _mac(verifier.stored_key, transcript)
    client_key = bytes(a ^ b for a, b in zip(b64decode(proof), signature, strict=True))
    if not hmac.compare_digest(hashlib.sha256(client_key).digest(), verifier.stored_key):
        return False
    client.send(
        messages.message(
            tags.AUTHENTICATION, _FINAL, b"v=", b64encode(_mac(verifier.server_key, transcript))
        )
    )
    return True


async def _expect(client: Handshake, pattern: bytes) -> tuple[bytes, ...]:
    frame = await client.wait_for(client.framer.next_frame)
    if frame.tag != tags.PASSWORD or not (found := re.fullmatch(pattern, frame.body, re.DOTALL)):
        raise ProtocolError("a SCRAM message is malformed")
    return found.groups()
