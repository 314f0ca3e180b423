"""Debian's Chromium, driven by Playwright."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support import debian
from tests.support.servers import PASSWORD

expect.set_options(timeout=20_000)


@contextmanager
def run_chromium(folder):
    program = debian.find("chromium", "usr/lib/chromium/chromium")
    font = debian.find(
        "fonts-liberation", "usr/share/fonts/*/liberation/LiberationSans-Regular.ttf"
    )
    (fonts := folder / "fonts.conf").write_text(
        f"""<fontconfig><dir>{font.parent}</dir><cachedir>{folder}</cachedir>
        <match><edit name="family" mode="append"><string>Liberation Sans</string></edit></match>
        </fontconfig>"""
    )
    environment = debian.environment() | {"FONTCONFIG_FILE": str(fonts)}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, env=environment)
        try:
            yield browser
        finally:
            browser.close()


def sign_in(page, address, user, password, database=""):
    page.goto(address)
    for label, text in {"User": user, "Password": password, "Database": database}.items():
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Sign in").click()


@contextmanager
def visits(browser, address, database):
    """Opens pages. None may have an error in a script, or load anything from elsewhere."""
    contexts, faults = [], []

    def visit(user, password=PASSWORD, width=1200, at=""):
        contexts.append(context := browser.new_context(viewport={"width": width, "height": 800}))
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("console", lambda line: "Security" in line.text and faults.append(line.text))
        context.on("request", lambda sent: address in sent.url or faults.append(sent.url))
        context.set_default_timeout(20_000)
        sign_in(page := context.new_page(), at or address, user, password, database)
        return page

    try:
        yield visit
        for page in (page for context in contexts for page in context.pages):
            assert page.evaluate("window.ran") is None
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    finally:
        for context in contexts:
            context.close()
        assert faults == []


def ask(page, question):
    """The card of its answer."""
    page.get_by_role("textbox", name="Question").fill(question)
    page.get_by_role("textbox", name="Question").press("Enter")
    return page.locator("article").first


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()
    expect(page).to_have_title(f"{name} · nl2sql")
    return page.locator("main")


def tab(card, name):
    card.get_by_role("tab", name=name).click()
    return card.get_by_role("tabpanel")


def assert_accessible(page):
    """By axe-core's rules, in the light theme and the dark."""
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        rules = {"runOnly": ["color-contrast"]} if scheme == "dark" else {}
        found = Axe().run(page, options={"resultTypes": ["violations"], **rules}).response
        assert not [(v["id"], v["nodes"][0]["html"]) for v in found["violations"]]
