"""Sign-ins, kept in the store so that every replica knows them.

The store has the password sealed with a key that only the token gives, and of the token only a
hash. Neither alone reveals it.
"""

import hashlib
import hmac
import json
import math
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import astuple, dataclass
from datetime import datetime

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from nl2sql_catalog.errors import OverLimit
from nl2sql_catalog.store.store import Store
from nl2sql_proxy.config.settings import HttpOptions
from nl2sql_proxy.databases.base import Credentials
from nl2sql_proxy.protocols.common.handshake import LoginRefused

WINDOW_SECONDS = 300
LOGINS_AN_ADDRESS = 10
LONGEST_SECONDS = 366 * 86_400
_NONCE = bytes(12)  # Each key seals once.

_FORGET_OLD = f"""WITH expired AS (DELETE FROM nl2sql_live.sign_ins WHERE expires_at < now())
DELETE FROM nl2sql_live.failed_sign_ins WHERE since < now() - interval '{WINDOW_SECONDS} seconds'"""
_COUNT = """INSERT INTO nl2sql_live.failed_sign_ins AS old VALUES ($1)
ON CONFLICT (key) DO UPDATE SET count = old.count + 1
RETURNING count, extract(epoch FROM now() - since)"""
_UNCOUNT = "UPDATE nl2sql_live.failed_sign_ins SET count = greatest(count - 1, 0) WHERE key = $1"


class TooManyFailures(OverLimit):
    """A sign-in that is refused because too many have failed lately."""

    def __init__(self, seconds: float) -> None:
        self.seconds = max(1, math.ceil(seconds))
        super().__init__("too many failed sign-ins", hint=f"Try again in {self.seconds} seconds.")


def not_signed_in() -> LoginRefused:
    return LoginRefused(
        "you are not signed in, or the sign-in has expired",
        hint="Sign in, in the console or with POST /v1/session.",
    )


@dataclass(frozen=True)
class SignIn:
    """One person's sign-in, with the credentials that it stands for."""

    id: str
    credentials: Credentials
    expires_at: datetime


@dataclass(frozen=True)
class SignIns:
    """The store's table of sign-ins, with its limit on failed attempts."""

    store: Store
    source: str
    options: HttpOptions

    @asynccontextmanager
    async def attempt(self, user: str, address: str) -> AsyncIterator[None]:
        """Counts an attempt as failed until it succeeds, so that parallel guesses gain nothing."""
        most = self.options.failed_sign_ins
        limits = {
            self._hashed("address", address): most * LOGINS_AN_ADDRESS,
            self._hashed("user", user.casefold()): most,
        }
        counted, is_failure = [], False
        try:
            async with self.store.connection() as connection:
                await connection.execute(_FORGET_OLD)
                for key, limit in limits.items():
                    ((count, age),) = await connection.fetch(_COUNT, key)
                    counted.append(key)
                    if count > limit:
                        raise TooManyFailures(WINDOW_SECONDS - float(age))
            yield
        except LoginRefused:
            is_failure = True
            raise
        finally:
            if counted and not is_failure:
                await self._uncount(*counted)

    async def begin(self, credentials: Credentials) -> tuple[str, SignIn]:
        token = secrets.token_urlsafe(32)
        id, plain = self._hashed("token", token), json.dumps(astuple(credentials)).encode()
        async with self.store.connection() as connection:
            expires_at = await connection.fetchval(
                """INSERT INTO nl2sql_live.sign_ins
                VALUES ($1, $2, now() + make_interval(secs => $3)) RETURNING expires_at""",
                id,
                _cipher(token).encrypt(_NONCE, plain, self.source.encode()),
                min(self.options.sign_in_ttl, LONGEST_SECONDS),
            )
        return token, SignIn(id, credentials, expires_at)

    async def find(self, token: str) -> SignIn:
        id = self._hashed("token", token)
        async with self.store.connection() as connection:
            row = await connection.fetchrow(
                "SELECT * FROM nl2sql_live.sign_ins WHERE id = $1 AND expires_at > now()", id
            )
        try:
            plain = _cipher(token).decrypt(
                _NONCE, row["sealed"] if row else b"", self.source.encode()
            )
        except InvalidTag:
            raise not_signed_in() from None
        assert row
        return SignIn(id, Credentials(*json.loads(plain)), row["expires_at"])

    async def end(self, sign_in: SignIn) -> None:
        async with self.store.connection() as connection:
            await connection.execute("DELETE FROM nl2sql_live.sign_ins WHERE id = $1", sign_in.id)

    async def _uncount(self, *keys: str) -> None:
        async with self.store.connection() as connection:
            for key in keys:
                await connection.execute(_UNCOUNT, key)

    def _hashed(self, kind: str, text: str) -> str:
        return hashlib.sha256(json.dumps([self.source, kind, text]).encode()).hexdigest()


def _cipher(token: str) -> AESGCM:
    return AESGCM(hmac.digest(token.encode(), b"nl2sql sign-in", "sha256"))
