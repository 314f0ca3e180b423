"""A filtered query must give what the plain query gives on tables without the filtered rows."""

import sqlite3
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_catalog.schema import Column, Table, TableName
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.knowledge.default_filters import with_default_filters

COLUMNS = tuple(Column(name, "int") for name in ("id", "n", "gone"))
TABLES = [Table(TableName("main", name), COLUMNS) for name in ("a", "b")]
CONTEXT = QueryContext("sqlite", TABLES, str)
LIVE, ONLY_GONE = "gone IS NULL", "SELECT 1 FROM y WHERE g = 1"
THROUGH_B = "n IN (SELECT id FROM main.b WHERE gone IS NULL)"
FILTERS = {TABLES[0].name: ["gone IS NULL"], TABLES[1].name: ["(gone IS NULL OR gone = 2)"]}


def database(*, is_purged):
    connection = sqlite3.connect(":memory:")
    for name, (condition,) in FILTERS.items():
        connection.executescript(
            f"""CREATE TABLE {name.name} (id, n, gone);
            INSERT INTO {name.name}
            VALUES (1, 2, NULL), (2, 3, 1), (3, 3, 2), (4, 1, NULL), (5, 9, 1);
            DELETE FROM {name.name} WHERE {is_purged} AND NOT coalesce({condition}, 0)"""
        )
    return connection


WHOLE, PURGED = database(is_purged=False), database(is_purged=True)
tables = st.sampled_from(["a", "b", "main.a", '"b"'])


@st.composite
def selects(draw, depth=0):
    def source(alias):
        is_nested = not depth and draw(st.integers(0, 3)) == 0
        return f"{f'({draw(selects(depth + 1))})' if is_nested else draw(tables)} {alias}"

    sql = f"SELECT x.id, x.n FROM {source('x')}"
    for alias in "yz"[: draw(st.integers(0, 2))]:
        # SQLite 3.40 fails on some RIGHT joins in a subquery.
        kind = draw(st.sampled_from(["", "LEFT"] if depth else ["", "LEFT", "RIGHT", "FULL"]))
        sql = sql.replace("x.n FROM", f"{alias}.n FROM", 1) if alias == "y" else sql
        sql += f" {kind} JOIN {source(alias)} ON {alias}.id = x.n"
    tests = ["", " WHERE x.id = 2 OR x.n > 2", " WHERE x.n <> 'order' -- ) limit\n"]
    tests += [f" WHERE x.id NOT IN (SELECT id FROM {draw(tables)} WHERE n = 3)"]
    tests += [f" WHERE EXISTS (SELECT 1 FROM {draw(tables)} e WHERE e.n = x.id)"]
    sql += draw(st.sampled_from(tests)) + draw(st.sampled_from(["", " GROUP BY 1, 2"]))
    return sql + draw(st.sampled_from(["", "", " UNION ALL SELECT id, n FROM a"]))


@given(selects(), st.sampled_from(["", "WITH b AS (SELECT id, n + 1 AS n FROM a) "]))
def test_a_filtered_query_never_sees_a_filtered_row(select, opening):
    sql = opening + select
    filtered = with_default_filters(sql, FILTERS, CONTEXT)
    assert Counter(WHOLE.execute(filtered.sql)) == Counter(PURGED.execute(sql)), filtered.sql


def test_only_the_use_that_tests_the_column_goes_without():
    sql = "SELECT count(*) FROM a x, a y WHERE x.gone = 1"
    filtered = with_default_filters(sql, FILTERS, CONTEXT)
    assert filtered.sql == "SELECT count(*) FROM a x, a y WHERE (x.gone = 1) AND y.gone IS NULL"


@pytest.mark.parametrize(
    ("condition", "sql", "is_added"),
    [
        ("n > 0", "SELECT sum(n), max(CASE WHEN id = 1 THEN n END) FROM a HAVING sum(n) > 1", True),
        ("n > 0", "SELECT count(CASE WHEN n < 0 THEN 1 END) FROM a", False),
        ("gone IS NULL", "SELECT count(gone) FROM a", False),
        ("gone IS NULL", "SELECT 1 FROM a WHERE id IN (SELECT n FROM b WHERE gone IS NULL)", True),
        (LIVE, "SELECT 1 FROM (SELECT rank() OVER (ORDER BY gone) r FROM a) t WHERE r > 0", True),
        (LIVE, "SELECT 1 FROM (SELECT * FROM a) x JOIN (SELECT 0 AS gone) z ON z.gone = 0", True),
        (LIVE, "SELECT coalesce(gone, 0) FROM a", True),
        (LIVE, "WITH x(g) AS (SELECT gone FROM a), y AS (SELECT * FROM x) " + ONLY_GONE, False),
        (LIVE, "WITH y AS (SELECT 1 AS g UNION ALL SELECT gone FROM a) " + ONLY_GONE, False),
        (LIVE, "WITH a AS (SELECT * FROM a WHERE gone = 1) SELECT * FROM a", False),
        (THROUGH_B, "SELECT count(DISTINCT n) FROM a WHERE n IN (SELECT id FROM b)", True),
        (THROUGH_B, "SELECT 1 FROM a JOIN B ON b.id = a.n WHERE b.gone = 1", False),
    ],
)
def test_only_a_test_of_its_columns_turns_a_filter_off(condition, sql, is_added):
    assert bool(with_default_filters(sql, {TABLES[0].name: [condition]}, CONTEXT).added) == is_added


def test_a_left_join_keeps_its_table_for_group_by():
    sql = "SELECT y.n FROM a x LEFT JOIN a y ON y.id = left(x.n, 1) OR x.n = 1 GROUP BY y.id"
    filtered = with_default_filters(sql, {TABLES[0].name: ["gone IS NULL"]}, CONTEXT)
    assert filtered.sql == (
        "SELECT y.n FROM a x LEFT JOIN a y ON (y.id = left(x.n, 1) OR x.n = 1) AND y.gone IS NULL "
        "WHERE x.gone IS NULL GROUP BY y.id"
    )
