import pytest

from tests.support.browser import run_chromium, visits
from tests.support.web import HTTP, console_of


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with run_chromium(tmp_path_factory.mktemp("chromium")) as running:
        yield running


@pytest.fixture(scope="module")
def console(start_proxy, shared_proxy, request):
    """A proxy with the settings in the module's SETTINGS, and a source of its own."""
    settings = {"source_name": request.module.__name__} | getattr(request.module, "SETTINGS", {})
    with start_proxy(*HTTP, http_admins="admin", **settings) as proxy:
        yield proxy
    assert "failed with" not in proxy.log


@pytest.fixture
def visit(browser, console, database, model):
    with visits(browser, console_of(console), database) as visit:
        yield visit
