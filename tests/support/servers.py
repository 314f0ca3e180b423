"""Real servers for the tests and benchmarks: PostgreSQL, and `nl2sql serve` in front of it."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import psycopg

from nl2sql_catalog.embedded.programs import find_programs
from nl2sql_catalog.embedded.server import EmbeddedServer

PASSWORD = "pass-4-tests"
ADMIN = "admin"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_database_numbers = itertools.count()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


@dataclass
class Address:
    """Something that speaks the PostgreSQL protocol on loopback."""

    port: int
    programs: Path

    def url(self, database, user=ADMIN, password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database, user=ADMIN, *, autocommit=True, **options):
        return psycopg.connect(self.url(database, user), autocommit=autocommit, **options)

    def psql_command(self, database, user=ADMIN):
        return [
            str(self.programs / "psql"),
            "-XAt",
            "-vVERBOSITY=verbose",
            self.url(database, user),
        ]

    def psql(self, database, *options, user=ADMIN, typed=None):
        command = [*self.psql_command(database, user), *options]
        return subprocess.run(command, input=typed, capture_output=True, text=True, check=False)


@dataclass
class Postgres(Address):
    server: EmbeddedServer

    def run(self, database, sql):
        with self.connect(database) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def create_database(self, name, sql=""):
        self.run("postgres", f'CREATE DATABASE "{name}"')
        self.run(name, sql)

    def add_library(self):
        """The tests' template database, and its two readers."""
        for role in ("alice", "bob"):
            self.run("postgres", f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        self.create_database("library", (Path(__file__).parent / "library.sql").read_text())

    @contextmanager
    def copy_of_library(self):
        """Its new name keeps pins and index apart from other tests'."""
        name = f"library_{next(_database_numbers)}"
        self.run("postgres", f"CREATE DATABASE {name} TEMPLATE library")
        yield name
        self.run("postgres", f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def run_postgres(folder, major="18", programs="", **settings):
    port = free_port()
    settings = {"listen_addresses": "127.0.0.1", "port": str(port), "fsync": "off", **settings}
    server = EmbeddedServer(folder, major=major, programs=programs, settings=settings)
    try:
        local = server.join()
        with psycopg.connect(host=local.host, port=port, user=local.user, dbname="postgres") as own:
            if not own.execute("SELECT to_regrole(%s)", [ADMIN]).fetchone()[0]:
                own.execute(f"CREATE ROLE {ADMIN} SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
        yield Postgres(port, server.programs(), server)
    finally:
        server.leave()


def environment(home, settings):
    """`model_url="..."` stands for NL2SQL_MODEL_URL."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NL2SQL_", "PG"))}
    ours = {f"NL2SQL_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | {"NL2SQL_HOME": str(home)} | ours


def model_settings():
    """For a benchmark: whatever the environment says of the model and the strategy."""
    chosen = ("NL2SQL_MODEL_", "NL2SQL_ANSWER_")
    return {
        name[7:].lower(): value for name, value in os.environ.items() if name.startswith(chosen)
    }


NL2SQL = [sys.executable, "-m", "nl2sql_proxy"]


@dataclass
class Proxy(Address):
    """For a MySQL upstream, only its port is of use as an address."""

    process: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def children(self, module):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [child] * (module in " ".join(child.cmdline()))
        return found

    def child(self, module):
        return eventually(lambda: self.children(module))[0]


@contextmanager
def run_proxy(url, home, *flags, **settings):
    home.mkdir(parents=True, exist_ok=True)
    log_file = home / f"proxy-{time.monotonic_ns()}.log"
    with log_file.open("w") as log:
        process = subprocess.Popen(
            [*NL2SQL, "serve", url, "--listen", "127.0.0.1:0", *flags],
            env=environment(home, settings),
            cwd=home,
            stderr=log,
            start_new_session=True,
        )

    def listening():
        assert process.poll() is None, log_file.read_text()
        return re.search(r"listening on \S+:(\d+),", log_file.read_text())

    try:
        yield Proxy(int(eventually(listening)[1]), find_programs(), process, log_file)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(60)
