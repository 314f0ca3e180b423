"""Opens our own connections, and words their failures for people."""

from __future__ import annotations

import os
import ssl
from typing import Any

import asyncpg

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.databases.tls import requires_tls, tls_context, wants_tls
from nl2sql_catalog.errors import CannotConnect

CONNECT_SECONDS = 10
CONNECTION_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError)


def connection_arguments(url: PostgresUrl) -> dict[str, Any]:
    optional_tls = "prefer" if wants_tls(url) else "disable"
    return {
        "host": url.host,
        "port": url.port,
        "user": url.user,
        "password": url.password,
        "database": url.database,
        "ssl": tls_context(url) if requires_tls(url) else optional_tls,
        "timeout": CONNECT_SECONDS,
        "server_settings": {"application_name": "nl2sql"},
    }


async def connect(url: PostgresUrl) -> asyncpg.Connection[asyncpg.Record]:
    try:
        # No named statements: the server may be a pooler that hands us several sessions.
        connection: asyncpg.Connection[asyncpg.Record] = await asyncpg.connect(
            **connection_arguments(url), statement_cache_size=0
        )
        return connection
    except (*CONNECTION_ERRORS, asyncpg.InternalClientError) as error:
        raise connection_failure(url, error) from error


def connection_failure(url: PostgresUrl, error: Exception) -> CannotConnect:
    reason = str(error) or "no answer in time"
    if isinstance(error, asyncpg.InvalidAuthorizationSpecificationError):
        hint = "Check the user and password in the URL (or PGPASSWORD), and pg_hba.conf."
        if not (url.password or os.environ.get("PGPASSWORD")):
            hint = "No password was given: put it in the URL or in PGPASSWORD."
    elif isinstance(error, asyncpg.InvalidCatalogNameError):
        hint = "Check the database name in the URL."
    elif isinstance(error, asyncpg.InsufficientPrivilegeError):
        hint = f"Grant CONNECT on the database to {url.user}."
    elif isinstance(error, ssl.SSLError) or "SSL" in reason:
        hint = "Check sslmode and sslrootcert in the URL against the server's TLS set-up."
    else:
        if isinstance(error, ConnectionError) and error.errno:
            reason = os.strerror(error.errno)
        hint = "Check the host and port in the URL, and that PostgreSQL is running there."
    return CannotConnect(
        f'cannot connect to database "{url.database}" at {url.server} as {url.user}: {reason}',
        hint=hint,
    )
