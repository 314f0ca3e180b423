"""Whom a policy applies to: behind a pooler that renames logins, and by membership of roles."""

import signal

import pytest

from tests.support.pgbouncer import run_pgbouncer
from tests.support.servers import PASSWORD, eventually
from tests.support.sites import ERRORS, MYSQL_MAKES, ask, rows
from tests.support.web import HTTP, Api, console_of, signed_in

MAKES = ["postgresql", *MYSQL_MAKES]
COUNT = "SELECT count(*) FROM books"
POLICIES = """
[[policy]]
roles = ["analysts"]
rows.books = "id = :book"
attributes.carol.book = 1

[[policy]]
roles = ["auditors"]
rows.books = "id < 3"
"""


def has_ended(connection):
    try:
        rows(connection, "SELECT 1")
    except ERRORS:
        return True
    return False


def test_a_pooler_that_renames_the_login_does_not_lift_its_policy(
    start_proxy, shared_proxy, postgres, database, model, nl2sql, tmp_path
):
    (file := tmp_path / "nl2sql.toml").write_text("")
    postgres.run(database, "GRANT SELECT ON books TO alice")
    with (
        run_pgbouncer(postgres, "transaction", role="alice") as pooler,
        start_proxy("--config", file, *HTTP, url=pooler.url(database)) as proxy,
    ):
        earlier = proxy.connect(database, "alice.project")
        file.write_text('[[policy]]\nusers = ["alice"]\nrows.books = "id = 1"')
        proxy.process.send_signal(signal.SIGHUP)
        eventually(lambda: has_ended(earlier))
        with proxy.connect(database, "alice.project") as connection:
            assert rows(connection, COUNT) == ask(connection, COUNT) == [(1,)]
        with signed_in(proxy, database, "alice.project") as api:
            assert api.ask(f"echo {COUNT}")["rows"] == [["1"]]
        asked = nl2sql(
            "ask", pooler.url(database, "alice.project"), f"echo {COUNT}", "--format=csv"
        )
        assert asked.stdout.split() == ["count", "1"]


def test_statements_that_others_left_on_a_poolers_session_do_no_harm(
    postgres, database, model, nl2sql
):
    with run_pgbouncer(postgres, "transaction", pool_size=1) as pooler:
        with pooler.connect(database) as other:
            names = (f"__asyncpg_stmt_{number:x}__" for number in range(1, 2000))
            other.execute(";".join(f"PREPARE {name} AS SELECT 1" for name in names))
        asked = nl2sql("ask", pooler.url(database), f"echo {COUNT}", "--format=csv")
    assert asked.stdout.split() == ["count", "3"], asked.stderr


def test_a_login_that_is_disabled_keeps_its_policy(start_proxy, postgres, database, tmp_path):
    """A pooler goes on letting it in, on a server connection that it has open."""
    (file := tmp_path / "own.toml").write_text(
        '[[policy]]\nroles = ["pooled"]\nrows.books = "id = 1"'
    )
    postgres.run(database, f"CREATE USER erin PASSWORD '{PASSWORD}'; CREATE ROLE pooled ROLE erin")
    postgres.run(database, "GRANT SELECT ON books TO erin")
    with (
        run_pgbouncer(postgres, "transaction", pool_size=1, role="erin") as pooler,
        start_proxy("--config", file, url=pooler.url(database)) as proxy,
    ):
        postgres.run(database, "ALTER ROLE erin NOLOGIN")
        with proxy.connect(database, "erin.project") as connection:
            assert rows(connection, COUNT) == [(1,)]


@pytest.fixture
def roles(site, library):
    login = (
        f"LOGIN PASSWORD '{PASSWORD}'"
        if site.make == "postgresql"
        else f"IDENTIFIED BY '{PASSWORD}'"
    )
    for user in ("carol", "dave"):
        library.run(f"CREATE USER {user} {login}; GRANT SELECT ON books TO {user}")
    library.run("CREATE ROLE analysts; CREATE ROLE auditors; CREATE ROLE team")
    library.run("GRANT analysts TO team; GRANT team TO carol")
    yield
    library.run("REVOKE SELECT ON books FROM carol, dave; DROP USER carol, dave")
    library.run("DROP ROLE IF EXISTS team, analysts, auditors")


def test_a_policy_follows_membership_and_fails_closed(site, library, roles, nl2sql, tmp_path):
    (file := tmp_path / "nl2sql.toml").write_text(POLICIES)
    with site.start_proxy("--config", file, *HTTP) as proxy:

        def count_of(user):
            with (
                library.connect(user, proxy) as connection,
                signed_in(proxy, library.name, user) as api,
            ):
                ((count,),) = rows(connection, COUNT)
                assert ask(connection, COUNT) == [(count,)]
                assert api.ask(f"echo {COUNT}")["rows"] == [[str(count)]]
                return count

        def is_refused(user, words):
            with pytest.raises(ERRORS, match=words):
                count_of(user)
            return not Api(console_of(proxy)).try_sign_in(library.name, user).is_success

        assert (count_of("carol"), count_of("dave")) == (1, 3)
        own_url = site.server.url(library.name, "carol")
        assert nl2sql("ask", own_url, f"echo {COUNT}", "--format=csv").stdout.split()[-1] == "1"

        library.grant("books")
        bystander, dave = library.connect("alice", proxy), library.connect("dave", proxy)
        library.run("GRANT auditors TO dave")
        assert count_of("dave") == 2
        eventually(lambda: has_ended(dave))

        library.run("GRANT analysts TO dave")
        assert is_refused("dave", "more than one")
        assert "more than one [[policy]] applies to dave" in nl2sql("doctor", library.url).stdout

        library.run("REVOKE auditors FROM dave")
        with pytest.raises(ERRORS, match="no attribute"):
            count_of("dave")

        carol = library.connect("carol", proxy)
        library.run("REVOKE team FROM carol")
        eventually(lambda: has_ended(carol))

        file.write_text(POLICIES.replace("auditors", "auditers"))
        proxy.process.send_signal(signal.SIGHUP)
        eventually(lambda: "keeping the old settings: [[policy]] roles names auditers" in proxy.log)
        assert "names auditers" in nl2sql("serve", library.url).stderr

        library.run("DROP ROLE auditors")
        assert is_refused("carol", "names auditors")
        assert not has_ended(bystander)
        bystander.close()
