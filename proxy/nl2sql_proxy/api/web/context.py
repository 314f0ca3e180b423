"""What every route works with: the engine, and a connection as whoever is signed in."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from nl2sql_catalog.errors import Cancelled, CannotConnect, NotPermitted
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.system.background import detach
from nl2sql_engine.caller import Origin
from nl2sql_engine.engine import Engine
from nl2sql_proxy.api.runner import Runner
from nl2sql_proxy.api.web.connect_as import connect_as
from nl2sql_proxy.api.web.sign_ins import SignIn, SignIns, not_signed_in
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Credentials, Database, DirectCaller
from nl2sql_proxy.databases.memberships import MembershipReader
from nl2sql_proxy.logs import describe
from nl2sql_proxy.protocols.common.handshake import LoginRefused, is_loopback, unreachable_server

log = logging.getLogger(__name__)

T = TypeVar("T")

_FORWARDED = ("forwarded", "x-forwarded-for", "x-real-ip", "via")
_bearer = HTTPBearer(auto_error=False, description="The token of POST /v1/session.")


@dataclass(frozen=True)
class AppState:
    """The objects that all HTTP requests share."""

    database: Database
    settings: Settings
    engine: Engine
    store: Store

    @cached_property
    def memberships(self) -> MembershipReader:
        return MembershipReader(self.database)

    @property
    def source(self) -> str:
        return self.engine.dialect.source

    @property
    def sign_ins(self) -> SignIns:
        return SignIns(self.store, self.source, self.settings.http)

    @asynccontextmanager
    async def connect(self, given: Credentials, request: Request) -> AsyncIterator[DirectCaller]:
        visitor = connect_as(
            self.database, self.settings, given, self.memberships, is_local=_is_local(request)
        )
        async with AsyncExitStack() as stack:
            try:
                caller = await stack.enter_async_context(visitor)
            except CannotConnect as error:
                log.warning("%s", describe(error))
                raise unreachable_server() from None
            caller.origin = Origin(request.client.host if request.client else "", "http")
            yield caller


def _is_local(request: Request) -> bool:
    """True for a request from this machine that came by neither a web proxy nor another site."""
    host = request.url.hostname or ""
    with suppress(ValueError):
        is_direct = request.client and is_loopback(request.client.host)
        is_direct = is_direct and not any(name in request.headers for name in _FORWARDED)
        return bool(is_direct and (host == "localhost" or is_loopback(host)))
    return False


@dataclass(frozen=True)
class RequestContext:
    """One request of someone who is signed in."""

    app_state: AppState
    sign_in: SignIn
    request: Request
    is_home: bool = True
    """False in another database than the one that the person signed in to."""

    @property
    def is_admin(self) -> bool:
        return self.sign_in.credentials.user in self.app_state.settings.http.admins

    @property
    def connection(self) -> str:
        return f"http {self.sign_in.id}"

    def in_database(self, database: str) -> "RequestContext":
        """Returns this person's context for another database of the same server."""
        if database == self.sign_in.credentials.database:
            return self
        credentials = replace(self.sign_in.credentials, database=database)
        return replace(self, sign_in=replace(self.sign_in, credentials=credentials), is_home=False)

    async def connected(self, work: Callable[[Runner], Awaitable[T]]) -> T:
        """Runs work on a connection as the signed-in person, and stops it if the client leaves."""
        working, leaving = detach(self._connected(work)), detach(self._departure())
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise Cancelled("the client left")
            return working.result()
        finally:
            working.cancel()
            leaving.cancel()

    async def _connected(self, work: Callable[[Runner], Awaitable[T]]) -> T:
        """Connects anew each time, so that a change of password holds at once."""
        app_state = self.app_state
        try:
            async with app_state.connect(self.sign_in.credentials, self.request) as caller:
                caller.connection = self.connection
                return await work(Runner(app_state.engine, app_state.settings, caller))
        except LoginRefused:
            if not self.is_home:
                database = self.sign_in.credentials.database
                raise NotPermitted(f"your login may not connect to {database}") from None
            await app_state.sign_ins.end(self.sign_in)
            raise

    async def _departure(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass


async def _app_state(request: Request) -> AppState:
    app_state: AppState = request.app.state.app_state
    return app_state


TheAppState = Annotated[AppState, Depends(_app_state)]


async def _request_context(
    app_state: TheAppState,
    request: Request,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> RequestContext:
    if given is None:
        raise not_signed_in()
    return RequestContext(app_state, await app_state.sign_ins.find(given.credentials), request)


SignedIn = Annotated[RequestContext, Depends(_request_context)]


async def _admin(context: SignedIn) -> RequestContext:
    if not context.is_admin:
        raise NotPermitted("only an admin may do that", hint="They are named in [http] admins.")
    await context.connected(lambda _: asyncio.sleep(0))  # The login may have been dropped since.
    return context


Admin = Annotated[RequestContext, Depends(_admin)]
