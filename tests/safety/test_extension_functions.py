"""A function is trusted for the extension that owns it, never for its name."""

import pytest

from tests.support.asking import ask, fails_with

SPRING = "RETURNS real LANGUAGE sql IMMUTABLE RETURN 7"


@pytest.mark.parametrize(
    ("set_up", "call"),
    [
        (f"CREATE FUNCTION similarity(text, text) {SPRING}", "similarity('a', 'b')"),
        (f"CREATE FUNCTION st_area(int) {SPRING}", "st_area(1)"),
        (f"CREATE EXTENSION pg_trgm; CREATE FUNCTION similarity(int) {SPRING}", "similarity(1)"),
        (
            f"""CREATE EXTENSION pg_trgm; CREATE FUNCTION similarity(int) {SPRING};
            ALTER FUNCTION similarity(int) OWNER TO alice;
            ALTER EXTENSION pg_trgm ADD FUNCTION similarity(int)""",
            "similarity(1)",
        ),
        (
            """CREATE EXTENSION cube;
            CREATE FUNCTION cube_run(q text) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'DECLARE n int; BEGIN EXECUTE q INTO n; RETURN n; END';
            ALTER EXTENSION cube ADD FUNCTION cube_run(text)""",
            "cube_run('SELECT 1')",
        ),
        ("CREATE EXTENSION pg_trgm", "set_limit(0.1)"),
        ("CREATE EXTENSION hstore", "populate_record(NULL::books, 'id=>1')"),
        ("CREATE EXTENSION dblink", "dblink_get_connections()"),
    ],
)
def test_a_name_alone_admits_nothing(connection, set_up, call):
    connection.execute(set_up)
    with fails_with("42501"):
        ask(connection, f"SELECT {call}")


def test_a_pin_is_refused_once_its_function_has_a_rival(connection):
    connection.execute("CREATE SCHEMA tools; CREATE EXTENSION fuzzystrmatch SCHEMA tools")
    sql = "SELECT levenshtein('a'::varchar, 'b'::varchar)"
    assert ask(connection, sql) == ask(connection, sql) == [(1,)]
    connection.execute(f"CREATE FUNCTION tools.levenshtein(varchar, varchar) {SPRING}")
    with fails_with("42501"):
        ask(connection, sql)


def test_rows_of_an_allowed_function_are_never_cached(start_proxy, postgres, database):
    postgres.run(
        database,
        """CREATE FUNCTION calc_notes(books) RETURNS bigint LANGUAGE sql STABLE
        AS 'SELECT count(*) FROM notes'""",
    )
    settings = {"guard_allow_functions": "public.calc_*", "cache_results_ttl": 60}
    with start_proxy(**settings) as proxy, proxy.connect(database) as connection:
        sql = "SELECT max(b.calc_notes) FROM books b"
        ((before,),) = ask(connection, sql)
        postgres.run(database, "INSERT INTO notes VALUES (1)")
        assert ask(connection, sql) == [(before + 1,)]
