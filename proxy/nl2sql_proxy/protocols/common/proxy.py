"""Accepts clients and keeps count of their sessions, whatever their protocol."""

import asyncio
import errno
import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from nl2sql_catalog.errors import Cancelled, CannotConnect, Nl2sqlError, NotPermitted
from nl2sql_engine.caller import Origin
from nl2sql_engine.databases.identity import Identity
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.databases.memberships import MembershipReader, Memberships
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.logs import describe
from nl2sql_proxy.protocols.common.handshake import Handshake, unreachable_server
from nl2sql_proxy.protocols.common.tls import Tls, load_tls
from nl2sql_proxy.statements.bare_questions import BareQuestions
from nl2sql_proxy.statements.recognise import Recogniser

log = logging.getLogger(__name__)

CROWDED_SECONDS = 2
MEMBERSHIP_SECONDS = 0.5
UNKNOWN_ROLES_SECONDS = 10
_SHUTTING_DOWN = Nl2sqlError("the nl2sql proxy is shutting down", sqlstate="57P01")
RULES_CHANGED = Nl2sqlError(
    "the rules for this login have changed; connect again", sqlstate="57P01"
)


class Session(Protocol):
    """One logged-in client, as the proxy keeps track of it."""

    cancel_key: bytes
    """The key by which a cancel request names this session."""

    @property
    def is_asking(self) -> bool: ...

    def cancel(self) -> object:
        """Stops its question, if one is in progress."""

    @property
    def client(self) -> ClientInfo: ...

    @property
    def origin(self) -> Origin: ...

    @property
    def is_at_rest(self) -> bool:
        """True if the session is idle, and outside a transaction."""

    def end(self, reason: Nl2sqlError) -> None: ...


class Proxy(ABC):
    """The listener that accepts clients and tracks their sessions. Each protocol has a subclass."""

    def __init__(self, database: Database, settings: Settings, engine: Supervisor) -> None:
        self.engine = engine
        self.memberships = MembershipReader(database)
        self.sessions: dict[Session, float] = {}
        """Each with the time at which it began."""
        self.by_cancel_key: dict[bytes, Session] = {}
        self._logins = 0
        """The number of connections not yet in `sessions`: logins and extension calls."""
        self._tasks: set[asyncio.Task[None]] = set()
        self.configure(settings, Memberships({}))
        engine.on_cancel = self.cancel_here

    def add(self, session: Session) -> None:
        self.sessions[session] = time.time()
        self.by_cancel_key[session.cancel_key] = session

    def forget(self, session: Session) -> None:
        self.sessions.pop(session, None)
        if self.by_cancel_key.get(session.cancel_key) is session:
            del self.by_cancel_key[session.cancel_key]

    def cancel_here(self, key: bytes) -> None:
        """Stops the question of the session with this key, if it is one of ours."""
        if session := self.by_cancel_key.get(key):
            session.cancel()

    @abstractmethod
    def _arrival(self) -> Handshake[Any]: ...

    @abstractmethod
    async def _admit(
        self, client: Any, limit: asyncio.Timeout, refusal: Nl2sqlError | None
    ) -> bool:
        """True if a session has taken the connection over. `refusal` says that we are full."""

    @abstractmethod
    def _refuse(self, client: Any, error: Nl2sqlError) -> None: ...

    def configure(self, settings: Settings, memberships: Memberships) -> None:
        """Applies new settings. If they are unusable, nothing changes."""
        openers = BareQuestions(enabled=settings.proxy.bare_questions, extra=settings.proxy.openers)
        self.tls = self._load_tls(settings)
        self.settings, self.recogniser = settings, Recogniser(openers)
        self._end_outdated(memberships)

    def _load_tls(self, settings: Settings) -> Tls | None:
        return load_tls(settings.tls)

    def _end_outdated(self, memberships: Memberships) -> None:
        """Ends each session whose rules have changed: it may hold cursors from the old ones."""
        for session in list(self.sessions):
            old = session.client
            identity = replace(old.identity, roles=memberships.roles_of(old.identity.names))
            with suppress(NotPermitted):
                if self._client_for(old.database, identity, old.origin) == old:
                    continue
            session.end(RULES_CHANGED)

    async def watch_memberships(self) -> None:
        """Ends the sessions of logins whose roles change, or all while those cannot be told."""
        last_read = time.monotonic()
        while True:
            await asyncio.sleep(MEMBERSHIP_SECONDS)
            if not (settings := self.settings).policy_roles:
                last_read = time.monotonic()
                continue
            try:
                memberships = await self.memberships.read(settings)
            except Nl2sqlError as error:
                if self.sessions and time.monotonic() - last_read > UNKNOWN_ROLES_SECONDS:
                    log.error("ending all sessions, whose roles are unknown: %s", describe(error))
                    for session in list(self.sessions):
                        session.end(RULES_CHANGED)
            else:
                last_read = time.monotonic()
                if settings is self.settings:
                    self._end_outdated(memberships)

    async def identify(self, database: str, names: Sequence[str], origin: Origin) -> ClientInfo:
        """Returns the rules for a client that the server has let in, and knows by these names."""
        while True:
            settings = self.settings
            memberships = await self.memberships.read(settings)
            if settings is self.settings:  # Otherwise a reload may have named other roles.
                return self._client_for(database, memberships.identify(*names), origin)

    def _client_for(self, database: str, identity: Identity, origin: Origin) -> ClientInfo:
        policies = self.settings.policy
        policy = identity.policy(policies)
        is_guarded = bool(policy or self.settings.proxy.read_only)
        return ClientInfo(database, identity.login(policies), policy, is_guarded, identity, origin)

    async def listen(self, host: str, port: int) -> asyncio.Server:
        def arrive() -> Handshake[Any]:
            client = self._arrival()
            client.on_connection = lambda: self.spawn(self._welcome(client))
            return client

        try:
            return await asyncio.get_running_loop().create_server(arrive, host, port, backlog=1024)
        except OSError as error:
            raise cannot_listen(host, port, "--listen", error) from None

    async def close(self) -> None:
        for session in list(self.sessions):
            session.end(_SHUTTING_DOWN)
        await self.memberships.close()

    async def drain(self) -> None:
        """Ends each session once it is idle and outside a transaction."""
        while self.sessions or self._logins:
            for session in [session for session in self.sessions if session.is_at_rest]:
                session.end(_SHUTTING_DOWN)
            await asyncio.sleep(0.02)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _welcome(self, client: Handshake[Any]) -> None:
        taken_over, limits = False, self.settings.limits
        has_room = len(self.sessions) + self._logins < limits.connections
        crowded = Nl2sqlError(
            f"the nl2sql proxy has its limit of {limits.connections} connections",
            hint="Close some, or raise [limits] connections.",
            sqlstate="53300",
        )
        # A client over the limit gets only a moment, which is enough for a cancel request.
        seconds = limits.login_timeout if has_room else CROWDED_SECONDS
        self._logins += has_room
        try:
            async with asyncio.timeout(seconds) as limit:
                taken_over = await self._admit(client, limit, None if has_room else crowded)
        except CannotConnect as error:
            log.warning("%s", describe(error))
            self._refuse(client, unreachable_server())
        except Nl2sqlError as error:
            self._refuse(client, error)
        except TimeoutError:
            late = Cancelled("the login took too long", hint="See [limits] login_timeout.")
            self._refuse(client, late)
        except OSError:
            pass  # It left.
        finally:
            self._logins -= has_room
            if not taken_over:
                client.transport.close()


def cannot_listen(host: str, port: int, flag: str, error: OSError) -> Nl2sqlError:
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
    return Nl2sqlError(
        f"cannot listen on {host}:{port}: {reason}",
        hint=f"Stop what uses that port, or choose another with {flag} HOST:PORT."
        if error.errno == errno.EADDRINUSE
        else f"Give {flag} an address of this machine and a port above 1023.",
    )
