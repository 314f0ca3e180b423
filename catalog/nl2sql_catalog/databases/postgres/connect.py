"""Opens our own connections, and words their failures for people."""

from __future__ import annotations

import asyncio
import os
import ssl
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import asyncpg
from asyncpg import InvalidAuthorizationSpecificationError
from cachetools import TTLCache

from nl2sql_catalog.databases.postgres.channel_binding import proven_certificate
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.databases.tls import tls_attempts, tls_context
from nl2sql_catalog.errors import CannotConnect

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]

CONNECT_SECONDS = 10
SILENT_SECONDS = 60
CONNECTION_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError)

_silent_hosts: TTLCache[str, bool] = TTLCache(100, SILENT_SECONDS)
_certificates: dict[PostgresUrl, bytes] = {}
"""Those that channel binding has proven."""


async def connect(url: PostgresUrl, **more: Any) -> Connection:
    """Connects to the first of the URL's hosts that suits. `more` are arguments for the driver."""
    return (await _connect_to_any(url, more))[0]


async def chosen_server(url: PostgresUrl) -> PostgresUrl:
    """Returns the URL of the one server to use now, which needs no further check."""
    if not (url.other_hosts or url.target_session_attrs != "any" or url.needs_channel_binding):
        return url
    connection, chosen = await _connect_to_any(url, {})
    await connection.close(timeout=CONNECT_SECONDS)
    return replace(chosen, target_session_attrs="any", needs_channel_binding=False)


async def _connect_to_any(url: PostgresUrl, more: dict[str, Any]) -> tuple[Connection, PostgresUrl]:
    # Waiting for a host that has just been silent would delay every connection.
    hosts = sorted(url.each_host(), key=lambda host: host.server in _silent_hosts)
    if url.target_session_attrs == "prefer-standby":
        hosts = [replace(h, target_session_attrs=k) for k in ("standby", "any") for h in hosts]
    failures = []
    for host in hosts:
        try:
            return await _connect_to_host(host, more)
        except (*CONNECTION_ERRORS, asyncpg.InternalClientError, CannotConnect) as error:
            if isinstance(error, TimeoutError):
                _silent_hosts[host.server] = True
            failures.append(error)
    # A server's own refusal says more than the silence of another.
    telling = min(failures, key=lambda error: isinstance(error, OSError))
    if isinstance(telling, CannotConnect):
        raise telling
    raise connection_failure(url, telling) from telling


async def _connect_to_host(
    url: PostgresUrl, more: dict[str, Any]
) -> tuple[Connection, PostgresUrl]:
    if not url.needs_channel_binding:
        return await _log_in(url, more), url
    if url.socket_path:
        raise ssl.SSLError(0, "channel binding needs TLS, which a Unix socket does not have")

    async def with_certificate() -> tuple[Connection, PostgresUrl]:
        bound = replace(url, sslmode="require", proven_certificate=_certificates[url])
        return await _log_in(bound, more), bound

    if url in _certificates:
        with suppress(ssl.SSLError):  # The server may have a new one.
            return await with_certificate()
    async with asyncio.timeout(CONNECT_SECONDS):
        _certificates[url] = await proven_certificate(url)
    return await with_certificate()


async def _log_in(url: PostgresUrl, more: dict[str, Any]) -> Connection:
    """Tries with and without TLS, as far as `sslmode` allows."""
    arguments: dict[str, Any] = {
        "host": url.host,
        "port": url.port,
        "user": url.user,
        "password": url.password,
        "database": url.database,
        "target_session_attrs": url.target_session_attrs,
        "direct_tls": url.has_direct_tls and not url.socket_path,
        "timeout": CONNECT_SECONDS,
        "server_settings": {"application_name": "nl2sql"}
        | ({"options": url.options} if url.options else {}),
        # No named statements: the server may be a pooler that hands us several sessions.
        "statement_cache_size": 0,
    } | more
    ways: list[Any] = [tls_context(url) if tls else "disable" for tls in tls_attempts(url)]
    if ways[1:] and not (url.sslrootcert or url.sslcert):
        ways = [url.sslmode]  # The driver needs no second connection if the server lacks TLS.
    failures = []
    for way in ways:
        try:
            return cast("Connection", await asyncpg.connect(**arguments, ssl=way))
        except (ssl.SSLError, ConnectionError, InvalidAuthorizationSpecificationError) as error:
            failures.append(error)
    raise min(failures, key=lambda error: isinstance(error, ConnectionError))


def connection_failure(url: PostgresUrl, error: Exception) -> CannotConnect:
    reason = str(error) or "no answer in time"
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        reason = f"no host is {url.target_session_attrs}"
        hint = "Check the hosts and target_session_attrs in the URL."
    elif "certificate" in reason and not isinstance(error, ssl.SSLCertVerificationError):
        hint = "The server wants a certificate that it trusts: check sslcert and sslkey in the URL."
    elif "no pg_hba.conf entry" in reason or "pg_hba.conf rejects" in reason:
        hint = "Check sslmode, the user and the database in the URL against pg_hba.conf."
    elif isinstance(error, InvalidAuthorizationSpecificationError):
        hint = "Check the user and password in the URL (or PGPASSWORD), and pg_hba.conf."
        if not (url.password or os.environ.get("PGPASSWORD")):
            hint = "No password was given: put it in the URL or in PGPASSWORD."
    elif isinstance(error, asyncpg.InvalidCatalogNameError):
        hint = "Check the database name in the URL."
    elif isinstance(error, asyncpg.InsufficientPrivilegeError):
        hint = f"Grant CONNECT on the database to {url.user}."
    elif isinstance(error, ssl.SSLError) or "SSL" in reason:
        hint = "Check sslmode and sslrootcert in the URL against the server's TLS set-up."
        if url.sslrootcert and isinstance(error, ssl.SSLCertVerificationError):
            hint += f" The server's certificate was checked against {url.sslrootcert}."
    else:
        if isinstance(error, ConnectionError) and error.errno:
            reason = os.strerror(error.errno)
        hint = "Check the host and port in the URL, and that PostgreSQL is running there."
    return CannotConnect(
        f'cannot connect to database "{url.database}" at {url.server} as {url.user}: {reason}',
        hint=hint,
    )
