"""Connects to the database as someone who gave us their login over HTTP."""

from contextlib import AbstractAsyncContextManager

from nl2sql_proxy.api.web.connect_as import mysql, postgres, sqlite
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Credentials, Database, DirectCaller
from nl2sql_proxy.databases.mysql import MysqlDatabase
from nl2sql_proxy.databases.postgres import PostgresDatabase
from nl2sql_proxy.databases.sqlite import SqliteDatabase


def connect_as(
    database: Database, settings: Settings, given: Credentials, *, is_local: bool
) -> AbstractAsyncContextManager[DirectCaller]:
    """Connects as whoever proves these credentials, and never by the server's trust in us."""
    if isinstance(database, PostgresDatabase):
        return postgres.connect_as(database.url, settings, given)
    if isinstance(database, MysqlDatabase):
        return mysql.connect_as(database.url, settings, given)
    assert isinstance(database, SqliteDatabase)
    return sqlite.connect_as(database.path, settings, given, is_local=is_local)
