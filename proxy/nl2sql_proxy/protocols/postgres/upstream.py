"""Chooses the server for a client, where the URL names several or sets conditions."""

import asyncio
import time

from nl2sql_catalog.databases.postgres.connect import chosen_server
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.errors import CannotConnect
from nl2sql_proxy.protocols.postgres.handshake import Handshake, begin_login

CHOICE_SECONDS = 1


class Upstream:
    """The servers behind the proxy. The URL's login finds out which of them suits."""

    def __init__(self, url: PostgresUrl) -> None:
        self._url = url
        self._turn = asyncio.Lock()
        self._chosen = url
        self._chosen_at = -float("inf")

    async def current(self, not_before: float | None = None) -> PostgresUrl:
        oldest = time.monotonic() - CHOICE_SECONDS if not_before is None else not_before
        async with self._turn:
            if self._chosen_at < oldest:
                self._chosen, self._chosen_at = await chosen_server(self._url), time.monotonic()
            return self._chosen

    async def begin_login(
        self, startup: bytes, changed: asyncio.Event
    ) -> tuple[Handshake, PostgresUrl]:
        """Returns the connection that has been sent a client's startup packet, and its server."""
        url = await self.current()
        try:
            return await begin_login(url, startup, changed), url
        except CannotConnect:
            if (other := await self.current(not_before=time.monotonic())) == url:
                raise
            return await begin_login(other, startup, changed), other
