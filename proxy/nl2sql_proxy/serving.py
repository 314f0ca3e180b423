"""Runs the proxy beside its engine."""

import asyncio
import gc
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.postgres.server import Proxy
from nl2sql_proxy.settings import Settings


@dataclass(frozen=True)
class Serving:
    proxy: Proxy
    listener: asyncio.Server
    host: str
    port: int

    def reload(self, settings: Settings) -> None:
        self.proxy.configure(settings)
        self.proxy.engine.replace(settings)

    async def drain(self) -> None:
        self.listener.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.proxy.drain(), self.proxy.settings.proxy.drain_timeout)


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise BadInput(f'"{text}" is not an address', hint="Write HOST:PORT, as in 127.0.0.1:6543.")
    return host.strip("[]") or "127.0.0.1", int(port)


@asynccontextmanager
async def serving(url: PostgresUrl, settings: Settings, address: str) -> AsyncIterator[Serving]:
    host, port = parse_address(address)
    _allow_many_connections()
    engine = Supervisor(url, settings)
    proxy = Proxy(url, settings, engine)
    listener = await proxy.listen(host, port)
    engine.replace(settings)
    gc.freeze()  # A full collection of what start-up made would stall every connection.
    try:
        yield Serving(proxy, listener, host, listener.sockets[0].getsockname()[1])
    finally:
        listener.close()
        proxy.close()
        await engine.close()


def _allow_many_connections() -> None:
    """Each client takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
