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
