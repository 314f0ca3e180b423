"""Short ways to ask and to expect an error."""

from contextlib import contextmanager

import psycopg
import pytest

from nl2sql_catalog.databases.postgres.quoting import literal


def echo(sql):
    """A quoted question to which the scripted model replies with this SQL."""
    return literal(f"echo {sql}")


def ask(connection, sql):
    return connection.execute(f"ASK {echo(sql)}").fetchall()


def one(connection, sql, parameters=None):
    (value,) = connection.execute(sql, parameters).fetchone()
    return value


def notices_of(connection):
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    return notices


@contextmanager
def fails_with(sqlstate, match=None):
    with pytest.raises(psycopg.Error, match=match) as caught:
        yield caught
    assert caught.value.sqlstate == sqlstate, caught.value
