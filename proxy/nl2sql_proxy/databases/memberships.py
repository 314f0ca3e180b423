"""Finds out from the server which logins have the roles that policies name."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, Unavailable
from nl2sql_engine.databases.identity import Identity
from nl2sql_proxy.config.policy_settings import withholds_values
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, DirectCaller

READ_SECONDS = 5


@dataclass(frozen=True)
class Memberships:
    """The roles of each login, among those that policies name, at one moment."""

    by_login: Mapping[str, frozenset[str]]
    missing: tuple[str, ...] = ()
    """The named roles that do not exist. A renamed role keeps its members and their grants."""

    def roles_of(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset(role for name in names for role in self.by_login.get(name, ()))

    def identify(self, *names: str) -> Identity:
        self.require_all_roles()
        return Identity(tuple(dict.fromkeys(names)), self.roles_of(names))

    def require_all_roles(self) -> None:
        if self.missing:
            raise NotPermitted(
                f"[[policy]] roles names {self.missing[0]}, which the server does not have",
                hint="An admin must correct it; its letter case counts. Till then none may log in.",
            )


async def read_memberships(
    database: Database, caller: DirectCaller, settings: Settings
) -> Memberships:
    if not settings.policy_roles:
        return Memberships({})
    by_login: dict[str, frozenset[str]] = defaultdict(frozenset)
    existing = await database.roles(caller)
    for role in settings.policy_roles:
        members = await database.members(role, caller, settings)
        if existing is None or members is None:
            raise NotPermitted(
                "the URL's login may not see who has the roles that [[policy]] names",
                hint="GRANT it SELECT (user, host) ON mysql.user, and SELECT ON mysql.role_edges "
                "(on MariaDB, mysql.roles_mapping).",
            )
        for login in members:
            by_login[login] |= {role}
    missing = tuple(role for role in settings.policy_roles if role not in (existing or ()))
    return Memberships(dict(by_login), missing)


def apply_identity(caller: DirectCaller, identity: Identity, settings: Settings) -> None:
    """Gives a connection of our own the login and the roles by which its policy is found."""
    policy = identity.policy(settings.policy)
    caller.login, caller.roles = identity.login(settings.policy), identity.roles
    if withholds_values(policy):
        caller.withhold_values()


class MembershipReader:
    """A reader of memberships that keeps one connection open as the URL's login."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turn = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._caller: DirectCaller | None = None
        self._last: tuple[float, list[str], Memberships] = 0, [], Memberships({})

    async def read(self, settings: Settings) -> Memberships:
        """Returns them as they are now. Callers that wait together share one reading."""
        came, roles = time.monotonic(), settings.policy_roles
        if not roles:
            return Memberships({})
        async with self._turn:
            if self._last[0] < came or self._last[1] != roles:
                began = time.monotonic()
                self._last = began, roles, await self._read_anew(settings)
            return self._last[2]

    async def close(self) -> None:
        self._caller = None
        with suppress(Nl2sqlError, OSError):
            await self._stack.aclose()

    async def _read_anew(self, settings: Settings) -> Memberships:
        if self._caller:
            with suppress(Nl2sqlError):  # The server may have ended the connection.
                return await self._read_once(settings)
        return await self._read_once(settings)

    async def _read_once(self, settings: Settings) -> Memberships:
        try:
            async with asyncio.timeout(READ_SECONDS):
                if self._caller is None:
                    connecting = self._database.caller(replace(settings, policy=()))
                    self._caller = await self._stack.enter_async_context(connecting)
                return await read_memberships(self._database, self._caller, settings)
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise Unavailable("the server did not tell the logins' roles in time") from None
            raise
