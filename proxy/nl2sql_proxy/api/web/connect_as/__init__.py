"""Connects to the database as someone who gave us their login over HTTP."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from nl2sql_proxy.api.web.connect_as import mysql, postgres, sqlite
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Credentials, Database, DirectCaller
from nl2sql_proxy.databases.memberships import MembershipReader, apply_identity
from nl2sql_proxy.databases.mysql import MysqlDatabase
from nl2sql_proxy.databases.postgres import PostgresCaller, PostgresDatabase
from nl2sql_proxy.databases.sqlite import SqliteDatabase


@asynccontextmanager
async def connect_as(
    database: Database,
    settings: Settings,
    given: Credentials,
    memberships: MembershipReader,
    *,
    is_local: bool,
) -> AsyncIterator[DirectCaller]:
    """Connects as whoever proves these credentials, and never by the server's trust in us."""
    async with _connection(database, settings, given, is_local) as caller:
        if settings.policy:
            names = await caller.names() if isinstance(caller, PostgresCaller) else [caller.login]
            apply_identity(caller, (await memberships.read(settings)).identify(*names), settings)
        yield caller


def _connection(
    database: Database, settings: Settings, given: Credentials, is_local: bool
) -> AbstractAsyncContextManager[DirectCaller]:
    if isinstance(database, PostgresDatabase):
        return postgres.connect_as(database.url, settings, given)
    if isinstance(database, MysqlDatabase):
        return mysql.connect_as(database.url, settings, given)
    assert isinstance(database, SqliteDatabase)
    return sqlite.connect_as(database.path, settings, given, is_local=is_local)
