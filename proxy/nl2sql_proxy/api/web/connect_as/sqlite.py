"""Opens the file for someone who gave us their login over HTTP."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Credentials, DirectCaller
from nl2sql_proxy.databases.sqlite import direct_caller
from nl2sql_proxy.protocols.common.handshake import LoginRefused, wrong_credentials
from nl2sql_proxy.protocols.sqlite.users import is_password, needs_users


@asynccontextmanager
async def connect_as(
    path: Path, settings: Settings, given: Credentials, *, is_local: bool
) -> AsyncIterator[DirectCaller]:
    if users := settings.sqlite.users:
        stored = users.get(given.user) or secrets.token_hex(16)  # The same work for any name.
        if not is_password(given.password, given.user, stored):
            raise wrong_credentials()
    elif not is_local:
        refusal = needs_users("only this machine is served")
        raise LoginRefused(refusal.message, hint=refusal.hint)
    async with direct_caller(path, settings.limits) as caller:
        caller.login = given.user
        yield caller
