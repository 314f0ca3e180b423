import asyncio
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import settings as hypothesis_settings

from nl2sql_catalog.embedded.programs import find_programs
from nl2sql_catalog.options import StoreOptions
from nl2sql_catalog.store.store import Store
from tests.support.corpus import set_traps
from tests.support.forked import run_nl2sql
from tests.support.mysql import run_mysql
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import environment, run_postgres, run_proxy
from tests.support.sites import MysqlSite, PostgresSite, SqliteSite

os.environ["OMP_NUM_THREADS"] = "1"  # Threads that spin would fight the other worker's.
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with run_postgres(tmp_path_factory.mktemp("postgres"), full_page_writes="off") as server:
        server.add_library()
        yield server


@pytest.fixture
def database(postgres):
    with postgres.copy_of_library() as name:
        yield name


@pytest.fixture(scope="session")
def endpoint():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def model(endpoint):
    endpoint.reset()
    return endpoint


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def start_proxy(postgres, endpoint, home):
    """Starts another proxy, by default on the shared home and so with the shared store."""

    def start(*flags, url=None, home=home, **settings):
        settings = {"model_url": endpoint.url, "model_name": "scripted"} | settings
        return run_proxy(url or postgres.url("postgres"), home, *flags, model_threads=1, **settings)

    return start


@pytest.fixture(scope="session")
def shared_proxy(start_proxy):
    with start_proxy(tenancy_settings="app.tenant") as running:
        yield running
    assert "Traceback" not in running.log
    assert "failed with" not in running.log


@pytest.fixture
def proxy(shared_proxy, model):
    return shared_proxy


@pytest.fixture
def connection(proxy, database):
    with proxy.connect(database) as opened:
        yield opened


@pytest.fixture
def nl2sql(home, model, tmp_path):
    """Runs the command in an empty folder."""

    def run(*arguments, home=home, **settings):
        settings = {"model_url": model.url, "model_name": "scripted"} | settings
        finished = run_nl2sql(list(map(str, arguments)), environment(home, settings), tmp_path)
        assert "Traceback" not in finished.stderr
        return finished

    return run


@pytest.fixture(scope="session")
def site_of(request, start_proxy, tmp_path_factory):
    """Each make of database, started on first use, with a proxy that all its tests share."""
    with ExitStack() as stack:

        @cache
        def site(make):
            folder = tmp_path_factory.mktemp(make)
            if make == "postgresql":
                made = PostgresSite(request.getfixturevalue("postgres"), start_proxy)
            elif make == "sqlite":
                made = SqliteSite(folder, start_proxy)
            else:
                made = MysqlSite(stack.enter_context(run_mysql(make, folder)), start_proxy)
            made.proxy = stack.enter_context(made.start_proxy())
            return made

        yield site


def pytest_generate_tests(metafunc):
    """A test that takes `site` runs on each make of database in its module's MAKES, or its mark."""
    if "site" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("makes")
        makes = mark.args if mark else metafunc.module.MAKES
        metafunc.parametrize("site", makes, indirect=True, scope="module")


@pytest.fixture(scope="module")
def site(request, site_of):
    made = site_of(request.param)
    yield made
    assert "Traceback" not in made.proxy.log
    assert "failed with" not in made.proxy.log


@pytest.fixture
def library(site, model):
    with site.library() as made:
        yield made


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "proxy"):
        command = f"""req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}
        -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"""
        openssl = [find_programs() / "openssl", *command.split()]
        subprocess.run(openssl, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def traps(postgres, database):
    return set_traps(postgres, database)


@pytest.fixture
def store_rows(home):
    """Runs a statement in the store that the tests' proxies share, and returns its rows."""

    async def fetch(sql):
        store = Store(StoreOptions(), home)
        async with store.connection() as connection:
            found = await connection.fetch(sql)
        await store.close()
        return found

    def run(sql):
        with ThreadPoolExecutor() as pool:  # This thread may have the browser's event loop.
            return pool.submit(asyncio.run, fetch(sql)).result()

    return run


@pytest.fixture
def empty_store(store_rows):
    """Every test's SQLite file has the same name, and so the same pins and knowledge."""
    clear = "TRUNCATE nl2sql.pins, nl2sql.knowledge, nl2sql.shapes, nl2sql.forgotten CASCADE"
    store_rows(clear)
    yield
    store_rows(clear)
