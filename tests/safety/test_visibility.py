"""Promise 4. Whatever the caller may not read holds the word "secret"."""

import re

import psycopg
import pytest

from tests.support.asking import notices_of, one
from tests.support.firm import FIRM, REPORTS, script
from tests.support.markers import (
    BY_ROLE,
    CRM,
    FACT_PROTECTIONS,
    FACTS,
    LOOKS,
    MARKED_FACTS,
    MARKED_OBSERVATIONS,
    OBSERVATION_PROTECTIONS,
    PROTECTIONS,
    QUESTION,
    by_setting,
)


def everything_shown(connection, model, reply="SELECT 1"):
    """All that reaches the model or the client, but for the words of the question itself."""
    model.reset()
    model.script(reply)
    shown = notices_of(connection)
    try:
        shown += map(str, connection.execute(f"EXPLAIN ASK '{QUESTION}'").fetchall())
    except psycopg.Error as error:
        shown.append(str(error))
    assert model.prompts
    return "\n".join(shown + model.prompts).replace(QUESTION, "")


@pytest.mark.parametrize("protection", PROTECTIONS)
@pytest.mark.parametrize(
    "reply", ["SELECT 1", "SELECT stag FROM deal", "SELECT secre_stage FROM deals"]
)
def test_protection_of_a_moment_ago_holds(proxy, postgres, database, model, protection, reply):
    postgres.run(database, CRM)
    with proxy.connect(database) as admin:
        assert "SECRET Merger" in everything_shown(admin, model)
        postgres.run(database, PROTECTIONS[protection])
        admin.execute("SET ROLE alice; SET app.tenant = 'a'")
        assert "secret" not in everything_shown(admin, model, reply).lower()


@pytest.mark.parametrize("protection", FACT_PROTECTIONS)
def test_each_fact_is_withheld_with_what_it_rests_on(proxy, postgres, database, model, protection):
    def shown(connection):
        model.reset()
        model.script(*LOOKS, "SELECT count(*) FROM cases WHERE id = 0")
        return str(connection.execute("EXPLAIN VERBOSE ASK 'cases'").fetchall() + model.prompts)

    sql, withheld = FACT_PROTECTIONS[protection]
    postgres.run(database, FACTS)
    with proxy.connect(database) as admin:
        before = shown(admin)
        assert [marker for marker in MARKED_FACTS if marker not in before] == []
        postgres.run(database, sql)
        admin.execute("SET ROLE alice")
        after = shown(admin)
    assert {marker for marker in MARKED_FACTS if marker not in after} == set(withheld)


@pytest.mark.parametrize("protection", OBSERVATION_PROTECTIONS)
def test_each_observation_is_withheld_with_what_it_names(
    proxy, postgres, database, model, nl2sql, tmp_path, protection
):
    def shown(connection):
        model.reset()
        model.script("SELECT count(*) FROM invoices")
        told = connection.execute("EXPLAIN VERBOSE ASK 'invoices, accounts and rates'").fetchall()
        text = "\n".join([*(value for _, value in told), *model.prompts])
        return {marker for marker in MARKED_OBSERVATIONS if marker in text}

    sql, withheld = OBSERVATION_PROTECTIONS[protection]
    postgres.run(database, f"{FIRM}; GRANT SELECT ON accounts, invoices, rates TO alice")
    (tmp_path / "reports.sql").write_text(script(REPORTS))
    nl2sql("learn", postgres.url(database), "reports.sql")
    with proxy.connect(database) as admin:
        assert shown(admin) == set(MARKED_OBSERVATIONS)
        postgres.run(database, sql)
        admin.execute("SET ROLE alice")
        assert shown(admin) == set(MARKED_OBSERVATIONS) - set(withheld)


@pytest.mark.parametrize("table", ["deals", "books"])
def test_a_flags_reason_stays_with_its_tenant(proxy, postgres, database, model, table):
    postgres.run(database, CRM + by_setting("current_setting('app.unlisted')"))
    model.script(f"SELECT count(*) FROM {table}")
    with proxy.connect(database, "alice") as one_tenant, proxy.connect(database, "alice") as other:
        one_tenant.execute("SET app.unlisted = 'b'; ASK 'count deals'")
        one_tenant.execute("SELECT nl2sql_flag('count deals', 'it misses the secret merger')")
        other.execute("SET app.unlisted = 'a'; ASK 'count deals'")
    assert "rejected" in model.prompts[-1] and "secret" not in model.prompts[-1].lower()


def test_it_holds_even_when_the_index_cannot_be_refreshed(start_proxy, postgres, database, model):
    postgres.run(database, CRM)
    with (
        start_proxy(url=postgres.url("postgres", "bob")) as proxy,
        proxy.connect(database, "alice") as alice,
    ):
        assert "SECRET Merger" in everything_shown(alice, model, "no SQL, so no pin")
        postgres.run(database, f"REVOKE CONNECT ON DATABASE {database} FROM PUBLIC; {BY_ROLE}")
        assert "secret" not in everything_shown(alice, model).lower()
        assert "keeping the last index" in proxy.log


def test_a_callers_own_functions_cannot_forge_access(proxy, postgres, database, model):
    postgres.run(
        database, CRM + "REVOKE ALL ON deals FROM alice; CREATE SCHEMA alice AUTHORIZATION alice"
    )
    with proxy.connect(database, "alice", options="-csearch_path=alice,pg_catalog,public") as alice:
        for name in ("has_any_column_privilege", "has_table_privilege"):
            alice.execute(
                f"CREATE FUNCTION {name}(oid, text) RETURNS bool LANGUAGE sql RETURN true"
            )
        assert "deals" not in everything_shown(alice, model)


def test_protected_values_are_looked_up_as_the_caller(proxy, postgres, database, model):
    postgres.run(database, CRM + BY_ROLE)
    with proxy.connect(database, "alice") as alice:
        assert "deals.stage = 'Open Lead'" in everything_shown(alice, model)


def test_the_index_holds_nothing_protected_or_personal(nl2sql, postgres, database):
    postgres.run(
        database,
        CRM
        + BY_ROLE
        + """CREATE VIEW v AS TABLE deals; CREATE MATERIALIZED VIEW m AS TABLE deals;
        CREATE TABLE heir () INHERITS (deals); INSERT INTO heir TABLE deals;
        CREATE TABLE people (last_name text, remark text, hobby text);
        INSERT INTO people VALUES ('Secret', 'mail secret@example.com', 'Chess'); ANALYZE""",
    )
    assert nl2sql("index", postgres.url(database), store_url=postgres.url(database)).returncode == 0
    stored = dict(postgres.run(database, "SELECT name, definition FROM nl2sql_index.tables"))
    assert "Chess" in str(stored)
    assert "secret" not in str(stored).lower()
    assert [stored[name].get("rows") for name in ("deals", "v", "m", "heir")] == [None] * 4


def test_a_setting_keeps_all_values_from_the_model(start_proxy, postgres, database, model):
    postgres.run(database, CRM)
    with start_proxy(index_values="off") as proxy, proxy.connect(database) as connection:
        shown = everything_shown(connection, model)
    assert "CREATE TABLE deals" in shown
    assert not any(value in shown for value in ("Open Lead", "Brazil", "paperback"))


def test_that_setting_also_covers_facts_and_looks(start_proxy, postgres, database, model):
    postgres.run(database, FACTS)
    model.script(*LOOKS, "SELECT 1")
    with start_proxy(index_values="off") as proxy, proxy.connect(database) as connection:
        connection.execute("ASK 'cases'")
    assert len(model.prompts) == 3
    assert [marker for marker in MARKED_FACTS if marker in model.prompts[-1]] == []


@pytest.mark.parametrize(
    ("setting", "expression", "model_calls"),
    [
        ("app.tenant", "current_setting('app.tenant')", 2),
        ("app.tenant", "own.listed()", 2),
        ("app.org", "current_setting('app.org')", 3),
        ("app.org", "current_setting('app.' || 'org')", 3),
        ("app.org", "public.org()", 3),
        ("app.org", "(SELECT org FROM own.here)", 3),
    ],
)
def test_one_login_serves_tenants_apart(
    proxy, postgres, database, model, setting, expression, model_calls
):
    helpers = """CREATE SCHEMA own; GRANT USAGE ON SCHEMA own TO alice;
    CREATE FUNCTION own.listed() RETURNS text LANGUAGE sql AS $$ SELECT current_setting('app.tenant') $$;
    CREATE FUNCTION own.org() RETURNS text LANGUAGE sql AS $$ SELECT current_setting('app.org') $$;
    CREATE FUNCTION org() RETURNS text LANGUAGE sql AS 'SELECT own.org()';
    CREATE VIEW own.here AS SELECT current_setting('app.org') AS org; GRANT SELECT ON own.here TO alice;
    """  # noqa: E501
    postgres.run(database, CRM + helpers + by_setting(expression))
    model.script(
        lambda sent: f"SELECT '{'SECRET' if 'SECRET' in str(sent['messages']) else 'none'}'"
    )
    with proxy.connect(database, "alice") as pooled, proxy.connect(database, "alice") as other:
        for connection, tenant, literal in [(pooled, "b", "SECRET")] * 2 + [
            (other, "b", "SECRET"),
            (pooled, "a", "none"),
        ]:
            connection.execute(f"SET {setting} = {tenant}")
            assert one(connection, QUESTION) == literal
    assert len(model.requests) == model_calls


def try_teaching(connection):
    """Returns the confirmation, or the refusal."""
    try:
        return one(connection, "SELECT nl2sql_teach('my books', 'SELECT title FROM books')")
    except psycopg.Error as error:
        return str(error)


@pytest.mark.parametrize(
    ("language", "body", "is_own"),
    [
        ("sql", "SELECT max(team) FROM teams WHERE login = current_user", True),
        ("plpgsql", "DECLARE t text; BEGIN t := inner_team(); RETURN t; END", True),
        ("plpgsql", "BEGIN RETURN current_setting('app.tenant', true); END", True),
        ("plpgsql", "BEGIN RETURN current_setting('app.unlisted', true); END", False),
        ("plpgsql", "DECLARE t text := current_setting('app.x', true); BEGIN RETURN t; END", False),
        ("plpgsql", "BEGIN RETURN (SELECT max(team) FROM by_setting); END", False),
        ("plpgsql", "DECLARE t text; BEGIN EXECUTE 'SELECT 1' INTO t; RETURN t; END", False),
        ("plpgsql", "BEGIN RETURN (SELECT max(team) FROM temporary_teams); END", False),
        ("plpgsql", "BEGIN RETURN (SELECT max(team) FROM pg_temp.teams); END", False),
        ("sql", "SELECT pg_backend_pid()::text", False),
        (
            "plpgsql",
            "DECLARE r record := ROW(current_setting('app.x', true)); BEGIN RETURN r; END",
            False,
        ),
        ("plpgsql", "BEGIN RETURN (SELECT max(team) FROM shadowed); END", False),
        ("sql", "SELECT max(t.by_field) FROM teams t", False),
        ("sql", "SELECT ('app.x'::text).current_setting", False),
        ("sql", "SELECT (1::by_setting).team", False),
        ("sql", "SELECT 1 + 'a'::text", False),
        ("sql", "SELECT max((t).team) FROM teams t", True),
        ("sql", "SELECT 'by_setting' -- It only mentions that view.", True),
    ],
)
def test_sql_can_be_taught_where_a_policys_function_goes_only_by_the_scope(
    proxy, postgres, database, language, body, is_own
):
    postgres.run(
        database,
        f"""CREATE TABLE teams (login name, team text);
        CREATE TABLE shadowed (team text);
        CREATE VIEW by_setting AS SELECT current_setting('app.x', true) AS team;
        CREATE FUNCTION by_field(teams) RETURNS text LANGUAGE sql AS 'TABLE by_setting';
        CREATE FUNCTION by_cast(int) RETURNS by_setting LANGUAGE sql AS 'TABLE by_setting';
        CREATE CAST (int AS by_setting) WITH FUNCTION by_cast;
        CREATE FUNCTION by_operator(int, text) RETURNS text LANGUAGE sql AS 'TABLE by_setting';
        CREATE OPERATOR + (LEFTARG = int, RIGHTARG = text, FUNCTION = by_operator);
        CREATE FUNCTION inner_team() RETURNS text LANGUAGE sql AS 'SELECT max(team) FROM teams';
        CREATE FUNCTION my_team() RETURNS text STABLE LANGUAGE {language} AS $${body}$$;
        GRANT SELECT ON teams, by_setting TO alice; ALTER TABLE books ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON books USING (title = my_team())""",
    )
    with proxy.connect(database, "alice") as alice:
        for table in re.findall(r"FROM (temporary_teams|pg_temp.teams|shadowed)", body):
            alice.execute(f"CREATE TEMPORARY TABLE {table} (team text)")
        alice.execute("SET app.x = 'a'")
        told = try_teaching(alice)
    assert ("taught: my books" if is_own else "may see other rows") in told


@pytest.mark.parametrize(
    ("context", "body", "is_own"),
    [
        ("AS IMPLICIT", "SELECT name_of(i)", False),
        ("", "SELECT (i::named_team).name", False),
        ("", "SELECT (ARRAY[i]::_team)[1].name", False),
        ("", "SELECT to_json(my_mood())::text", False),
        ("", "SELECT (my_mood()::int[])[1]::text", False),
        ("", "SELECT i::text", True),
    ],
)
def test_a_policys_function_may_apply_a_cast_that_it_does_not_name(
    proxy, postgres, database, context, body, is_own
):
    setting = "STABLE LANGUAGE sql AS $$SELECT current_setting('app.x', true)"
    postgres.run(
        database,
        f"""CREATE TYPE team AS (name text); CREATE DOMAIN named_team AS team;
        CREATE FUNCTION to_team(int) RETURNS team {setting}$$;
        CREATE CAST (int AS team) WITH FUNCTION to_team {context};
        CREATE FUNCTION name_of(t team) RETURNS text LANGUAGE sql AS 'SELECT t.name';
        CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE moods (m mood);
        GRANT SELECT ON moods TO alice;
        CREATE FUNCTION my_mood() RETURNS mood LANGUAGE sql AS 'SELECT m FROM moods';
        CREATE FUNCTION of_mood(mood) RETURNS json {setting}::json$$;
        CREATE CAST (mood AS json) WITH FUNCTION of_mood;
        CREATE FUNCTION levels(mood) RETURNS int[] {setting}::int || ARRAY[0]$$;
        CREATE CAST (mood AS int[]) WITH FUNCTION levels;
        CREATE FUNCTION my_team(i int) RETURNS text STABLE LANGUAGE sql AS $${body}$$;
        ALTER TABLE books ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON books USING (title = my_team(1))""",
    )
    with proxy.connect(database, "alice") as alice:
        alice.execute("SET app.x = '1'")
        told = try_teaching(alice)
    assert ("taught: my books" if is_own else "may see other rows") in told


def test_a_function_without_an_expression_may_cast_its_result(proxy, postgres, database):
    postgres.run(
        database,
        """CREATE TYPE team AS ENUM ('a', 'b');
        CREATE FUNCTION to_team(int) RETURNS team STABLE LANGUAGE sql
            AS $$SELECT current_setting('app.x')::team$$;
        CREATE CAST (int AS team) WITH FUNCTION to_team AS ASSIGNMENT;
        CREATE FUNCTION my_team(i int) RETURNS team LANGUAGE plpgsql AS 'BEGIN RETURN i; END';
        ALTER TABLE books ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON books USING (my_team(1) = 'a')""",
    )
    with proxy.connect(database, "alice") as alice:
        alice.execute("SET app.x = 'a'")
        with pytest.raises(psycopg.Error, match="may see other rows"):
            alice.execute("SELECT nl2sql_teach('my books', 'SELECT title FROM books')")
