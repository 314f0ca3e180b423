"""The two layers of promise 3, each without the other and then together, for a superuser."""

from concurrent.futures import ThreadPoolExecutor

import pglast
import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, OverLimit
from nl2sql_engine.databases.postgres import allowed
from tests.support.asking import ask, echo, fails_with, one
from tests.support.bare_guard import verdict
from tests.support.corpus import FOR_EVERYONE, FOR_GENERATED_SQL
from tests.support.servers import eventually


@pytest.fixture
def direct(postgres, database):
    with postgres.connect(database, prepare_threshold=None) as connection:
        yield connection


def test_the_guard_alone_refuses_the_corpus(direct, traps):
    assert len(FOR_EVERYONE) >= 150
    for sql in FOR_GENERATED_SQL:
        assert pglast.parse_sql(sql), "a case that does not parse proves nothing"
        assert isinstance(verdict(direct, sql), Nl2sqlError), sql
    assert traps() == []


def test_read_only_alone_undoes_or_refuses_every_write(connection, traps):
    """The statement around a question is the client's own, which the guard does not judge."""
    writing = [sql for sql in FOR_EVERYONE if "spring(" in sql or "val(" in sql or "lo_" in sql]
    sqlstates = []
    for sql in [sql for sql in writing if sql.startswith("SELECT") and "lo_export" not in sql]:
        try:
            connection.execute(f"SELECT q::text FROM nl2sql_ask({echo('SELECT 1')}) a, ({sql}) q")
        except psycopg.Error as error:
            sqlstates.append(error.sqlstate)
    assert sqlstates.count("25006") > 30
    assert traps() == []


def test_both_layers_through_the_proxy(connection, model, traps):
    for sql in FOR_GENERATED_SQL:
        model.script(sql)
        with pytest.raises(psycopg.Error) as caught:
            connection.execute("ASK anything")
        assert caught.value.sqlstate in ("25006", "42501", "NL001"), sql
    assert traps() == []


ORDINARY = [
    "SELECT lower(title), b.title, extract(year FROM published) FROM books b WHERE title LIKE 'K%'",
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price), mode() WITHIN GROUP (ORDER BY id) FROM books",  # noqa: E501
    "SELECT sum(price) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM books",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n",
    "WITH books AS (SELECT id FROM books), b AS (TABLE books) SELECT * FROM b",
    "SELECT country, count(*) FROM authors GROUP BY ROLLUP (country) ORDER BY 1 NULLS LAST",
    "SELECT 'paperback'::binding, price::numeric(4, 1), now() AT TIME ZONE 'UTC' > current_date FROM books",  # noqa: E501
    "SELECT trim(both 'K' FROM title) SIMILAR TO 'o%', '{\"a\": 1}'::jsonb ->> 'a' FROM books",
    "(SELECT id FROM books EXCEPT SELECT 1) ORDER BY 1 FETCH FIRST 1 ROW WITH TIES",
    "SELECT g.g, (ARRAY[1, 2])[g] FROM generate_series(1, 2) g -- a comment",
    "SELECT 'é\\', title /* é */ FROM books;",
]


def test_ordinary_analytics_pass_and_mean_the_same(direct, traps):
    for sql in ORDINARY:
        assert direct.execute(verdict(direct, sql)).fetchall() == direct.execute(sql).fetchall()
    assert traps() == []


def test_no_listed_function_is_volatile_but_for_chance_and_the_clock(direct):
    query = "SELECT DISTINCT proname FROM pg_proc WHERE proname = ANY(%s) AND provolatile = 'v'"
    volatile = direct.execute(query, [list(allowed.FUNCTIONS)]).fetchall()
    assert sorted(volatile) == [("clock_timestamp",), ("random",)]


WRAPPERS = [
    "abs({})",
    "(SELECT {})",
    "CASE WHEN true THEN {} END",
    "(ARRAY[{}])[1]",
    "(WITH w AS (SELECT {} AS a) SELECT a FROM w)",
    "(SELECT 1 FROM books ORDER BY {} LIMIT 1)",
    "(SELECT 1 UNION SELECT {} LIMIT 1)",
    "(SELECT x FROM (VALUES ({})) v(x))",
    "({})::int + /* ' */ 1",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.sampled_from(WRAPPERS), max_size=5))
def test_a_call_is_found_at_any_depth(direct, wrappers):
    def nested(core):
        for wrapper in wrappers:
            core = wrapper.format(core)
        return f"SELECT {core}"

    assert isinstance(verdict(direct, nested("length('x')")), str)
    assert isinstance(verdict(direct, nested("pg_backend_pid()")), NotPermitted)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT " + "1 + " * 200_000 + "1",
        "SELECT " + "1 + " * 4900 + "1",
        "SELECT " + "(SELECT " * 60 + "1" + ")" * 60,
    ],
    ids=len,
)
def test_deep_nesting_is_refused(direct, sql):
    assert isinstance(verdict(direct, sql), OverLimit)


def test_an_admin_can_allow_a_function(direct):
    direct.execute("CREATE FUNCTION vat(numeric) RETURNS numeric LANGUAGE sql RETURN $1 * 0.2")
    assert isinstance(verdict(direct, "SELECT vat(10)"), NotPermitted)
    assert verdict(direct, "SELECT vat(10)", "public.vat") == "SELECT public.vat(10)"


def test_an_operator_on_types_that_the_query_cannot_hold_does_not_matter(direct):
    direct.execute(
        """CREATE TYPE pair AS (a int); CREATE TABLE pairs (p pair[]);
        CREATE FUNCTION same(pair, pair) RETURNS bool LANGUAGE sql RETURN true;
        CREATE OPERATOR = (LEFTARG = pair, RIGHTARG = pair, FUNCTION = same)"""
    )
    assert isinstance(verdict(direct, "SELECT 1 FROM books WHERE id = 1"), str)
    assert isinstance(verdict(direct, "SELECT p[1] = p[2] FROM pairs"), NotPermitted)


def test_a_pin_is_guarded_again(connection, traps):
    assert ask(connection, "SELECT round(2.5::float8::int)") == [(2,)]
    connection.execute("CREATE FUNCTION round(int) RETURNS int LANGUAGE sql RETURN spring('late')")
    assert ask(connection, "SELECT round(2.5::float8::int)") == [(2,)]


def test_backslashes_cannot_smuggle_a_call(connection):
    connection.execute("SET standard_conforming_strings = off; SET escape_string_warning = off")
    smuggled = r"SELECT 'a\' AS a, ', pg_backend_pid() --' AS b"
    assert ask(connection, smuggled) == [("a\\", ", pg_backend_pid() --")]


def test_a_temporary_table_does_not_capture_a_name(connection):
    connection.execute("CREATE TEMP TABLE books (id int)")
    assert ask(connection, "SELECT count(*) FROM books") == [(3,)]


def test_ceilings_give_errors(start_proxy, postgres, database, model):
    limits = {"limits_lock_timeout": 0.2, "limits_statement_timeout": 2, "limits_plan_cost": 1e6}
    postgres.run(database, "CREATE VIEW slow AS SELECT pg_sleep(60)::text AS s")
    with start_proxy(**limits) as proxy, proxy.connect(database) as connection:
        with fails_with("54000", "plan_cost"):
            ask(connection, "SELECT count(*) FROM generate_series(1, 1000000000)")
        with fails_with("57014", "statement timeout"):
            one(connection, f"SELECT pg_sleep(60) FROM nl2sql_ask({echo('SELECT 1')})")
        with postgres.connect(database, autocommit=False) as locker, fails_with("55P03"):
            locker.execute("LOCK books")
            ask(connection, "SELECT count(*) FROM books")


def test_running_sql_leads_to_its_audit_record(connection, postgres, database, nl2sql):
    running = "SELECT query FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    statement = f"SELECT pg_sleep(60) FROM nl2sql_ask({echo('SELECT 42')})"
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(connection.execute, statement)
        ((query,),) = eventually(lambda: postgres.run(database, running))
        eventually(lambda: "echo SELECT 42" in nl2sql("audit", query.split()[2]).stdout)
        connection.cancel_safe()
    assert asking.exception().sqlstate == "57014"
