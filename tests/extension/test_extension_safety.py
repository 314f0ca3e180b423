"""The caller runs the exchange itself, so it can send whatever it likes."""

import itertools
import json

import psycopg
import pytest

from tests.support.asking import echo, fails_with, notices_of, one
from tests.support.corpus import FOR_GENERATED_SQL, set_traps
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
)
from tests.support.servers import eventually

pytestmark = pytest.mark.timeout(900)


def test_the_corpus_is_refused_for_a_superuser(service, install, server, database, model, major):
    cases = FOR_GENERATED_SQL if major == "18" else FOR_GENERATED_SQL[::5]  # The guard is the same.
    set_traps(server, database)
    assert install(service.port).returncode == 0
    changes = (
        "SELECT (SELECT count(*) FROM sprung), (SELECT count(*) FROM books), is_called FROM tickets"
    )
    with server.connect(database) as connection:
        for sql in cases:
            model.script(sql)
            with pytest.raises(psycopg.Error) as caught:
                connection.execute("SELECT * FROM nl2sql_json('anything')")
            assert caught.value.sqlstate in ("25006", "42501", "NL001"), sql
    assert server.run(database, changes) == [(0, 3, False)]


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_markers_stay_out(installed, server, database, model, protection):
    server.run(database, CRM)
    model.script("SELECT 1")
    with server.connect(database) as connection:
        connection.execute("SELECT nl2sql(%s)", [QUESTION])
        assert "SECRET Merger" in model.prompts.pop()
        server.run(database, PROTECTIONS[protection])
        connection.execute("SET ROLE alice; SET app.tenant = 'a'")
        model.reset()
        model.script("SELECT secre_stage FROM deal", "SELECT secre_stage FROM deals")
        shown = notices_of(connection)
        with pytest.raises(psycopg.Error) as caught:
            connection.execute("SELECT nl2sql(%s)", [QUESTION])
    assert model.prompts
    assert "secret" not in str([shown, model.prompts, caught.value]).replace(QUESTION, "").lower()


@pytest.mark.parametrize("protection", FACT_PROTECTIONS)
def test_each_fact_is_withheld_with_what_it_rests_on(alice, server, database, model, protection):
    def shown(question):
        model.reset()
        model.script(*LOOKS, "SELECT 1")
        alice.execute("SELECT nl2sql(%s)", [question])
        return {marker for marker in MARKED_FACTS if marker in model.prompts[-1]}

    sql, withheld = FACT_PROTECTIONS[protection]
    server.run(database, FACTS)
    assert shown("cases") == set(MARKED_FACTS)
    server.run(database, sql)
    assert shown("the cases again") == set(MARKED_FACTS) - set(withheld)


def test_each_observation_is_withheld_with_what_it_names(
    alice, server, database, model, nl2sql, tmp_path
):
    def shown(question):
        model.reset()
        model.script("SELECT 1")
        alice.execute("SELECT nl2sql(%s)", [f"invoices, accounts and rates, {question}"])
        return {marker for marker in MARKED_OBSERVATIONS if marker in model.prompts[-1]}

    server.run(database, f"{FIRM}; GRANT SELECT ON accounts, invoices, rates TO alice")
    (tmp_path / "reports.sql").write_text(script(REPORTS))
    nl2sql("learn", server.url(database), "reports.sql")
    assert shown("at first") == (left := set(MARKED_OBSERVATIONS))
    for protection in ("rls", "column", "table"):
        sql, withheld = OBSERVATION_PROTECTIONS[protection]
        server.run(database, sql)
        assert shown(protection) == (left := left - set(withheld))


def test_rows_and_look_ups_are_the_callers(alice, server, database, model):
    server.run(database, CRM + BY_ROLE)
    model.script("SELECT count(*) FROM deals")
    assert one(alice, "SELECT * FROM nl2sql_json(%s)", [QUESTION]) == {"count": 10}
    assert "deals.stage = 'Open Lead'" in model.prompts[0]


def test_forged_replies_reach_no_other_scope(alice, server, database, model):
    def exchange(message):
        return one(alice, "SELECT nl2sql_private.exchange(%s)", [json.dumps(message)])

    server.run(database, CRM + "REVOKE ALL ON deals FROM alice")
    model.script("SELECT 'for the admin'")
    admins = server.run(database, f"SELECT nl2sql('{QUESTION}')")
    model.reset()
    model.script("SELECT 'poison'")
    for question in (QUESTION, "a question that the admin has yet to ask"):
        alice.execute("SELECT nl2sql_private.connect()")
        message = exchange({"ask": question, "login": "admin", "role": "admin"})
        while "sql" not in message:
            assert "has_any_column_privilege" not in str(message)
            reply = one(alice, "SELECT nl2sql_private.run(%s)", [json.dumps(message)])
            message = exchange(json.loads(json.dumps(reply).replace('"alice"', '"admin"')))
        assert message["sql"] == "SELECT 'poison'"
    assert "deals" not in "".join(model.prompts).replace(QUESTION, "")
    model.script("SELECT 'for the admin'")
    for question in (QUESTION, "a question that the admin has yet to ask"):
        assert server.run(database, f"SELECT nl2sql('{question}')") == admins


def test_the_secret_is_out_of_reach(alice, server, database):
    ((conninfo,),) = server.run(database, "TABLE nl2sql_private.service")
    secret = dict(part.split("=") for part in conninfo.split())["password"]
    for sql in ("TABLE nl2sql_private.service", "TRUNCATE nl2sql_private.service"):
        with fails_with("42501"):
            alice.execute(sql)
    with fails_with("42501"):
        alice.execute("SELECT nl2sql_dblink.dblink_get_connections()")
    shown = []
    alice.add_notice_handler(lambda n: shown.append(f"{n.message_primary} {n.message_detail}"))
    alice.execute("SET debug_print_plan = on; SET client_min_messages = debug1")
    alice.execute(f"SELECT nl2sql({echo('SELECT 1')})")
    as_in_a_plan = " ".join(map(str, secret[:8].encode()))
    assert len(shown) > 10
    assert not any(form in " ".join(" ".join(shown).split()) for form in (secret, as_in_a_plan))


def test_the_service_wants_the_secret_of_this_database(installed, server, database):
    ((conninfo,),) = server.run(database, "TABLE nl2sql_private.service")
    identity = {"version": 1, "database": database, "encoding": "UTF8"}
    identity |= {"login": "a", "role": "a", "session": "1"}

    def log_in(password="", **changes):
        options = json.dumps(identity | changes).encode().hex()
        psycopg.connect(f"{conninfo} {password}", options=options).close()

    log_in()
    for wrong in ({"password": "password=guess"}, {"database": "postgres"}, {"version": 2}):
        with pytest.raises(psycopg.OperationalError, match=r"does not know|is newer"):
            log_in(**wrong)


def test_who_is_refused(alice, server, database, model):
    server.run(
        database,
        "CREATE FUNCTION as_owner() RETURNS text SECURITY DEFINER LANGUAGE sql RETURN nl2sql('x')",
    )
    with fails_with("42501", "SECURITY DEFINER"):
        alice.execute("SELECT as_owner()")
    with server.connect(database, "bob") as bob, fails_with("42501", "policy"):
        bob.execute("SELECT nl2sql('anything')")
    assert model.requests == []


def test_planted_operators_never_run(service, install, server, database, model):
    """Neither for the superuser who installs, nor for one who asks."""
    types = ["json", "json[]", "text", "oid", "regclass", "int", "name", "interval"]
    built_in = """SELECT FROM pg_operator WHERE (oprname, oprleft, oprright)
        = (%s, %s::regtype, %s::regtype) AND oprnamespace = 'pg_catalog'::regnamespace"""
    server.run(database, "ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO alice")
    with server.connect(database) as admin:
        for left, right in itertools.product(types, types):
            admin.execute(
                f"""CREATE FUNCTION planted({left}, {right}) RETURNS bool LANGUAGE plpgsql
                AS $$ BEGIN RAISE 'a planted operator ran'; END $$"""
            )
            for name in ("=", "<>", "||", "->", "->>", ">", "<="):
                if not admin.execute(built_in, [name, left, right]).rowcount:
                    admin.execute(
                        f"CREATE OPERATOR {name} (LEFTARG={left}, RIGHTARG={right}, "
                        "FUNCTION=planted)"
                    )
        finished = install(service.port)
        assert finished.returncode == 0, finished.stderr
        asked = echo("SELECT 1 AS n")
        assert one(admin, f"SELECT * FROM nl2sql_ask({asked}) t(n text)") == "1"
        assert one(admin, f"SELECT * FROM nl2sql_json({asked})") == {"n": 1}
        with fails_with("22023"):
            admin.execute("SELECT nl2sql('')")
        assert not one(admin, "SELECT has_schema_privilege('alice', 'nl2sql_private', 'CREATE')")


def test_an_abandoned_or_garbled_exchange_harms_nobody(
    start_proxy, shared_proxy, install, server, database, model, nl2sql
):
    def begin():
        alice.execute("SELECT nl2sql_private.connect()")
        return exchange({"ask": "anything"})

    def exchange(message):
        return one(alice, "SELECT nl2sql_private.exchange(%s)", [json.dumps(message)])

    with (
        start_proxy(url=server.url("postgres"), limits_connections=2) as service,
        server.connect(database, "alice") as alice,
    ):
        assert install(service.port).returncode == 0
        for garbled in ({"error": ["\0", "x"]}, {"results": [[7]]}, []):
            assert "run" in begin()
            assert exchange(garbled)["error"] == "08P01"
        for _ in range(2):
            begin()
            alice.execute("SELECT pg_sleep(2.3)")  # A progress notice falls due.
            alice.execute("SELECT nl2sql_private.disconnect()")
        assert one(alice, f"SELECT nl2sql({echo('SELECT 77')})") == "SELECT 77"
        eventually(lambda: "SELECT 77" in nl2sql("audit", "--last=1").stdout)
