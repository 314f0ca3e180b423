"""What HTTP does alike on every database, tested on PostgreSQL."""

import csv
import io
import json
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import httpx2
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from nl2sql_catalog.errors import Unanswerable
from nl2sql_engine.explain import summary
from tests.support.servers import PASSWORD, eventually, run_postgres
from tests.support.web import HTTP, Api, console_of, failure, ok, signed_in


@pytest.fixture(scope="module")
def store(postgres):
    postgres.create_database("web_store")
    return lambda sql: postgres.run("web_store", sql)


@pytest.fixture(scope="module")
def web(start_proxy, postgres, store):
    with start_proxy(
        *HTTP,
        store_url=postgres.url("web_store"),
        http_admins="admin",
        http_summaries=True,
        http_failed_sign_ins=3,
        audit_prompt_price=2,
        audit_reply_price=10,
        log_format="json",
    ) as proxy:
        yield proxy
    assert "failed with" not in proxy.log
    assert PASSWORD not in proxy.log


@pytest.fixture
def alice(web, database, model):
    with signed_in(web, database, "alice") as api:
        yield api


@pytest.fixture
def admin(web, database):
    with signed_in(web, database) as api:
        yield api


def metric(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.name.startswith("nl2sql_") for sample in samples)
    return sum(s.value for s in samples if s.name == name and s.labels == labels)


def test_a_sign_in_ends_with_time_sign_out_or_the_password(alice, postgres, database, store):
    token = alice.headers["authorization"].split()[1]
    kept = repr(store("SELECT * FROM nl2sql_live.sign_ins"))
    assert PASSWORD not in kept
    assert token not in kept
    assert store("SELECT max(expires_at) - now() > '7:59' FROM nl2sql_live.sign_ins") == [(True,)]
    store("UPDATE nl2sql_live.sign_ins SET expires_at = now()")
    assert failure(alice.get("/v1/session")) == (401, "28000")
    alice.sign_in(database, "alice")
    ok(alice.delete("/v1/session"))
    assert failure(alice.get("/v1/session")) == (401, "28000")
    postgres.run(database, "CREATE ROLE leaver LOGIN PASSWORD 'öld'")
    alice.sign_in(database, "leaver", "öld")
    postgres.run(database, "ALTER ROLE leaver PASSWORD 'new'")
    assert failure(alice.get("/v1/schema")) == (401, "28P01")


def test_guesses_are_limited_even_in_parallel(alice, database, store):
    with ThreadPoolExecutor(8) as pool:
        guesses = pool.map(lambda n: alice.try_sign_in(database, "bob", str(n)), range(8))
        assert sorted(guess.status_code for guess in guesses) == [401] * 3 + [429] * 5
    assert 0 < int(alice.try_sign_in(database, "bob").headers["retry-after"]) <= 300
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: alice.try_sign_in(database, "alice"), range(8)))
    alice.sign_in(database, "alice")
    store("UPDATE nl2sql_live.failed_sign_ins SET since = since - interval '5 minutes'")
    alice.sign_in(database, "bob")


def test_a_name_that_the_server_would_cut_is_refused(alice, postgres, database):
    postgres.run(database, f"CREATE ROLE {'n' * 63} LOGIN PASSWORD '{PASSWORD}'")
    assert failure(alice.try_sign_in(database, "n" * 64)) == (401, "28P01")
    assert failure(alice.try_sign_in(database, "alice\0options\0-c role=bob")) == (400, "22023")


def test_another_site_can_send_nothing_that_counts(alice, database):
    login = json.dumps({"user": "alice", "password": PASSWORD})
    for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data", ""):
        forged = alice.post("/v1/session", content=login, headers={"content-type": kind})
        assert forged.status_code == 415
    assert "set-cookie" not in alice.try_sign_in(database, "alice").headers
    consent = alice.options("/v1/teach", headers={"origin": "https://other.example"})
    assert "access-control-allow-origin" not in consent.headers
    assert "frame-ancestors 'none'" in alice.get("/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"question": "x", "folows": "y"}', 400, "folows"),
        ('{"question": "x", "max_rows": 0}', 400, "max_rows"),
        ('{"question": ', 400, "JSON"),
        ('{"question": "a\\u0000b"}', 400, "valid text"),
        ('{"question": "a\\ud800b"}', 400, "valid"),
        (json.dumps({"question": "long " * 500}), 422, "question_characters"),
        (json.dumps({"question": "x" * 2**20}), 413, "statement_bytes"),
    ],
    ids=range(7),
)
def test_bad_requests_are_named(alice, body, status, words):
    refused = alice.post("/v1/ask", content=body, headers={"content-type": "application/json"})
    assert (refused.status_code, words in refused.text) == (status, True)


def test_progress_streams_and_leaving_stops_the_model(alice, model):
    held = model.hold()
    with alice.stream("POST", "/v1/ask/stream", json={"question": "slow"}) as response:
        lines = map(json.loads, response.iter_lines())
        assert {"progress": "waiting for the model"} in lines
        assert held.arrived.wait(10)
    assert held.hung_up.wait(10)
    held = model.hold()
    with pytest.raises(httpx2.ReadTimeout):
        alice.post("/v1/ask", json={"question": "slow"}, timeout=2)
    assert held.hung_up.wait(10)


def test_no_digit_is_lost_and_a_spreadsheet_keeps_text(alice):
    texts = ["=1+1", " @x", "+4912", "007", "1e5", "3/4", "1997", "é 1"]
    cells = [*(f"'{text}'::text" for text in texts), "-1.50", "12345678901234567890", "NULL"]
    ok(alice.call("teach", question="odd", sql=f'SELECT {", ".join(cells)} AS "=x"'))
    assert alice.ask("odd")["rows"] == [[*texts, "-1.50", "12345678901234567890", None]]
    head, row = csv.reader(io.StringIO(alice.call("ask/csv", question="odd").text))
    assert head[-1] == "'=x"
    assert row[:9] == [*(f"'{text}" for text in texts[:6]), "1997", "é 1", "-1.50"]


def test_a_late_error_gives_no_file(alice, model):
    late = "SELECT 1 / (5000 - n) FROM generate_series(1, 9000) n"
    assert failure(alice.call("teach", question="late", sql=late)) == (422, "22012")
    model.script(late)
    assert failure(alice.call("ask/csv", question="late")) == (422, "22012")


def test_a_summary_holds_only_the_results_numbers(alice, model):
    model.script("SELECT sum(price) AS total FROM books", "They cost 29.8 in all.", "About 35.")
    assert alice.ask("total price", summary=True)["summary"] == "They cost 29.8 in all."
    assert "29.75" in model.prompts[1]
    withheld = alice.ask("total price", summary=True)
    assert (withheld["summary"], withheld["rows"]) == (None, [["29.75"]])
    assert "not in the result" in withheld["remarks"][-1]
    model.script("SELECT title FROM books")
    assert "whole result" in alice.ask("titles", summary=True, max_rows=1)["remarks"][-1]


@pytest.mark.parametrize(
    ("cell", "words", "is_shown"),
    [
        ("-500", "It was -500.", True),
        ("-500", "It was 500.", False),
        ("1234.56", "About 1,235 in 2030-2031.", True),
        ("1.7", "It was 2 billion.", False),
        ("7", "It was 7, up 1%.", False),
    ],
)
def test_a_summary_keeps_signs_and_scales(cell, words, is_shown):
    with nullcontext() if is_shown else pytest.raises(Unanswerable):
        assert summary.checked(words, "profit of 2030 and 2031", [["profit"], [cell]]) == words


def test_only_admins_see_history_cost_and_reviews(alice, admin, web, database, store):
    paths = ok(alice.get("/openapi.json"))["paths"]
    for path in (path for path in paths if path.startswith("/v1/admin")):
        for method in paths[path]:
            assert failure(alice.request(method, path.format(id=1))) == (403, "42501")
    # Records are written in order, so none of an earlier test is still on its way after this one.
    last = alice.ask("echo SELECT 40 + 1")["audit_id"]
    eventually(lambda: store(f"SELECT 1 FROM nl2sql.audit WHERE id = '{last}' AND outcome = 'ran'"))
    store("TRUNCATE nl2sql.audit, nl2sql.pins CASCADE")
    answer = alice.ask("echo SELECT 41 + 1")
    alice.call("ask", question="delete all books")
    (record,) = eventually(lambda: admin.read("admin/history", failed=True))
    assert (record["login"], record["category"]) == ("alice", "not_read_only")
    eventually(lambda: admin.read("admin/history", match=answer["audit_id"])[0]["outcome"] == "ran")
    usage = admin.read("admin/usage")
    assert usage["failures"] == {"not_read_only": 1}
    assert usage["logins"][0]["cost"] == pytest.approx((11 * 2 + 7 * 10) / 1e6)

    for question in ("kept", "shared"):
        ok(alice.call("teach", question=question, sql="SELECT 7"))
    shared, kept = admin.read("admin/pins", show="unreviewed")
    ok(admin.call(f"admin/pins/{kept['id']}/approve"))
    ok(admin.call(f"admin/pins/{shared['id']}/publish", role="bob"))
    assert admin.read("admin/pins", show="unreviewed") == []
    with signed_in(web, database, "bob") as bob:
        assert bob.ask("shared")["rows"] == [["7"]]
    store("""UPDATE nl2sql.pins SET scope = scope || '{"source": "another"}'""")
    assert admin.read("admin/pins", show="all") == []
    assert failure(admin.call(f"admin/pins/{kept['id']}/forget")) == (404, "02000")


def test_metrics_and_logs_count_questions_but_quote_none(alice, web, database):
    before = metric(alice, "nl2sql_questions_total", outcome="ok")
    with web.connect(database) as connection:
        connection.execute("ASK echo SELECT 'confidential'")
        eventually(lambda: metric(alice, "nl2sql_connections") == 1)
        eventually(lambda: '"run"' in web.log.splitlines()[-1])
    assert metric(alice, "nl2sql_questions_total", outcome="ok") == before + 1
    assert ok(alice.get("/readyz")) == {"database": True, "store": True}
    asked, ran = map(json.loads, web.log.splitlines()[-2:])
    assert (asked["message"], asked["login"]) == ("question", "admin")
    assert (ran["id"], ran["outcome"]) == (asked["id"], "ran")
    assert alice.head("/healthz").status_code == 200
    assert "confidential" not in web.log + alice.get("/metrics").text


def test_requests_outlast_a_reload_a_dead_engine_and_a_drain(start_proxy, database, model, keys):
    tls = {"tls_certificate": keys / "proxy.crt", "tls_key": keys / "proxy.key"}
    trust = ssl.create_default_context(cafile=keys / "proxy.crt")
    with (
        start_proxy(*HTTP, **tls) as proxy,
        Api(console_of(proxy), verify=trust, headers={"connection": "close"}) as api,
        ThreadPoolExecutor() as pool,
    ):
        assert api.base_url.scheme == "https"
        api.sign_in(database)
        assert failure(api.call("ask", question="x", summary=True)) == (403, "42501")
        proxy.child("worker.main").kill()
        assert api.ask("echo SELECT 1")["rows"] == [["1"]]
        for number, news in {signal.SIGHUP: "reloaded", signal.SIGTERM: "draining"}.items():
            held = model.hold("SELECT 2")
            answer = pool.submit(api.ask, f"held until {news}")
            assert held.arrived.wait(60)
            proxy.process.send_signal(number)
            eventually(lambda news=news: news in proxy.log)
            assert not held.hung_up.wait(1.5)
            held.release.set()
            assert answer.result()["rows"] == [["2"]]
        assert proxy.process.wait(30) == 0


def test_the_servers_trust_in_the_proxy_lets_nobody_in(start_proxy, tmp_path):
    with run_postgres(tmp_path / "trusting") as server:
        rules = server.server.folder / "data/pg_hba.conf"
        rules.write_text("local all all trust\nhost all all 127.0.0.1/32 trust\n")
        server.run("postgres", "SELECT pg_reload_conf()")
        with start_proxy(*HTTP, url=server.url("postgres")) as proxy, Api(console_of(proxy)) as api:
            psycopg.connect(server.url("postgres", password="guess")).close()
            assert "allow_passwordless" in api.try_sign_in("postgres", "admin", "guess").text
            server.server.leave()
            eventually(lambda: api.get("/readyz").status_code == 503)
            assert api.get("/healthz").status_code == 200
            assert failure(api.try_sign_in("postgres")) == (503, "08001")


def test_a_file_without_users_is_served_only_to_this_machine(site_of, start_proxy):
    settings = {"url": site_of("sqlite").url(), "limits_login_timeout": 2}
    with start_proxy(*HTTP, **settings) as proxy, Api(console_of(proxy)) as api:
        with socket.create_connection(("127.0.0.1", api.base_url.port), 30) as silent:
            silent.sendall(b"GET / HT")
            assert silent.recv(1) == b""
        for headers in ({"host": "rebound.example"}, {"x-forwarded-for": "203.0.113.9"}):
            assert failure(api.try_sign_in("", "me", "", headers=headers)) == (401, "28000")
        api.sign_in("", "me", "")
        assert api.read("session")["database"] == "library"
