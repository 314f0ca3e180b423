"""Replays what BI tools are reported to wrap around a custom query. The tools are not run here."""

import pytest

from tests.support.clients.drivers import CLIENTS

pytestmark = pytest.mark.timeout(600)

SQL = "SELECT a.id, b.id, b.title, b.price FROM authors a JOIN books b ON b.author_id = a.id"
REMARK = "-- Metabase:: userID: 1 queryType: native queryHash: {}\n"
# What each sends on one connection to learn the columns, and then on another to get the rows.
TOOLS = {
    "Metabase": (
        REMARK.format("a1") + 'SELECT "source".* FROM ({q}) AS "source" WHERE 1 <> 1 LIMIT 0',
        REMARK.format("b2") + 'WITH "card" AS ({q} -- note\n) SELECT * FROM "card" LIMIT 1048575',
    ),
    "Superset": (
        "SELECT\n  *\nFROM NL2SQL_ASK({text})\nLIMIT 1",
        "SELECT id AS id, id_2, title, price \nFROM ({q}) AS virtual_table \n LIMIT 1000;",
    ),
    "Tableau": (
        'SELECT * FROM (\n{q}\n) "TableauSQL" LIMIT 0',
        'BEGIN;declare "SQL_CUR7" cursor with hold for SELECT * FROM ({q}) "Custom SQL Query";'
        'fetch 2048 in "SQL_CUR7"',
    ),
    "Power BI": (
        'select * from (\n{q}\n) "_" limit 0',
        'select "$Table"."id" as "id", "$Table"."id_2", "title", "price" from ({q}) "$Table"',
    ),
    "Grafana": (
        "SELECT * FROM ({q}) q WHERE now() < '2020-01-01T00:00:00Z'",
        "SELECT * FROM ({q}) q WHERE now() > '2020-01-01T00:05:00Z'",
    ),
    "DBeaver": (
        "/* ApplicationName=DBeaver 25 - SQLEditor <Script.sql> */ {q} LIMIT 0",
        "/* ApplicationName=DBeaver 25 - Main */ ASK {text}",
    ),
}


def last_result(connection, sql):
    cursor = connection.execute(sql, prepare=";" not in sql)
    while cursor.nextset():
        pass
    return [(column.name, column.type_code) for column in cursor.description], cursor.fetchall()


@pytest.mark.parametrize("tool", TOOLS)
def test_a_probe_and_the_real_query_agree_after_one_model_call(setup, model, tool):
    model.script(SQL, "SELECT 'a second call would give other columns'")
    text = f"'books and their authors, for {tool}'"
    probe, real = (s.format(q=f"select * from nl2sql_ask({text})", text=text) for s in TOOLS[tool])
    with (
        setup.proxy.connect(setup.database) as first,
        setup.proxy.connect(setup.database) as second,
    ):
        columns, _ = last_result(first, probe)
        assert [name for name, _ in columns] == ["id", "id_2", "title", "price"]
        for _ in range(2):  # A pool resets the connection between refreshes.
            found, rows = last_result(second, real)
            assert (found, len(rows)) == (columns, 3)
            second.rollback()
            second.execute("DISCARD ALL")
    assert len(model.requests) == 1


def test_a_jdbc_tool_binds_its_filter_outside_the_question(setup, model):
    model.script(SQL)
    sql = "SELECT count(*) FROM (SELECT * FROM nl2sql_ask('filtered books')) q WHERE title <> ?"
    for title, count in [("Kokoro", 2), ("none", 3)]:
        reply = CLIENTS["jdbc"].fetch(setup.proxy, setup.database, "describe", sql, title)
        assert reply.endswith(f"|{count}\n")
    assert len(model.requests) == 1
