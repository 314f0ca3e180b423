"""What a MySQL server is left with: stored programs, other databases, and abandoned queries."""

import socket

import pytest

from tests.support.servers import eventually
from tests.support.sites import ERRORS, MYSQL_MAKES, ask, rows

MAKES = MYSQL_MAKES
RUNNING = "SELECT count(*) FROM information_schema.processlist WHERE info LIKE '/* nl2sql%'"
NUMBERS = "CREATE TABLE n (n int); INSERT INTO n VALUES " + ", ".join(f"({n})" for n in range(300))


def send_unread(connection, sql):
    connection._execute_command(3, sql)


def test_a_stored_program_is_plain_sql(library):
    with library.connect() as connection:
        rows(
            connection,
            """CREATE PROCEDURE pick(has int) BEGIN
                CASE WHEN has = 1 THEN SELECT 'one';
                when has is null then select 'none'; -- the last
                END CASE;
            END""",
        )
        assert rows(connection, "CALL pick(NULL)") == [("none",)]


def test_a_granted_table_of_another_database(library, model):
    other = f"{library.name}_hr"
    library.run(
        f"""CREATE DATABASE {other}; CREATE TABLE {other}.staff (id int, pay int);
        CREATE TABLE {other}.secrets (n int); INSERT INTO {other}.staff VALUES (1, 9);
        GRANT SELECT (id) ON {other}.staff TO alice"""
    )
    sql = f"SELECT title FROM books JOIN {other}.staff USING (id)"
    with library.connect("alice") as connection:
        assert ask(connection, sql) == [("Dom Casmurro",)]
        assert f"CREATE TABLE {other}.staff (\n  id int\n);" in model.prompts[0]
        assert "secrets" not in model.prompts[0]
        rows(connection, f"SELECT nl2sql_teach('staff titles', '{sql}')")
        for withheld in (f"SELECT pay FROM {other}.staff", f"SELECT n FROM {other}.secrets"):
            with pytest.raises(ERRORS):
                ask(connection, withheld)


def test_a_query_ends_when_its_client_leaves(library, model):
    library.run(NUMBERS)
    model.script("SELECT max(a.n + b.n + c.n + d.n) FROM n a, n b, n c, n d")
    connection = library.connect()
    rows(connection, "SELECT nl2sql('slow')")
    send_unread(connection, "ASK 'slow'")
    eventually(lambda: library.run(RUNNING) == [(1,)])
    connection._sock.shutdown(socket.SHUT_RDWR)
    eventually(lambda: library.run(RUNNING) == [(0,)])


def test_a_query_ends_in_time_when_its_client_stops_reading(site, library, model):
    library.run(NUMBERS)
    model.script("SELECT repeat('x', 4000) FROM n a, n b")
    with site.start_proxy(limits_statement_timeout=1) as proxy:
        connection = library.connect(proxy=proxy)
        rows(connection, "SELECT nl2sql('much')")
        send_unread(connection, "ASK 'much'")
        eventually(lambda: library.run(RUNNING) == [(1,)])
        eventually(lambda: library.run(RUNNING) == [(0,)], 15)
