"""Debian's Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import debian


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


def ask(page, question):
    """The card of its answer."""
    page.get_by_label("Question").fill(question)
    page.get_by_label("Question").press("Enter")
    return page.locator("article").first
