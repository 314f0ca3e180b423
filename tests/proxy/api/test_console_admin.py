"""The admin's pages, in a real browser."""

import json
import re
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from nl2sql_lab.sqlas.quality import JUDGED
from tests.support.asking import fails_with, one
from tests.support.browser import ask, assert_accessible, go, press, tab, visits
from tests.support.firm import FIRM, REPORTS, script
from tests.support.scripted_model import Http, ScriptedModel
from tests.support.servers import eventually
from tests.support.web import HTTP, console_of, signed_in

pytestmark = pytest.mark.timeout(600)

SOURCE = "console"
SETTINGS = {
    "source_name": SOURCE,
    "limits_tokens_per_day": 10**6,
    "limits_tokens_per_login_per_day": 10**5,
}
TEACH = "SELECT nl2sql_teach(%s, %s)"


@pytest.fixture
def no_pins(console, store_rows):
    store_rows(f"DELETE FROM nl2sql.pins WHERE scope ->> 'source' = '{SOURCE}'")


@pytest.fixture
def alice(console, database, no_pins):
    with console.connect(database, "alice") as connection:
        yield connection


def test_one_queue_with_decisions_that_can_be_undone(
    alice, visit, console, postgres, database, store_rows
):
    alice.execute(TEACH, ["taught one", "SELECT 1"])
    alice.execute(TEACH, ["taught two", "SELECT 2"])
    alice.execute(TEACH, ["countries", "SELECT max(country) FROM authors"])
    for _ in range(5):
        alice.execute("ASK 'echo SELECT 3'")
    alice.execute("ASK 'echo SELECT 4'; SELECT nl2sql_flag('echo SELECT 4', 'it should be 40')")
    store_rows(
        f"INSERT INTO nl2sql_live.incidents (source, baseline, recent) VALUES ('{SOURCE}', 1, 0)"
    )
    postgres.run(database, "ALTER TABLE authors RENAME country TO land")
    alice.execute("ASK 'echo SELECT 5'")
    store_rows(f"UPDATE nl2sql_live.incidents SET closed_at = now() WHERE source = '{SOURCE}'")
    alice.execute("ASK 'echo SELECT 6'")

    main = go(page := visit("admin"), "Review")
    reasons = [
        "Flagged",
        "Broken by a schema",
        "taught two",
        "taught one",
        "drift incident",
        "asked 5 times",
    ]
    expect(main.locator("article")).to_contain_text(reasons)
    assert_accessible(page)
    flagged, broken, taught, untouched, drifted, often = main.locator("article").all()

    taught.get_by_role("button", name="Reject").dblclick()
    expect(taught).to_contain_text("Rejected.")
    expect(untouched.get_by_role("button", name="Reject")).to_be_visible()
    assert not alice.execute("SELECT * FROM nl2sql_examples('two')").fetchall()
    press(taught, "Undo")
    expect(taught).not_to_contain_text("Rejected.")
    assert one(alice, "ASK 'taught two'") == 2

    press(flagged, "Preview")
    expect(flagged.locator("td")).to_have_text("4")
    press(flagged, "Edit")
    flagged.get_by_role("textbox", name="The right SQL").fill("SELECT 40")
    press(flagged, "Approve")
    expect(flagged).to_contain_text("Corrected and approved.")
    expect(flagged.locator("pre:visible")).to_have_text("SELECT 40")
    assert one(alice, "ASK 'echo SELECT 4'") == 40

    press(broken, "Approve")
    expect(broken.get_by_role("alert")).to_contain_text("country")
    press(drifted, "Approve")
    expect(drifted).to_contain_text("Approved.")

    press(often, "Publish")
    often.get_by_label("Publish to").fill("bob")
    press(often, "Whom would it reach?")
    expect(often).to_contain_text("1 login: bob")
    press(often, "Publish it")
    expect(often).to_contain_text("Published to bob.")
    with console.connect(database, "bob") as bob:
        assert bob.execute("SELECT * FROM nl2sql_examples()").fetchall()
        press(often, "Undo")
        expect(often).not_to_contain_text("Published to bob.")
        assert not bob.execute("SELECT * FROM nl2sql_examples()").fetchall()

    alice.execute(TEACH, ["echo SELECT 5", "SELECT 50"])
    press(drifted, "Undo")
    expect(drifted.get_by_role("alert")).to_contain_text("changed since")
    page.get_by_label("Show").select_option("Broken by a schema change")
    page.reload()
    expect(main.locator("article h2")).to_contain_text(["countries"])


def test_history_and_pins(alice, visit, console, database, model, store_rows):
    before, day, after = (date.today() - timedelta(days) for days in (11, 10, 9))
    store_rows(
        f"""INSERT INTO nl2sql.audit (id, asked_at, source, database, login, question, outcome,
            prompt_tokens, reply_tokens)
        SELECT 'old' || n, '{day}'::timestamptz + n * interval '1 min', '{SOURCE}', 'archive',
            'carol', 'old question ' || n, 'ran', 0, 0 FROM generate_series(1, 120) n"""
    )
    model.script("SELECT 6 / (id - 1) FROM books", "SELECT 6 / (id - 1) FROM books")
    with fails_with("22012"):
        alice.execute("ASK 'shares'")
    main = go(page := visit("admin"), "History")
    rows = main.locator("summary")
    page.get_by_label("Database").fill(database)
    with page.expect_response(lambda response: "failed=true" in response.url):
        page.get_by_label("Outcome").select_option("Any failure")
    expect(rows).to_have_text([re.compile("Division by zero")])
    rows.click()
    press(main, "Correct it")
    main.get_by_role("textbox", name="The right SQL").fill("SELECT 6")
    assert_accessible(page)
    press(main, "Publish it")
    expect(main).to_contain_text("Corrected for alice.")
    assert one(alice, "ASK 'shares'") == 6

    page.goto(page.url.partition("#")[0] + f"#history?login=carol&from={before}&to={after}")
    for last in ("old question 71", "old question 21"):
        expect(rows.last).to_contain_text(last)
        page.get_by_role("link", name="Next page").click()
    expect(rows).to_have_count(20)
    page.get_by_label("To", exact=True).fill(str(before - timedelta(1)))
    expect(main).to_contain_text("No such questions")

    model.reset()
    pin = dict(alice.execute("EXPLAIN ASK 'echo SELECT 7'").fetchall())["pin"]
    with signed_in(console, database) as api:
        correction = {"question": "echo SELECT 7", "database": database, "sql": "SELECT 70"}
        assert api.call("console/admin/decisions", action="publish", **correction).is_success
    go(page, "Pins").get_by_label("Words, or").fill(pin)
    expect(main.locator("article").first).to_contain_text("Not in force: alice gets pin")
    alice.execute(TEACH, ["echo SELECT 7", "SELECT 77"])
    page.get_by_label("Words, or").fill("SELECT 7")
    expect(main.locator("article")).to_contain_text(
        ["In force for alice.", "everyone, except alice"]
    )
    assert_accessible(page)
    expect(go(page, "Usage")).to_contain_text("of 1,000,000 tokens")
    expect(main).to_contain_text("of 100,000 tokens")
    assert_accessible(page)


def test_knowledge_and_what_an_answer_used(visit, postgres, database, model, nl2sql, tmp_path):
    url, file = postgres.url(database), tmp_path / "knowledge.toml"
    postgres.run(database, f"{FIRM}; GRANT SELECT ON accounts TO alice")
    (tmp_path / "reports.sql").write_text(script(REPORTS))
    nl2sql("learn", url, "reports.sql", source_name=SOURCE)
    rules = 'version = 2\n[[metric]]\nname = "shelved"\nsql = "SELECT count(*) FROM books"\n'
    file.write_text(rules)
    nl2sql("knowledge", "import", url, file, source_name=SOURCE)

    page = visit("alice")
    expect(page.locator(".offers")).to_contain_text("shelved")
    model.script("SELECT count(*) FROM accounts WHERE is_test = 0")
    used = tab(ask(page, "how many accounts"), "Rules")
    expect(used).to_contain_text("accounts.is_test = 0")
    expect(used).not_to_contain_text("invoices")

    main = go(page := visit("admin"), "Knowledge")
    expect(main.locator("li").first).to_contain_text("shelved")
    for words in ("observed filter", "observed label", "net_revenue"):
        entry = main.locator("li", has_text=words).first
        expect(entry).to_contain_text("Seen in")
        press(entry, "Accept")
        rules += entry.get_by_role("textbox").input_value()
    assert_accessible(page)
    file.write_text(rules)
    checked = nl2sql("knowledge", "check", url, file).stdout
    assert all(part in checked for part in ("2 metrics", "1 table", "1 column"))


def test_drift_says_when_the_judge_is_down(browser, start_proxy, database, model):
    watching = {
        "drift_enabled": True,
        "drift_share": 1,
        "source_name": "judged",
        "http_admins": "admin",
    }
    with (
        ScriptedModel() as judge,
        start_proxy(*HTTP, judge_url=judge.url, **watching) as proxy,
        proxy.connect(database) as connection,
        signed_in(proxy, database) as api,
        visits(browser, console_of(proxy), database) as visit,
    ):
        judge.script(Http(401, {}), json.dumps(dict.fromkeys(JUDGED, 5)))
        connection.execute("ASK 'echo SELECT count(*) FROM books'")
        eventually(lambda: api.read("admin/drift")["judge_failure"])
        expect(go(page := visit("admin"), "Drift")).to_contain_text("Judge down")
        expect(page.get_by_role("alert")).to_contain_text("[judge] api_key")
        assert_accessible(page)
        connection.execute("ASK 'echo SELECT count(*) FROM authors'")
        eventually(lambda: not api.read("admin/drift")["judge_failure"])


def test_by_keyboard_alone(alice, visit):
    alice.execute(TEACH, ["books by price", "SELECT title, price FROM books ORDER BY price"])

    def reach(page, name):
        """Presses Tab until the control of this name has the focus."""
        named = "(e) => e.ariaLabel ?? e.labels?.[0]?.firstChild.textContent ?? e.textContent"
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate(f"({named})(document.activeElement)") == name:
                return page.keyboard
        raise AssertionError(f"Tab never reaches {name}")

    page = visit("alice")
    expect(page.locator(".offers")).to_contain_text("books by price")
    page.keyboard.type("price")
    expect(page.get_by_role("option")).to_have_count(1)
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("article")).to_contain_text("Verified")
    reach(page, "Chart").press("ArrowRight")
    expect(page.locator("td").first).to_have_text("Kokoro")
    reach(page, "This is wrong").press("Enter")
    page.keyboard.type("dearest first\n")
    expect(page.get_by_role("button", name="Ask again")).to_be_focused()
    reach(page, "Schema").press("Enter")
    reach(page, "Search").type("book")
    expect(page.locator("h2").first).to_contain_text("books")
    reach(page, "authors").press("Enter")
    expect(page.locator("h2").first).to_have_text("authors")

    page = visit("admin")
    expect(page.locator(".asker")).to_be_visible()
    reach(page, "Review").press("Enter")
    expect(page.locator("article")).to_contain_text("dearest first")
    reach(page, "Edit").press("Enter")
    page.keyboard.press("End")
    page.keyboard.type(" DESC")
    reach(page, "Save and approve").press("Enter")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    assert alice.execute("ASK 'books by price'").fetchone()[0] == "Água Viva"


def test_a_report_cannot_be_approved_over_a_newer_answer_or_for_other_tenants(
    alice, console, postgres, database, model
):
    postgres.run(
        database,
        """ALTER TABLE books ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON books USING (title = current_setting('app.unlisted', true))""",
    )
    alice.execute("SET app.unlisted = 'Kokoro'")
    model.script("SELECT price FROM books WHERE title = 'Kokoro'", "SELECT 1")
    for question in ("price of the book Kokoro", "one"):
        alice.execute(f"ASK '{question}'; SELECT nl2sql_flag('{question}', 'wrong')")
    alice.execute(TEACH, ["one", "SELECT 2"])
    with signed_in(console, database) as api:
        refusals = {
            pin["question"]: api.call("console/admin/decisions", action="approve", pin=pin["id"])
            for pin in api.read("console/admin/queue", reason="flagged")["pins"]
        }
    assert "others with the same login" in refusals["price of the book Kokoro"].text
    assert "a verified answer by now" in refusals["one"].text
    assert one(alice, "ASK 'one'") == 2
