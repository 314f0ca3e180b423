"""The analyst's pages, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import ask, assert_accessible, go, press, tab, visits
from tests.support.servers import PASSWORD
from tests.support.sites import ONE_PER_DIALECT
from tests.support.web import HTTP, console_of

pytestmark = pytest.mark.timeout(600)  # The first run fetches Chromium.

MAKES = [*ONE_PER_DIALECT[1:], "mariadb"]
MARKUP = '<img src=x onerror="window.ran=1"><a href="/x">b</a>'
SHOP = f"""
CREATE TABLE sales (seller name, item text, amount int, book_id int REFERENCES books);
COMMENT ON TABLE sales IS '{MARKUP}';
INSERT INTO sales VALUES
    ('alice', 'pens', 30), ('alice', '{MARKUP}', 20), ('bob', 'ink', 7), ('bob', 'glue', 5);
CREATE TABLE desks (login name, seller name);
INSERT INTO desks VALUES ('alice', 'alice'), ('bob', 'bob');
CREATE FUNCTION my_seller() RETURNS name STABLE SECURITY DEFINER LANGUAGE plpgsql AS $$
    DECLARE found name;
    BEGIN SELECT seller INTO found FROM desks WHERE login = session_user; RETURN found; END $$;
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON sales USING (seller = my_seller());
GRANT SELECT ON sales TO alice, bob"""
BY_ITEM = "SELECT item, sum(amount) AS total FROM sales GROUP BY item ORDER BY total DESC"


@pytest.fixture
def shop(postgres, database):
    postgres.run(database, SHOP)


def cells(card):
    return tab(card, "Rows").locator("td")


def link_of(card):
    press(card, "Link")
    return card.get_by_label("This link").input_value()


def traces(card):
    expect(card.locator(".chart .main-svg").first).to_be_visible()
    return card.locator(".chart").evaluate_all("all => all.map((chart) => chart.data[0])")


def test_from_a_question_to_a_chart_a_download_and_a_correction(visit, shop, model):
    held = model.hold(BY_ITEM)
    card = ask(visit("alice"), "Sales by item?")
    expect(card).to_contain_text("Waiting for the model")
    held.release.set()
    expect(card.locator(".bars .point")).to_have_count(2)
    expect(card.locator(".ytick").last).to_contain_text("<img src=x")
    expect(card).to_contain_text("Not verified")
    expect(cells(card)).to_have_text(["pens", "30", MARKUP, "20"])
    with card.page.expect_download() as download:
        press(card, "Download CSV")
    assert "pens,30" in download.value.path().read_text()
    assert download.value.suggested_filename == "sales-by-item.csv"
    expect(card).to_contain_text("The SQL ran again")

    press(card, "Correct it")
    editor = card.get_by_role("textbox", name="The right SQL")
    editor.fill("DELETE FROM sales")
    press(card, "Save and run")
    expect(card.get_by_role("alert")).to_contain_text("DELETE")
    editor.fill(right := "SELECT sum(amount) AS total FROM sales WHERE item <> 'glue'")
    expect(card.locator(".editor .sql-keyword")).to_have_text(["SELECT", "AS", "FROM", "WHERE"])
    press(card, "Preview")
    expect(card.locator(".editing td")).to_have_text("50")
    for other in ("This is wrong", "Link", "Correct it", "This is right"):
        press(card, other)
    expect(card).to_contain_text("Verified, taught by alice")
    expect(editor).to_have_value(right)
    assert_accessible(card.page)
    press(card, "Save and run")
    expect(card.locator(".figure")).to_have_text("50total")
    press(card, "Correct it")
    press(card, "Cancel")
    expect(editor).to_have_count(0)


def test_history_saved_questions_and_links(visit, shop, postgres, database, model):
    page = visit("alice")
    links = {}
    for question, sql in {
        "by item": BY_ITEM,
        "sales of pens": "SELECT sum(amount) AS total FROM sales WHERE item = 'pens'",
        "the authors": "SELECT count(*) FROM authors",
    }.items():
        model.script(sql)
        links[question] = link_of(card := ask(page, question))
    press(card, "Save")
    expect(card.get_by_role("button", name="Save")).to_have_attribute("aria-pressed", "true")

    other_tab = page.context.new_page()
    other_tab.goto(links["sales of pens"])
    expect(other_tab.locator(".figure")).to_have_text("30total")

    listed = go(again := visit("alice"), "My questions").locator("li a")
    expect(listed).to_have_text(["the authors", "sales of pens", "by item"])
    assert_accessible(again)
    again.get_by_label("Search").fill("PENS")
    expect(listed).to_have_text(["sales of pens"])
    again.get_by_label("Search").fill("")
    again.get_by_label("Show").select_option("Saved")
    expect(listed).to_have_text(["the authors"])

    postgres.run(database, "REVOKE SELECT ON authors FROM bob")
    bob = visit("bob", at=links["by item"])
    expect(cells(bob.locator("article"))).to_have_text(["ink", "7", "glue", "5"])
    expect(bob.locator("article")).to_contain_text("alice shared this SQL")
    for question, reason in {
        "sales of pens": "may quote values",
        "the authors": "may not read",
    }.items():
        bob.goto(links[question])
        expect(bob.get_by_role("alert").first).to_contain_text(reason)
    expect(go(bob, "My questions")).to_contain_text("will be listed")
    expect(go(bob, "Ask")).not_to_contain_text(re.compile("pens|authors"))


def test_offers_templates_readings_and_a_card_that_is_out_of_date(visit, console, database, model):
    with console.connect(database, "alice") as connection:
        teach = "SELECT nl2sql_teach(%s, %s)"
        connection.execute(
            teach, ["books under {price}", "SELECT count(*) FROM books WHERE price < :price"]
        )
        connection.execute(teach, ["how many authors", "SELECT count(*) FROM authors"])
        page = visit("alice", width=390)
        expect(page.locator(".offers button")).to_have_text(
            ["how many authors", "books under {price}"]
        )
        assert_accessible(page)
        press(page, "books under {price}")
        card = page.locator("article").first
        for price, books in (("9", "1"), ("10", "2")):
            card.get_by_label("price").fill(price)
            press(card, "Ask with these values")
            expect(card.locator(".figure")).to_have_text(f"{books}count")
        expect(ask(page, "books under 13").get_by_label("price")).to_have_value("13")

        page.get_by_role("textbox", name="Question").fill("auth")
        page.get_by_role("option", name="how many authors").click()
        expect(card.locator(".figure")).to_have_text("4count")
        connection.execute(teach, ["how many authors", "SELECT 5 AS count"])
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(card).to_contain_text("out of date")
        expect(page.get_by_text("out of date")).to_have_count(1)
        press(card, "Ask again")
        expect(card.locator(".figure")).to_have_text("5count")
    expect(visit("bob").locator(".welcome")).to_be_visible()

    doubtful = "SELECT title FROM books WHERE title = 'kokoro'"
    model.script(f"-- Reading: by price\n-- Others: by age; by title\n{doubtful}")
    expect(ask(page, "the best book")).to_contain_text("Warning:")
    model.script("SELECT min(published) AS first FROM books")
    press(card, "by age")
    expect(cells(card)).to_have_text("1 Jan 1899")
    assert "I mean by age" in model.prompts[-1]


def test_a_failed_question_is_no_dead_end(visit, model):
    page = visit("alice", "guess", width=390)
    expect(page.get_by_role("alert")).to_contain_text("refused this sign-in")
    assert_accessible(page)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    held = model.hold()
    card = ask(page, MARKUP)
    assert held.arrived.wait(10)
    press(card, "Stop")
    assert held.hung_up.wait(10)

    model.script("SELECT nothing FROM nowhere")
    expect(ask(page, "the impossible").locator("pre")).to_contain_text("FROM nowhere")
    expect(card.get_by_role("alert")).to_contain_text("Reword it with the names")
    expect(card.get_by_role("alert")).not_to_contain_text("[model]")
    press(card, "Reword it")
    expect(page.get_by_role("textbox", name="Question")).to_have_value("the impossible")

    model.script("SELECT 6 / (id - 1) AS share FROM books")
    expect(ask(page, "shares")).to_contain_text("Some row divides by zero")
    press(card, "Forget it")
    expect(card).to_contain_text("Ask again")
    press(card, "Correct it")
    card.get_by_role("textbox", name="The right SQL").fill("SELECT 6 AS share")
    press(card, "Save and run")
    expect(card.locator(".figure")).to_have_text("6share")
    expect(page.locator("nav a")).to_have_text(["Ask", "My questions", "Schema"])
    press(page, "Sign out")
    expect(page.get_by_label("Password")).to_be_visible()


def test_charts_do_not_mislead_and_cells_are_exact_on_copy(visit):
    page = visit("alice")

    def values(rows, columns):
        return ask(page, f"echo SELECT * FROM (VALUES {rows}) t({columns})")

    months = (
        "(DATE '2021-01-01', 9, 1234567.891234), ('2021-02-01', 5, 2e6), ('2021-05-01', 1, 3e6)"
    )
    card = values(months, "month, orders, revenue")
    revenue, orders = traces(card)
    assert (revenue["y"][2:], orders["y"]) == ([None, 3e6], [9, 5, None, 1])
    page.emulate_media(color_scheme="dark")
    expect(card.locator(".xtick text").first).to_have_css("fill", "rgb(230, 236, 234)")
    card.get_by_text("Change the chart").click()
    card.get_by_label("Type").select_option("Bars")
    card.get_by_role("checkbox", name="orders").uncheck()
    expect(card.locator(".bars .point")).to_have_count(3)
    expect(cells(card).nth(0)).to_have_text("Jan 2021")
    expect(cells(card).nth(2)).to_have_text("1,234,567.89")
    card.locator("tbody tr").first.select_text()
    copied = """() => {
        const event = new ClipboardEvent("copy", { clipboardData: new DataTransfer() });
        document.dispatchEvent(event);
        return event.clipboardData.getData("text/plain"); }"""
    assert page.evaluate(copied) == "2021-01-01\t9\t1234567.891234"

    card = values("(11, 1), (12, 2), (1, 3), (2, 4)", "month, total")
    expect(card.locator(".xtick")).to_have_text(["Nov", "Dec", "Jan", "Feb"])
    card = values("('Jan 2021', 1234.5::money), ('Feb 2021', 7::money)", "period, paid")
    assert traces(card)[0]["y"] == [1234.5, 7]
    same = "Department of very long and much alike names, number "
    card = values(f"('{same}1', 1), ('{same}2', 2)", "name, total")
    expect(card.locator(".ytick")).to_have_text([re.compile("1$"), re.compile("2$")])
    card = ask(page, "echo SELECT generate_series(1, 2345) AS n")
    expect(card).to_contain_text("only the first 1,000 of 2,345 rows")


def test_the_schema_is_searched_and_keeps_the_place(visit, shop, postgres, database):
    many = "".join(
        f"CREATE TABLE user_part_{n} (user_id int REFERENCES users);" for n in range(300)
    )
    postgres.run(
        database,
        f"""CREATE TABLE users (id int PRIMARY KEY, last_sign_in_at date, secret_note text);
        CREATE TABLE merge_requests (id int, state text); {many}
        INSERT INTO merge_requests SELECT n, 'open' FROM generate_series(1, 30) n;
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO alice; REVOKE SELECT ON users FROM alice;
        GRANT SELECT (id, last_sign_in_at) ON users TO alice""",
    )
    main = go(page := visit("alice"), "Schema")
    title, search = main.locator("h2").first, page.get_by_label("Search")
    for words, table in [
        ("merge request", "merge_requests"),
        ("last_sign_in_at", "users"),
        ("sales", "sales"),
    ]:
        search.fill(words)
        expect(title).to_contain_text(table)
    expect(main).to_contain_text(MARKUP)
    search.fill("merge")
    expect(main.locator("tr", has_text="state")).to_contain_text("'open'")
    search.fill("secret_note")
    expect(main).not_to_contain_text("secret_note")
    search.fill("users")
    expect(main).to_contain_text("300 tables")
    expect(main.locator(".edge")).to_have_count(10)
    assert_accessible(page)
    page.get_by_label("Joined table").fill("part_299")
    main.locator(".graph").get_by_role("link", name="user_part_299").click()
    expect(title).to_contain_text("user_part_299")
    main.locator(".tables a").nth(200).click()
    scrolled = main.locator(".tables").evaluate("list => list.scrollTop")
    go(page, "Ask")
    page.go_back()
    expect(search).to_have_value("users")
    expect(main.locator(".tables [aria-current]")).to_be_in_viewport()
    assert main.locator(".tables").evaluate("list => list.scrollTop") == scrolled > 0
    page.go_back()
    expect(title).to_contain_text("user_part_299")


@pytest.mark.makes("mariadb", "sqlite")
def test_on_the_other_databases(browser, site, library, model):
    library.grant("books", "authors")
    with (
        site.start_proxy(*HTTP, http_admins="admin", source_name="console") as proxy,
        visits(browser, console_of(proxy), library.name) as visit,
    ):
        model.script("SELECT title, price FROM books ORDER BY id")
        card = ask(page := visit("alice"), "prices")
        expect(card.locator(".bars .point")).to_have_count(3)
        shared = visit("bob", at=link_of(card)).locator("article")
        expect(cells(shared).nth(4)).to_have_text("Kokoro")
        press(card, "This is wrong")
        card.get_by_label("What is wrong?").fill("only the cheap ones")
        press(card, "Tell the admins")
        expect(card).to_contain_text("Flagged for the admins")
        expect(go(page, "My questions")).to_contain_text("prices")
        go(page, "Schema").get_by_label("Search").fill("pen name")
        expect(page.locator("h2").first).to_have_text("authors")

        admin = visit("admin")
        waiting = go(admin, "Review").locator("article", has_text="only the cheap ones")
        press(waiting, "Edit")
        waiting.get_by_role("textbox", name="The right SQL").fill("SELECT count(*) AS n FROM books")
        press(waiting, "Save and approve")
        expect(waiting).to_contain_text("Corrected and approved")
        press(go(page, "Ask"), "Ask again")
        expect(card.locator(".figure")).to_have_text("3n")
        for name, words in {
            "History": "prices",
            "Pins": "In force for alice",
            "Usage": "budget",
        }.items():
            expect(go(admin, name)).to_contain_text(words)
