import subprocess

import pytest
from hypothesis import settings as hypothesis_settings

from tests.support.corpus import set_traps
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import NL2SQL, environment, run_postgres, run_proxy

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with run_postgres(tmp_path_factory.mktemp("postgres")) as server:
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
        return run_proxy(postgres, url or postgres.url("postgres"), home, *flags, **settings)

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

    def run(*arguments, **settings):
        settings = {"model_url": model.url, "model_name": "scripted"} | settings
        finished = subprocess.run(
            [*NL2SQL, *map(str, arguments)],
            env=environment(home, settings),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert "Traceback" not in finished.stderr
        return finished

    return run


@pytest.fixture
def traps(postgres, database):
    return set_traps(postgres, database)
