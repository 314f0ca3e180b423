"""The guard with the read-only layer taken out: its trials run on a connection that commits."""

import asyncio
from dataclasses import dataclass

import psycopg

from nl2sql_catalog.errors import Nl2sqlError, revive
from nl2sql_engine.databases.postgres.dialect import PostgresDialect
from nl2sql_engine.options import GuardOptions, LimitOptions, TenancyOptions


@dataclass
class UnprotectedCaller:
    session: psycopg.Connection
    database = login = connection = "any"
    verified_role = None
    roles = ()

    async def run(self, *queries):
        try:
            with self.session.transaction():
                results = [self.session.execute(query).pgresult for query in queries]
        except psycopg.Error as error:
            raise revive(error.sqlstate, error.diag.message_primary) from error
        return [
            [[_text(r.get_value(row, n)) for n in range(r.nfields)] for row in range(r.ntuples)]
            for r in results
        ]


def _text(value):
    return None if value is None else value.decode()


def verdict(connection, sql, *allow_functions):
    """The SQL as admitted, or the error that refused it."""

    async def check():
        guard = GuardOptions(allow_functions)
        dialect = PostgresDialect("", TenancyOptions(), guard, LimitOptions())
        session = await dialect.open(UnprotectedCaller(connection))
        try:
            return (await session.check(sql, await session.access())).sql
        except Nl2sqlError as error:
            return error

    return asyncio.run(check())
