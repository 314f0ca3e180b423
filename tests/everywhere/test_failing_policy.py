"""A filter or mask that fails on a withheld value does not show it, on any way in."""

import asyncio

import asyncpg
import pymysql
import pytest

from nl2sql_engine.databases.policy_errors import may_quote_values
from nl2sql_engine.options import PolicyOptions
from tests.support.sites import ALL_MAKES, ERRORS, ask, quoted, rows
from tests.support.web import HTTP, signed_in

MAKES = ALL_MAKES
pytestmark = pytest.mark.usefixtures("empty_store")
FAILS_ON_TEXT = {
    "postgresql": "note::int",
    "mariadb": "home.as_number(note)",
    "mysql": "length(uuid_to_bin(note))",
    "sqlite": "json_extract('1', note)",
}
AS_NUMBER = """CREATE OR REPLACE FUNCTION as_number(t text) RETURNS int DETERMINISTIC RETURN t;
GRANT EXECUTE ON FUNCTION as_number TO alice, bob"""
POLICY = """
[[policy]]
users = ["alice"]
rows.filtered = "id = 1 AND {failing} = 4"
mask.masked.note = "{failing}"

[[policy]]
users = ["bob"]
rows.filtered = "replace(note, 'S', 's') IN ('secret')"
"""
WITHHELD = "your policy may withhold it"


@pytest.fixture(scope="module")
def guarded(site, tmp_path_factory):
    if site.make == "mariadb":
        site.run("home", AS_NUMBER)
    file = tmp_path_factory.mktemp("failing") / "nl2sql.toml"
    file.write_text(POLICY.format(failing=FAILS_ON_TEXT[site.make]))
    with site.start_proxy("--config", file, *HTTP, guard_allow_functions="home.as_number") as proxy:
        yield proxy
    assert "Secret" not in proxy.log


@pytest.fixture
def alice(library, guarded):
    for table in ("filtered", "masked"):
        library.run(
            f"""CREATE TABLE {table} (id int PRIMARY KEY, note text);
            INSERT INTO {table} VALUES (1, 'Secret')"""
        )
        library.grant(table)
    with library.connect("alice", guarded) as session:
        yield session


def failure_of(run, *arguments):
    with pytest.raises((*ERRORS, asyncpg.PostgresError)) as caught:
        run(*arguments)
    assert "Secret" not in str(caught.value)
    return caught.value


def test_its_error_is_withheld(site, library, guarded, alice):
    async def described_first(sql):
        connection = await asyncpg.connect(guarded.url(library.name, "alice"))
        try:
            await connection.fetch(sql)
        finally:
            await connection.close()

    with signed_in(guarded, library.name, "alice") as api:
        # MySQL reads a row that its key singles out while it plans.
        for sql in ("SELECT note FROM filtered", "SELECT id FROM masked WHERE id = 1 AND note = 3"):
            for _ in range(2):  # A repeat may take a shorter way.
                assert WITHHELD in str(failure_of(rows, alice, sql))
            failure_of(ask, alice, sql)
            failure_of(rows, alice, f"SELECT nl2sql_teach('the notes', {quoted(sql)})")
            reply = api.call("ask", question=f"echo {sql}")
            assert reply.is_error
            assert "Secret" not in reply.text
            if site.make in ("postgresql", "sqlite"):
                assert WITHHELD in str(failure_of(asyncio.run, described_first(sql)))


def test_the_servers_code_stays(site, alice):
    error = failure_of(rows, alice, "SELECT note FROM filtered")
    code = error.args[0] if isinstance(error, pymysql.Error) else error.sqlstate
    expected = {"postgresql": "22P02", "mariadb": 1366, "mysql": 1411, "sqlite": "22000"}
    assert code == expected[site.make]


def test_other_errors_keep_their_text(site, library, guarded, alice):
    for mistake in (
        "SELECT nope FROM filtered",
        "SELECT id FROM books, authors",
        "SELECT id FROM books UNION SELECT 1, 2",
        "SELECT id FROM books WHERE count(*) > 1",
        "SELECT id FROM books ORDER BY 9",
        "SELECT b.id FROM books b, authors b",
        "SELECT 1 FROM books JOIN authors USING (nope)",
    ):
        assert WITHHELD not in str(failure_of(rows, alice, mistake))
    # His filter cannot fail, so the value is one that he may see.
    with library.connect("bob", guarded) as bob, pytest.raises(ERRORS, match="Secret"):
        rows(bob, f"SELECT {FAILS_ON_TEXT[site.make]} FROM filtered")


@pytest.mark.makes("postgresql")
def test_a_functions_own_error_is_withheld_whatever_its_code(library, site, tmp_path):
    library.run(
        """CREATE FUNCTION may_see(title text) RETURNS bool STABLE LANGUAGE plpgsql AS $$
        BEGIN RAISE insufficient_privilege USING MESSAGE = 'Secret ' || title; END $$"""
    )
    file = tmp_path / "nl2sql.toml"
    file.write_text('[[policy]]\nusers = ["alice"]\nrows.books = "public.may_see(title)"')
    with (
        site.start_proxy("--config", file, guard_allow_functions="public.may_see") as proxy,
        library.connect("alice", proxy) as alice,
    ):
        error = failure_of(rows, alice, "SELECT id FROM books")
    assert (error.sqlstate, WITHHELD in str(error)) == ("42501", True)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("owner = :user OR id IN (SELECT id FROM shares JOIN teams USING (k) WHERE a = :b)", False),
        ("region IN (:regions) AND expires > now() - INTERVAL '1 day'", False),
        ("'(###) --' || RIGHT(substr(phone, 2), 4)", False),
        ("NULL::text", False),
        ("`owner` IN (SELECT DISTINCT who AS k FROM shares UNION SELECT :user)", False),
        ("replace(email, '@', '*')", False),
        ("replace(email, '@', bytes)", True),
        ("note::int = 4", True),
        ("id IN (SELECT cast(note AS int) FROM shares)", True),
        ("attrs->>'tenant' = :tenant", True),
        ("now() AT TIME ZONE note > due", True),
        ("own.lower(note) = 'a'", True),
        ("parse /* lower */ (note)", True),
        ("`parse`(note)", True),
    ],
)
def test_which_expressions_may_quote_a_value(expression, expected):
    assert may_quote_values(PolicyOptions(rows={"orders": expression})) is expected
    assert may_quote_values(PolicyOptions(mask={"orders.note": expression})) is expected
