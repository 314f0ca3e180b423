"""Runs the proxy beside its engine."""

import asyncio
import gc
import ipaddress
import resource
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_proxy.config.drift_checks import check_drift
from nl2sql_proxy.config.policy_settings import check_expressions
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.databases.mysql import MysqlDatabase
from nl2sql_proxy.databases.postgres import PostgresDatabase
from nl2sql_proxy.databases.sqlite import SqliteDatabase
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.protocols.common.proxy import Proxy, cannot_listen
from nl2sql_proxy.protocols.mysql.server import MysqlProxy
from nl2sql_proxy.protocols.postgres.server import PostgresProxy
from nl2sql_proxy.status import reporting_status

LOAD_SECONDS = 1


@dataclass(frozen=True)
class Serving:
    """A proxy that is running, with its addresses."""

    database: Database
    proxy: Proxy
    listener: asyncio.Server
    host: str
    port: int
    console: str
    """The console's URL, if HTTP is served."""

    async def reload(self, settings: Settings) -> None:
        old = self.proxy.settings
        for section in ("proxy", "http"):
            if getattr(settings, section).listen != getattr(old, section).listen:
                raise BadInput(f"[{section}] listen has changed", hint="That takes a restart.")
        _check(settings, self.database)
        memberships = await self.proxy.memberships.read(settings)
        memberships.require_all_roles()
        self.proxy.configure(settings, memberships)
        self.proxy.engine.replace(settings)

    async def drain(self) -> None:
        self.listener.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.proxy.settings.proxy.drain_timeout):
                await asyncio.gather(self.proxy.drain(), self.proxy.engine.drain_http())


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise BadInput(f'"{text}" is not an address', hint="Write HOST:PORT, as in 127.0.0.1:6543.")
    return host.strip("[]") or "127.0.0.1", int(port)


@asynccontextmanager
async def serving(database: Database, settings: Settings, address: str) -> AsyncIterator[Serving]:
    host, port = parse_address(address)
    _check(settings, database)
    _allow_many_connections()
    with _http_socket(settings) as (http, console):
        engine = Supervisor(database, settings, http)
        proxy = _make_proxy(database, settings, engine)
        try:
            (await proxy.memberships.read(settings)).require_all_roles()
            listener = await proxy.listen(host, port)
        except Nl2sqlError:
            await proxy.memberships.close()
            raise
        engine.replace(settings)
        background = [asyncio.create_task(proxy.watch_memberships())]
        if http:
            background.append(asyncio.create_task(_report_load(proxy)))
        gc.freeze()  # A full collection of what start-up made would stall every connection.
        try:
            port = listener.sockets[0].getsockname()[1]
            async with reporting_status(proxy, f"{host}:{port}", database.address):
                yield Serving(database, proxy, listener, host, port, console)
        finally:
            for task in background:
                task.cancel()
            listener.close()
            await proxy.close()
            await engine.close()


def _make_proxy(database: Database, settings: Settings, engine: Supervisor) -> Proxy:
    if isinstance(database, PostgresDatabase):
        return PostgresProxy(database.url, settings, engine)
    if isinstance(database, MysqlDatabase):
        return MysqlProxy(database.url, settings, engine)
    # It translates SQL with sqlglot, which the other relays do without.
    from nl2sql_proxy.protocols.sqlite.server import SqliteProxy

    assert isinstance(database, SqliteDatabase)
    return SqliteProxy(database.path, settings, engine)


def _check(settings: Settings, database: Database) -> None:
    """Finds the mistakes that the engine would find only after the relay has begun to serve."""
    check_expressions(settings.policy, database.dialect_name)
    check_drift(settings.drift)
    for network in settings.http.trusted_proxies:
        try:
            ipaddress.ip_network(network)
        except ValueError:
            raise BadInput(
                f'[http] trusted_proxies: "{network}" is no address or network',
                hint='Write, for example, ["127.0.0.1", "10.0.0.0/8"].',
            ) from None


@contextmanager
def _http_socket(settings: Settings) -> Iterator[tuple[socket.socket | None, str]]:
    if not settings.http.listen:
        yield None, ""
        return
    host, port = parse_address(settings.http.listen)
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        bound = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise cannot_listen(host, port, "--http", error) from None
    with bound:
        yield (
            bound,
            f"{'https' if settings.has_https else 'http'}://{shown}:{bound.getsockname()[1]}",
        )


async def _report_load(proxy: Proxy) -> None:
    while True:
        proxy.engine.report_load(len(proxy.sessions))
        await asyncio.sleep(LOAD_SECONDS)


def _allow_many_connections() -> None:
    """Raises the limit on open files, which is often 1,024. Each client takes two."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
