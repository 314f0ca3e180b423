"""The library on each make of database, behind one interface."""

import itertools
import sqlite3
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pymysql
import pytest

from tests.support.clients.drivers import CLIENTS, MYSQL_CLIENTS
from tests.support.mysql import MysqlAddress
from tests.support.servers import ADMIN, PASSWORD

MYSQL_MAKES = ["mariadb", "mysql"]
PORTABLE_MAKES = [*MYSQL_MAKES, "sqlite"]
ALL_MAKES = ["postgresql", *PORTABLE_MAKES]
ONE_PER_DIALECT = ["postgresql", "mysql", "sqlite"]
ERRORS = (psycopg.Error, pymysql.Error)
_numbers = itertools.count()


def rows(connection, sql, parameters=None):
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall()) if cursor.description else []


def quoted(text):
    assert "\\" not in text
    return "'" + text.replace("'", "''") + "'"


def ask(connection, sql):
    """The scripted model answers with this SQL."""
    return rows(connection, f"ASK {quoted(f'echo {sql}')}")


@contextmanager
def fails_with(sqlstate, match=None):
    with pytest.raises(ERRORS, match=match) as caught:
        yield caught
    assert caught.value.sqlstate == sqlstate, caught.value


@dataclass
class Library:
    site: "PostgresSite"
    name: str

    @property
    def url(self):
        return self.site.url(self.name)

    def run(self, sql):
        """Directly on the database."""
        return self.site.run(self.name, sql)

    def grant(self, *tables):
        for table in tables if self.site.make != "sqlite" else ():
            self.run(f"GRANT SELECT ON {table} TO alice, bob")

    def connect(self, user=ADMIN, proxy=None, **options):
        return self.site.address(proxy).connect(self.name, user, **options)


class PostgresSite:
    make, clients, proxy = "postgresql", CLIENTS, None

    def __init__(self, server, start_proxy):
        self.server, self._start_proxy = server, start_proxy

    def url(self, database="postgres"):
        return self.server.url(database)

    def run(self, database, sql):
        return self.server.run(database, sql)

    def start_proxy(self, *flags, **settings):
        return self._start_proxy(*flags, **{"url": self.url()} | settings)

    def address(self, proxy=None):
        return proxy or self.proxy

    def direct(self):
        return self.server

    @contextmanager
    def library(self):
        with self.server.copy_of_library() as name:
            yield Library(self, name)


class MysqlSite(PostgresSite):
    clients = MYSQL_CLIENTS

    def __init__(self, server, start_proxy):
        super().__init__(server, start_proxy)
        self.make = server.make
        server.create_database("home")

    def url(self, database="home"):
        return self.server.url(database)

    def address(self, proxy=None):
        return MysqlAddress((proxy or self.proxy).port, self.make)


class SqliteSite(PostgresSite):
    """One path, on which each test puts a fresh file. They share its name, and so its pins."""

    make = "sqlite"

    def __init__(self, folder, start_proxy):
        super().__init__(None, start_proxy)
        self.file = folder / "library.db"
        self._create()

    def url(self, database=None):
        return str(self.file)

    def run(self, database, sql):
        with closing(sqlite3.connect(self.file, isolation_level=None)) as connection:
            with suppress(sqlite3.ProgrammingError):
                return connection.execute(sql).fetchall()
            connection.executescript(sql)
            return []

    def start_proxy(self, *flags, **settings):
        users = ",".join(f"{user}={PASSWORD}" for user in (ADMIN, "alice", "bob"))
        return super().start_proxy(*flags, **{"sqlite_users": users} | settings)

    def direct(self):
        return self.proxy

    @contextmanager
    def library(self):
        self._create()
        yield Library(self, "library")

    def _create(self):
        draft = self.file.with_name(f"draft_{next(_numbers)}")
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript((Path(__file__).parent / "library_sqlite.sql").read_text())
        draft.rename(self.file)
