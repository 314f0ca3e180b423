"""How caching_sha2_password carries a password over a connection without TLS."""

from functools import cache
from itertools import cycle

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from nl2sql_proxy.protocols.common.handshake import LoginRefused

PLUGIN = b"caching_sha2_password"
CACHED, UNCACHED = 3, 4
SEALED_BYTES = 256  # Under the shortest key that servers use.
KEY_REQUEST = b"\2"
_PADDING = padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA1(), None)


@cache
def _our_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def our_public_key() -> bytes:
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return _our_key().public_key().public_bytes(*form)


def seal(password: bytes, nonce: bytes, public_key: bytes) -> bytes:
    try:
        key = serialization.load_pem_public_key(public_key)
        if isinstance(key, rsa.RSAPublicKey):
            return key.encrypt(_mixed(password, nonce), _PADDING)
    except ValueError:
        pass
    raise LoginRefused(
        "the password cannot be sealed with the server's key",
        hint="Let the proxy reach the server by TLS.",
    )


def unseal(sealed: bytes, nonce: bytes) -> bytes:
    try:
        return _mixed(_our_key().decrypt(sealed, _PADDING), nonce)
    except ValueError:
        return sealed  # The server refuses it like any wrong password, which tells nothing more.


def _mixed(password: bytes, nonce: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(password, cycle(nonce)))
