"""Accepts PostgreSQL clients for one SQLite file, and checks their passwords itself."""

import asyncio
import hmac
import secrets
from pathlib import Path

from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.front import PostgresFront
from nl2sql_proxy.postgres.handshake import Handshake
from nl2sql_proxy.postgres.scram import Verifier, knows_password
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.sqlite.mirror import Mirror
from nl2sql_proxy.sqlite.session import Session
from nl2sql_proxy.sqlite.users import ITERATIONS, needs_users, verifier_of
from nl2sql_proxy.sqlite.variables import Variables
from nl2sql_proxy.wire.handshake import LoginRefused, is_loopback
from nl2sql_proxy.wire.proxy import RULES_CHANGED

CLOSE_SECONDS = 2


class SqliteProxy(PostgresFront):
    def __init__(self, path: Path, settings: Settings, engine: Supervisor) -> None:
        self.path = path
        self.mirror = Mirror(path, settings)
        self._by_cancel_key: dict[bytes, Session] = {}
        self._passwords: dict[str, str] = {}
        self._is_public = False
        self._decoy_secret = secrets.token_bytes(32)
        super().__init__(settings, engine)

    def configure(self, settings: Settings) -> None:
        passwords = dict(settings.sqlite.users)
        verifiers = {user: verifier_of(user, password) for user, password in passwords.items()}
        if not passwords and (settings.policy or self._is_public):
            raise needs_users("anyone could take any name")
        super().configure(settings)
        for session in list(self._by_cancel_key.values()):
            login = session.client.login
            if passwords.get(login) != self._passwords.get(login) or (
                passwords and not self._passwords
            ):
                session.end(RULES_CHANGED)
        self._passwords, self._verifiers = passwords, verifiers

    async def listen(self, host: str, port: int) -> asyncio.Server:
        listener = await super().listen(host, port)
        self._is_public = not all(is_loopback(s.getsockname()[0]) for s in listener.sockets)
        if self._is_public and not self._passwords:
            listener.close()
            raise needs_users(f"other machines could read the file at {host}")
        return listener

    async def close(self) -> None:
        await super().close()
        if self._tasks:  # Each session has a thread to end.
            await asyncio.wait(self._tasks, timeout=CLOSE_SECONDS)
        await self.mirror.close()

    def forget(self, session: Session) -> None:
        self.sessions.discard(session)
        del self._by_cancel_key[session.cancel_key]

    async def _cancel(self, key: bytes) -> None:
        (self.cancel_here if key in self._by_cancel_key else self.engine.cancel_elsewhere)(key)

    def cancel_here(self, key: bytes) -> None:
        if session := self._by_cancel_key.get(key):
            session.cancel()

    async def _log_in(self, client: Handshake, startup: bytes, limit: asyncio.Timeout) -> bool:
        given = {
            name.decode(errors="replace").lower(): value.decode(errors="replace")
            for name, value in messages.read_startup(startup).items()
        }
        user, verifiers = given.get("user", ""), self._verifiers
        if startup[:4] != b"\0\3\0\0":
            client.send(messages.message(b"v", b"\0\3\0\0", bytes(4)))  # We speak 3.0.
        if not (await self._proves(client, user) if verifiers else client.is_local):
            raise LoginRefused(
                f'password authentication failed for user "{user}"',
                hint="The users are those under [sqlite.users].",
                sqlstate="28P01",
            )
        if verifiers is not self._verifiers:
            raise RULES_CHANGED
        if client.is_lost:
            return False
        session = Session(self, client, self.client_for(self.path.stem, user), Variables(given))
        self.sessions.add(session)
        self._by_cancel_key[session.cancel_key] = session
        self.spawn(session.serve())
        return True

    async def _proves(self, client: Handshake, user: str) -> bool:
        """An unknown user is taken through the same steps, so that names cannot be probed."""
        salt = hmac.digest(self._decoy_secret, user.encode(), "sha256")[:16]
        decoy = Verifier(ITERATIONS, salt, secrets.token_bytes(32), b"")
        return await knows_password(client, self._verifiers.get(user, decoy))
