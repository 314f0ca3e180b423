"""Connects to PostgreSQL as someone who gave us their login over HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from nl2sql_catalog.databases.postgres.connect import (
    CONNECT_SECONDS,
    chosen_server,
    connection_failure,
)
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.databases.tls import requires_tls
from nl2sql_catalog.errors import CannotConnect
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Credentials, DirectCaller
from nl2sql_proxy.databases.postgres import direct_caller
from nl2sql_proxy.protocols.common.handshake import passwordless_refusal, wrong_credentials
from nl2sql_proxy.protocols.postgres import tags
from nl2sql_proxy.protocols.postgres.handshake import LONGEST_NAME, begin_login

_PASSWORD_REQUESTS = [code.to_bytes(4) for code in (3, 5, 10)]  # Clear text, MD5 and SCRAM.
_REFUSALS = ("28000", "28P01", "3D000", "42501")


@asynccontextmanager
async def connect_as(
    ours: PostgresUrl, settings: Settings, given: Credentials
) -> AsyncIterator[DirectCaller]:
    # The server would cut a longer name, and so let it in as one whose policy we had not found.
    if any(len(name.encode()) > LONGEST_NAME for name in (given.user, given.database)):
        raise wrong_credentials()
    url = replace(
        await chosen_server(ours),
        user=given.user,
        password=given.password,
        database=given.database,
        options="",  # They are the URL's login's, and may set its role or its tenant.
    )
    if not settings.proxy.allow_passwordless:
        url = await _demanding_password(url)
    async with AsyncExitStack() as stack:
        try:
            caller = await stack.enter_async_context(direct_caller(url, settings.limits))
        except CannotConnect as error:
            is_refusal = getattr(error.__cause__, "sqlstate", "") in _REFUSALS
            raise (wrong_credentials() if is_refusal else error) from None
        yield caller


async def _demanding_password(url: PostgresUrl) -> PostgresUrl:
    """Begins a login to see that the server asks for a password, which the driver hides."""
    hello = f"\0\3\0\0user\0{url.user}\0database\0{url.database}\0\0".encode()
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            server = await begin_login(url, hello)
            try:
                has_tls = bool(server.tls)
                first = await server.wait_for(server.framer.next_frame)
            finally:
                server.transport.close()
    except OSError as error:
        raise connection_failure(url, error) from error
    if first.tag != tags.AUTHENTICATION:
        if any(f"\0C{code}\0".encode() in first.body for code in _REFUSALS):
            raise wrong_credentials()
        raise connection_failure(url, ConnectionError("it takes no connections just now"))
    if first.body[:4] not in _PASSWORD_REQUESTS:
        raise passwordless_refusal("Require a password in pg_hba.conf")
    if requires_tls(url):
        return url
    # Or the driver might try the other way too, for which the server may have other rules.
    return replace(url, sslmode="require" if has_tls else "disable")
