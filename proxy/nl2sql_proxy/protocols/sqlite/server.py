"""Accepts PostgreSQL clients for one SQLite file, and checks their passwords itself."""

import asyncio
import hmac
import secrets
from pathlib import Path

from nl2sql_engine.caller import Origin
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.memberships import Memberships
from nl2sql_proxy.databases.sqlite import SqliteDatabase
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.protocols.common.handshake import LoginRefused, is_loopback
from nl2sql_proxy.protocols.common.proxy import RULES_CHANGED
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.front import PostgresFront
from nl2sql_proxy.protocols.postgres.handshake import LONGEST_NAME, Handshake
from nl2sql_proxy.protocols.postgres.scram import Verifier, knows_password
from nl2sql_proxy.protocols.sqlite.mirror import Mirror
from nl2sql_proxy.protocols.sqlite.session import ClientSession
from nl2sql_proxy.protocols.sqlite.users import ITERATIONS, needs_users, verifier_of
from nl2sql_proxy.protocols.sqlite.variables import Variables

CLOSE_SECONDS = 2


class SqliteProxy(PostgresFront):
    """The listener that serves one SQLite file to PostgreSQL clients."""

    def __init__(self, path: Path, settings: Settings, engine: Supervisor) -> None:
        self.path = path
        self.mirror = Mirror(path, settings)
        self._passwords: dict[str, str] = {}
        self._is_public = False
        self._decoy_secret = secrets.token_bytes(32)
        super().__init__(SqliteDatabase(path), settings, engine)

    def configure(self, settings: Settings, memberships: Memberships) -> None:
        passwords = dict(settings.sqlite.users)
        verifiers = {user: verifier_of(user, password) for user, password in passwords.items()}
        if not passwords and (settings.policy or self._is_public):
            raise needs_users("anyone could take any name")
        super().configure(settings, memberships)
        for session in list(self.sessions):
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

    async def _cancel(self, key: bytes) -> None:
        if key in self.by_cancel_key:
            self.cancel_here(key)
        else:
            self.engine.cancel_elsewhere(key)

    async def _log_in(self, client: Handshake, startup: bytes, limit: asyncio.Timeout) -> bool:
        given = {
            name.decode(errors="replace").lower(): value.decode(errors="replace")
            for name, value in messages.read_startup(startup).items()
        }
        user, verifiers = given.get("user", ""), self._verifiers
        if startup[:4] != b"\0\3\0\0":
            client.send(
                messages.message(tags.NEGOTIATE_PROTOCOL_VERSION, b"\0\3\0\0", bytes(4))
            )  # We speak 3.0.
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
        origin = Origin(client.address, given.get("application_name", "")[:LONGEST_NAME])
        client_info = await self.identify(self.path.stem, [user], origin)
        session = ClientSession(self, self.path, self.mirror, client, client_info, Variables(given))
        self.add(session)
        self.spawn(session.serve())
        return True

    async def _proves(self, client: Handshake, user: str) -> bool:
        """Checks a password. An unknown user takes the same steps, so names cannot be probed."""
        salt = hmac.digest(self._decoy_secret, user.encode(), "sha256")[:16]
        decoy = Verifier(ITERATIONS, salt, secrets.token_bytes(32), b"")
        return await knows_password(client, self._verifiers.get(user, decoy))
