"""What only computes, or describes what the caller may see, is admitted."""

import pytest

from tests.support.sites import ALL_MAKES, ERRORS, ask, fails_with, rows

MAKES = ALL_MAKES
pytestmark = pytest.mark.usefixtures("empty_store")
POLICY = """[[policy]]
users = ["alice"]
hide = ["authors.email"]
rows = { authors = "country = 'Japan'" }
[[policy]]
users = ["bob"]
tables = ["books"]
"""
JSON_TABLE = """SELECT j.n, j.x, j.has FROM books, JSON_TABLE('[{"x": 7}, {}]', '$[*]'
    COLUMNS (n FOR ORDINALITY, x int PATH '$.x' DEFAULT '0' ON EMPTY,
        has int EXISTS PATH '$.x')) AS j WHERE id = 1"""
ON_BOTH = [
    ("""SELECT JSON_VALUE('{"a": "b"}', '$.a')""", [("b",)]),
    (JSON_TABLE, [(1, 7, 1), (2, 0, 0)]),
    ("SELECT round(ST_Distance_Sphere(POINT(0, 0), POINT(0, 1)) / 1000)", [(111,)]),
    ("SELECT ST_Area(ST_GeomFromText('POLYGON((0 0, 2 0, 2 2, 0 2, 0 0))'))", [(4,)]),
    ("SELECT JSON_LENGTH(JSON_SET('{}', '$.a', 1))", [(1,)]),
]
COMPUTING = {
    "mysql": [*ON_BOTH, ("SELECT 1 MEMBER OF ('[1]')", [(1,)])],
    "mariadb": [
        *ON_BOTH,
        (
            "SELECT DISTINCT PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY id) OVER () FROM books",
            [(2,)],
        ),
        ("SELECT GROUP_CONCAT(id ORDER BY id LIMIT 2) FROM books", [("1,2",)]),
    ],
    "sqlite": [("SELECT json_set('{}', '$.a', 1) ->> '$.a'", [(1,)])],
    "postgresql": [
        (
            "SELECT title FROM books ORDER BY similarity(title, 'Kokorro') DESC LIMIT 1",
            [("Kokoro",)],
        ),
        ("SELECT title FROM books WHERE 'casmuro' <% title", [("Dom Casmurro",)]),
        ("SELECT unaccent(title) FROM books WHERE id = 2", [("Agua Viva",)]),
        ("SELECT levenshtein('abc', 'abd'), nlevel('a.b'::ltree)", [(1, 2)]),
        ("SELECT round(earth_distance(ll_to_earth(0, 0), ll_to_earth(1, 0)) / 1000)", [(111,)]),
        ("SELECT key FROM each('a=>1'::hstore)", [("a",)]),
        ("SELECT l2_distance('[0,3]'::vector, '[4,0]'), '[1]'::vector <+> '[3]'", [(5, 2)]),
    ],
}
EXTENSIONS = "pg_trgm unaccent fuzzystrmatch earthdistance hstore ltree vector".split()  # noqa: SIM905


def schema_queries(make):
    if make == "sqlite":
        tables = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        return tables, "SELECT name FROM pragma_table_info('authors')"
    here = f"table_schema = {'current_schema()' if make == 'postgresql' else 'database()'}"
    return (
        f"SELECT table_name FROM information_schema.tables WHERE {here}",
        f"SELECT column_name FROM information_schema.columns WHERE {here} AND table_name = "
        "'authors'",
    )


def names(connection, sql):
    return {name for (name,) in ask(connection, sql)}


def test_functions_that_only_compute(site, library, model):
    if site.make == "postgresql":
        library.run(";".join(f"CREATE EXTENSION {name} CASCADE" for name in EXTENSIONS))
    with library.connect() as connection:
        for sql, wanted in COMPUTING[site.make]:
            assert ask(connection, sql) == wanted
    assert ("hstore, ltree, pg_trgm" in model.prompts[0]) == (site.make == "postgresql")


def test_questions_about_the_schema_show_what_the_caller_may_see(site, library, tmp_path):
    tables, columns = schema_queries(site.make)
    library.run("CREATE VIEW mail AS SELECT email FROM authors")
    library.grant("mail")
    (tmp_path / "policy.toml").write_text(POLICY)
    ungranted = {"notes"} if site.make == "sqlite" else set()
    with site.start_proxy("--config", tmp_path / "policy.toml") as proxy:
        with library.connect(proxy=proxy) as admin:
            assert names(admin, tables) >= {"authors", "books", "mail", "notes"}
            assert names(admin, columns) == {"id", "pen_name", "country", "email"}
        with library.connect("alice", proxy) as alice:
            assert names(alice, tables) == {"authors", "books"} | ungranted
            assert names(alice, columns) == {"id", "pen_name", "country"}
            if site.make == "sqlite":
                for sql in (
                    "SELECT sql FROM sqlite_master",
                    "SELECT p.name FROM sqlite_master m, pragma_table_info(m.name) p",
                    "SELECT name FROM pragma_table_info('mail')",
                    "SELECT rowid FROM authors",
                    "SELECT a._ROWID_ FROM authors a",
                    "SELECT a.rowid FROM books b, authors a",
                    "SELECT a.rowid FROM (authors) a WHERE EXISTS (SELECT 1 FROM books a)",
                    "WITH books AS (SELECT 1) SELECT (SELECT rowid FROM books) FROM authors",
                ):
                    with fails_with("42501"):
                        rows(alice, sql)
                assert rows(alice, "SELECT max(rowid) FROM books") == [(3,)]
                assert rows(alice, "SELECT max(b.rowid) FROM books b, authors a") == [(3,)]
        with library.connect("bob", proxy) as bob:
            assert names(bob, tables) == {"books"}


def test_a_question_about_the_schema_may_repeat_a_column(site, library):
    tables, _ = schema_queries(site.make)
    twice = tables.replace("SELECT ", "SELECT 1 AS n, 2 AS n, ", 1)
    with library.connect() as connection:
        assert (1, 2, "books") in ask(connection, twice)


def test_a_table_in_single_quotes(site, library):
    table = "books" if site.make == "postgresql" else "'books'"
    with library.connect() as connection:
        assert ask(connection, f"SELECT count(*) FROM {table}") == [(3,)]


def test_a_pattern_admits_stored_functions_but_no_built_in(site, library):
    if site.make == "sqlite":  # It has no stored functions.
        with library.connect() as connection, fails_with("42501"):
            ask(connection, "SELECT calc_double(2)")
        return
    schema = "public" if site.make == "postgresql" else library.name
    body = "LANGUAGE sql" if site.make == "postgresql" else "DETERMINISTIC"
    for name in ("calc_double", "other"):
        library.run(f"CREATE FUNCTION {name}(n int) RETURNS int {body} RETURN 2 * n")
    patterns = f"{schema}.calc_*,{schema}.*sleep"
    with (
        site.start_proxy(guard_allow_functions=patterns) as proxy,
        library.connect(proxy=proxy) as own,
    ):
        assert ask(own, "SELECT calc_double(2)") == [(4,)]
        for call in ("other(2)", "sleep(0)", "pg_sleep(0)"):
            with pytest.raises(ERRORS):
                ask(own, f"SELECT {call}")
