"""Runs the proxy beside its engine."""

import asyncio
import gc
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from nl2sql_catalog.errors import BadInput
from nl2sql_proxy.database import Database
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.policy_settings import check_expressions
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.wire.proxy import Proxy


@dataclass(frozen=True)
class Serving:
    database: Database
    proxy: Proxy
    listener: asyncio.Server
    host: str
    port: int

    def reload(self, settings: Settings) -> None:
        check_expressions(settings.policy, self.database.make)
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
async def serving(database: Database, settings: Settings, address: str) -> AsyncIterator[Serving]:
    host, port = parse_address(address)
    check_expressions(settings.policy, database.make)
    _allow_many_connections()
    engine = Supervisor(database, settings)
    proxy = database.proxy(settings, engine)
    listener = await proxy.listen(host, port)
    engine.replace(settings)
    gc.freeze()  # A full collection of what start-up made would stall every connection.
    try:
        yield Serving(database, proxy, listener, host, listener.sockets[0].getsockname()[1])
    finally:
        listener.close()
        await proxy.close()
        await engine.close()


def _allow_many_connections() -> None:
    """Each client takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
