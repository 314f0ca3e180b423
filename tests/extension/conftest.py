"""PostgreSQL 15 gets the plain SQL install, and 18 gets CREATE EXTENSION."""

import asyncio
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from nl2sql_catalog.embedded.programs import install_programs, programs_cache
from tests.support import debian
from tests.support.servers import run_postgres

SOURCE = Path(__file__).parents[2] / "pg_extension"


@pytest.fixture(scope="package")
def make(tmp_path_factory):
    folder = shutil.copytree(SOURCE, tmp_path_factory.mktemp("pgxs") / "source")

    def run(programs, *targets, **variables):
        command = [debian.find("make", "usr/bin/make"), f"PG_CONFIG={programs}/pg_config", *targets]
        environment = debian.environment() | variables
        finished = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True
        )
        differences = folder / "regression.diffs"
        assert finished.returncode == 0, (
            finished,
            differences.exists() and differences.read_text(),
        )
        return finished.stdout

    return run


@pytest.fixture(scope="package", params=["15", "18"])
def major(request):
    return request.param


@pytest.fixture(scope="package")
def server(major, make, tmp_path_factory):
    """On programs of its own, among which the extension's files can be installed."""
    with tempfile.TemporaryDirectory(dir=programs_cache()) as scratch:
        Path(scratch).chmod(0o755)
        asyncio.run(install_programs(major, programs := Path(scratch, "pg")))
        if major == "18":
            make(programs / "bin", "install")
        with run_postgres(tmp_path_factory.mktemp("pg"), programs=str(programs)) as running:
            running.add_library()
            yield running


@pytest.fixture(scope="package")
def service(start_proxy, shared_proxy, server, tmp_path_factory):
    file = tmp_path_factory.mktemp("service") / "nl2sql.toml"
    file.write_text('[[policy]]\nusers = ["bob"]\n[tenancy]\nsettings = ["app.tenant"]')
    with start_proxy("--config", file, url=server.url("postgres")) as running:
        yield running


@pytest.fixture
def database(server):
    with server.copy_of_library() as name:
        yield name


@pytest.fixture
def install(nl2sql, server, database):
    def run(port, *, user="admin"):
        url = server.url(database, user)
        return nl2sql("extension", "install", url, "--service", f"127.0.0.1:{port}")

    return run


@pytest.fixture
def installed(install, service, server, database):
    server.run(database, "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO alice")
    finished = install(service.port)
    assert finished.returncode == 0, finished.stderr
    server.run(database, "ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM alice")


@pytest.fixture
def alice(installed, server, database):
    """A direct connection."""
    with server.connect(database, "alice") as connection:
        yield connection
