"""Connects to MySQL or MariaDB as someone who gave us their login over HTTP."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.errors import CannotConnect
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Credentials, DirectCaller
from nl2sql_proxy.databases.mysql import direct_caller
from nl2sql_proxy.protocols.common.handshake import (
    LoginRefused,
    passwordless_refusal,
    wrong_credentials,
)

# No access, no such database, a locked account, an expired password, another way to log in.
_REFUSALS = (1044, 1045, 1049, 1102, 1698, 1862, 2059, 3118, 3955, 4151)


@asynccontextmanager
async def connect_as(
    ours: ServerUrl, settings: Settings, given: Credentials
) -> AsyncIterator[DirectCaller]:
    if not settings.proxy.allow_passwordless:
        if ours.socket_path:  # There the server may go by our own OS user.
            raise passwordless_refusal("Give the proxy the server's TCP address")
        if not given.password:
            raise wrong_credentials()
    url = replace(ours, user=given.user, password=given.password, database=given.database)
    async with AsyncExitStack() as stack:
        try:
            caller = await stack.enter_async_context(direct_caller(url, settings.limits))
        except CannotConnect as error:
            is_refusal = any(n in _REFUSALS for n in getattr(error.__cause__, "args", ())[:1])
            raise (wrong_credentials() if is_refusal else error) from None
        ((*accounts, database),) = await caller.fetch("SELECT user(), current_user(), database()")
        if any(account.rpartition("@")[0] != given.user for account in accounts):
            raise LoginRefused(
                "the server takes this login for an account of another name",
                hint="Sign in with the account's own name, or use an SQL client.",
            )
        caller.database = database
        yield caller
