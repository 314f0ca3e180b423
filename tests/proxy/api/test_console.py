"""The console in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import ask, run_chromium, sign_in
from tests.support.servers import PASSWORD
from tests.support.web import HTTP, console_of

pytestmark = pytest.mark.timeout(600)  # The first run fetches Chromium.
expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror="window.ran=1"><a href="/x">b</a>'
SHOP = f"""
CREATE TABLE sales (seller name, item text, amount int, book_id int REFERENCES books);
COMMENT ON TABLE sales IS '{MARKUP}';
INSERT INTO sales VALUES
    ('alice', 'pens', 30), ('alice', '{MARKUP}', 20), ('bob', 'ink', 7), ('bob', 'glue', 5);
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON sales USING (seller = current_user);
GRANT SELECT ON sales TO alice, bob"""
BY_ITEM = "SELECT item, sum(amount) AS total FROM sales GROUP BY item ORDER BY total DESC"


@pytest.fixture(scope="module")
def address(start_proxy):
    with start_proxy(*HTTP, http_admins="admin", drift_enabled=True, drift_share=1e-9) as proxy:
        yield console_of(proxy)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with run_chromium(tmp_path_factory.mktemp("chromium")) as running:
        yield running


@pytest.fixture
def visit(browser, address, postgres, database, model):
    """Opens a page. None may have an error in a script, or load anything from elsewhere."""
    postgres.run(database, SHOP)
    pages, faults = [], []

    def open_page(user, password=PASSWORD, width=1200):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}))
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: address in sent.url or faults.append(sent.url))
        sign_in(page, address, user, password, database)
        return page

    yield open_page
    for page in pages:
        assert page.evaluate("window.ran") is None
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
    assert faults == []


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def cells(card):
    card.get_by_role("tab", name="Rows").click()
    return card.locator("td")


def test_two_tenants_go_from_sign_in_to_a_chart_and_feedback(visit, model):
    held = model.hold(BY_ITEM)
    card = ask(visit("alice"), "sales by item")
    expect(card).to_contain_text("Waiting for the model")
    held.release.set()
    expect(card.locator(".bars .point")).to_have_count(2)
    expect(card.locator(".ytick").last).to_contain_text("<img src=x")
    expect(cells(card)).to_have_text(["pens", "30", MARKUP, "20"])
    with card.page.expect_download() as download:
        press(card, "Download CSV")
    assert "pens,30" in download.value.path().read_text()
    press(card, "This is right")
    expect(card).to_contain_text("Verified, taught by alice")

    card = ask(visit("bob", width=375), "sales by item")
    expect(cells(card)).to_have_text(["ink", "7", "glue", "5"])
    expect(card).not_to_contain_text("Verified")
    card.get_by_label("Follow-up").fill("only the total")
    press(card, "Follow up")
    press(card, "Correct it")
    card.get_by_label("The right SQL").fill("DELETE FROM sales")
    press(card, "Save and run")
    expect(card.get_by_role("alert")).to_contain_text("DELETE")
    card.get_by_label("The right SQL").fill("SELECT sum(amount) AS total FROM sales")
    press(card, "Save and run")
    expect(card.locator(".figure")).to_have_text("12total")

    admin = visit("admin")
    admin.get_by_role("link", name="Review").click()
    waiting = admin.locator("article", has_text="sales by item; then only the total")
    press(waiting, "Approve")
    expect(waiting).to_have_count(0)
    for name, words in {
        "Usage": "By login",
        "History": "only the total",
        "Pins": "GROUP BY item",
        "Drift": "Learning",
    }.items():
        admin.get_by_role("link", name=name).click()
        expect(admin.locator("main")).to_contain_text(words)


def test_a_wrong_password_the_schema_stopping_and_signing_out(visit, model):
    page = visit("alice", "guess", width=375)
    expect(page.get_by_role("alert")).to_contain_text("refused this sign-in")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    held = model.hold()
    card = ask(page, MARKUP)
    expect(card).to_contain_text("Waiting for the model")
    assert held.arrived.wait(10)
    press(card, "Stop")
    assert held.hung_up.wait(10)
    expect(page.locator("nav a")).to_have_text(["Ask", "Schema"])
    page.get_by_role("link", name="Schema").click()
    expect(page.locator(".tables button")).to_have_text(["authors", "books", "sales"])
    expect(page.locator(".edge")).to_have_count(2)
    press(page, "sales")
    expect(page.locator("main")).to_contain_text(MARKUP)
    press(page, "Sign out")
    expect(page.get_by_label("Password")).to_be_visible()
