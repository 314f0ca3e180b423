"""Real MariaDB and MySQL servers for the tests and benchmarks."""

import itertools
import os
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pymysql
from pymysql.constants import CLIENT

from tests.support import conda, debian
from tests.support.servers import ADMIN, PASSWORD, eventually, free_port

_MARIADB = "mariadb-server mariadb-client"
_AS_ROOT = ["--user=root"] * (os.geteuid() == 0)
_numbers = itertools.count()


@dataclass
class MysqlAddress:
    """Something that speaks MySQL's protocol on loopback."""

    port: int
    make: str

    def url(self, database, user=ADMIN, password=PASSWORD):
        return f"mysql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database, user=ADMIN, *, autocommit=True, **options):
        options = {"password": PASSWORD, "client_flag": CLIENT.MULTI_STATEMENTS} | options
        options.setdefault("ssl_disabled", "ssl" not in options)
        place = {"host": "127.0.0.1", "port": self.port, "database": database}
        return pymysql.connect(**place, user=user, autocommit=autocommit, **options)

    def run(self, database, sql):
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                rows = list(cursor.fetchall())
            return rows

    def cli_command(self, database, user=ADMIN, program=None):
        own = [] if program else [f"--plugin-dir={client_plugins()}"]
        program = program or debian.find(_MARIADB, "usr/bin/mariadb")
        login = ["-h127.0.0.1", f"-P{self.port}", f"-u{user}", f"-p{PASSWORD}"]
        return [program, "--no-defaults", "--default-character-set=utf8mb4", *own, *login, database]

    def cli(self, database, *options, user=ADMIN, typed=None, program=None):
        return subprocess.run(
            [*self.cli_command(database, user, program), *options],
            input=typed,
            env=debian.environment(),
            capture_output=True,
            text=True,
            check=False,
        )


@dataclass
class MysqlServer(MysqlAddress):
    socket: Path

    def create_database(self, name, sql=""):
        self.run(None, f"CREATE DATABASE `{name}` CHARACTER SET utf8mb4")
        if sql:
            self.run(name, sql)

    @contextmanager
    def copy_of_library(self):
        name = f"library_{self.make}_{next(_numbers)}"
        self.create_database(name, (Path(__file__).parent / "library_mysql.sql").read_text())
        yield name
        for (session,) in self.run(
            None, f"SELECT id FROM information_schema.processlist WHERE db = '{name}'"
        ):
            with suppress(pymysql.Error):
                self.run(None, f"KILL {session}")
        self.run(None, f"DROP DATABASE {name}")


def client_plugins():
    return debian.find("libmariadb3", "usr/lib/*/libmariadb3/plugin")


def mysql_program(name):
    return conda.find("mysql-server mysql-client", name)


def _prepare(make, data, options):
    """Creates the data folder, and gives the server's command."""
    if make == "mysql":
        server = [mysql_program("mysqld"), *options, "--mysqlx=off", "--skip-log-bin"]
        create = [*server, "--initialize-insecure"]
    else:
        program = debian.find(_MARIADB, "usr/sbin/mariadbd")
        server = [program, *options, f"--basedir={program.parents[1]}"]
        create = [program.parents[1] / "bin/mariadb-install-db", *server[1:], "--skip-test-db"]
    if not data.exists():
        subprocess.run(create, env=debian.environment(), capture_output=True, check=True)
    return server


@contextmanager
def run_mysql(make, folder, *flags):
    """`make` is mariadb or mysql. Of the two, only MySQL offers TLS unless flags say so."""
    # A server that starts deletes all temporary tables in its tmpdir, also another server's.
    data, temporary = folder / "data", folder / "temporary"
    temporary.mkdir(parents=True, exist_ok=True)
    options = ["--no-defaults", f"--datadir={data}", f"--tmpdir={temporary}", *_AS_ROOT]
    options += ["--performance-schema=off", "--innodb-flush-log-at-trx-commit=0"]
    options += ["--skip-innodb-doublewrite"]
    (folder / "init.sql").write_text(
        "".join(
            f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{PASSWORD}';\n"
            for user in (ADMIN, "alice", "bob")
        )
        + f"GRANT ALL ON *.* TO {ADMIN} WITH GRANT OPTION;\n"
    )
    command = _prepare(make, data, options)
    port = free_port()  # Chosen after the slow step, so that nothing takes it meanwhile.
    socket = Path(f"/tmp/nl2sql-test-{port}.socket")  # Its path may have only about 100 bytes.
    command += [f"--port={port}", "--bind-address=127.0.0.1"]
    command += [f"--socket={socket}", f"--init-file={folder}/init.sql", "--skip-name-resolve"]
    command += ["--max-allowed-packet=128M", "--local-infile=1", "--secure-file-priv=", *flags]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=debian.environment(), stderr=log)
    server = MysqlServer(port, make, socket)

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(pymysql.Error):
            return server.run(None, "SELECT 1")

    try:
        eventually(answers, 90)
        yield server
    finally:
        process.kill()
        process.wait()
        for leftover in socket.parent.glob(f"{socket.name}*"):
            leftover.unlink()
