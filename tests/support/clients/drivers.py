"""Real clients behind one interface: `fetch` gives the typed columns and rows, as text."""

import asyncio
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import asyncpg
import pandas
import sqlalchemy

from tests.support import conda, debian
from tests.support.mysql import client_plugins
from tests.support.servers import ADMIN, PASSWORD

HERE = Path(__file__).parent


class Psql:
    modes = ("autocommit", "transaction", "fetch size", "latin1")
    placeholder = "$1"

    def fetch(self, address, database, mode, sql, *parameters, user=ADMIN):
        encoding = "latin1" if mode == "latin1" else "utf8"
        options = {"transaction": ["-vAUTOCOMMIT=off"], "fetch size": ["-vFETCH_COUNT=1"]}
        bound = "".join(" \\bind '{}'".format(p.replace("'", "''")) for p in parameters)
        finished = subprocess.run(
            [*address.psql_command(database, user), "-vON_ERROR_STOP=1", *options.get(mode, [])],
            input=f"{sql}{bound} \\g\n" + "\\echo described\n\\gdesc\n" * (not parameters),
            env=os.environ | {"PGCLIENTENCODING": encoding},
            capture_output=True,
            encoding=encoding,
            check=False,
        )
        assert finished.returncode == 0, finished.stderr
        return finished.stdout


class Psycopg:
    modes = ("autocommit", "transaction", "prepared", "cursor", "pipeline", "latin1")
    placeholder = "%s"

    def fetch(self, address, database, mode, sql, *parameters, user=ADMIN):
        options = {"client_encoding": "latin1"} if mode == "latin1" else {}
        autocommit = mode not in ("transaction", "cursor")
        with (
            address.connect(database, user, autocommit=autocommit, **options) as connection,
            connection.cursor(name="rows" * (mode == "cursor")) as cursor,
        ):
            if mode == "pipeline":
                with connection.pipeline():
                    connection.execute("SELECT 1")
                    cursor.execute(sql, parameters or None)
                    connection.execute("SELECT 2")
            elif mode == "prepared":
                for _ in range(2):
                    cursor.execute(sql, parameters or None, prepare=True, binary=True)
            else:
                cursor.execute(sql, parameters or None)
            return f"{[(c.name, c.type_code) for c in cursor.description]}{cursor.fetchall()}"


class Asyncpg:
    modes = ("autocommit", "describe", "fetch size")
    placeholder = "$1"

    def fetch(self, address, database, mode, sql, *parameters, user=ADMIN):
        async def main():
            connection = await asyncpg.connect(address.url(database, user))
            try:
                if mode == "autocommit":
                    return [await connection.fetch(sql, *parameters) for _ in range(2)]
                statement = await connection.prepare(sql)
                if mode == "describe":
                    return statement.get_attributes(), await statement.fetch(*parameters)
                async with connection.transaction():
                    return [row async for row in statement.cursor(*parameters, prefetch=1)]
            finally:
                await connection.close()

        return str(asyncio.run(main()))


class Pandas:
    modes = ("transaction", "cursor")
    placeholder = ":question"

    def fetch(self, address, database, mode, sql, *parameters, user=ADMIN):
        url = address.url(database, user).replace("postgresql:", "postgresql+psycopg:")
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            connection.execution_options(stream_results=mode == "cursor")
            values = dict(zip(["question"], parameters, strict=False))
            frame = pandas.read_sql(sqlalchemy.text(sql), connection, params=values)
        return f"{frame.dtypes.to_dict()}{frame.to_dict('records')}"


class _Helper:
    """A client in another process, which takes one job a line."""

    placeholder = "?"

    def fetch(self, address, database, mode, sql, *parameters, user=ADMIN):
        process = self.process()
        job = [self.target(address.port, database, user, mode), mode, sql]
        job += [f"{type(value).__name__}:{value}" for value in parameters]
        print(*job, sep="\t", file=process.stdin, flush=True)
        reply = process.stdout.readline()
        assert reply, "the client crashed"
        assert not reply.startswith("error"), reply
        return reply


def _start(command, environment=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, encoding="utf8", **pipes)


class Jdbc(_Helper):
    modes = ("autocommit", "transaction", "prepared", "describe", "fetch size")

    def target(self, port, database, user, mode):
        return f"jdbc:postgresql://127.0.0.1:{port}/{database}?user={user}&password={PASSWORD}"

    @staticmethod
    @cache
    def process():
        postgres = debian.find("libpostgresql-jdbc-java", "usr/share/java/postgresql.jar")
        mariadb = debian.find("libmariadb-java", "usr/share/java/mariadb-java-client.jar")
        return _start([_java(), "-cp", f"{postgres}:{mariadb}", HERE / "Jdbc.java"])


def _java():
    """One that can compile a source file."""
    if javac := shutil.which("javac"):
        return Path(javac).resolve().with_name("java")
    return conda.find("openjdk", "java")


class Odbc(_Helper):
    modes = ("autocommit", "transaction", "prepared", "fetch size")

    def target(self, port, database, user, mode):
        return (
            f"Driver={self._driver()};Server=127.0.0.1;Port={port};Database={database};"
            f"Uid={user};Pwd={PASSWORD}"
        )

    @staticmethod
    def _driver():
        debian.find("libodbc2", "usr/lib/*/libodbc.so.2")
        return debian.find("odbc-postgresql", "usr/lib/*/odbc/psqlodbcw.so")

    @staticmethod
    @cache
    def process():
        Odbc._driver()
        MariadbOdbc._driver()
        environment = debian.environment() | {"PYTHONUTF8": "1"}
        return _start([sys.executable, HERE / "odbc.py"], environment)


class MariadbCli:
    modes = ("autocommit", "transaction")
    placeholder = None

    def fetch(self, address, database, mode, sql, user=ADMIN):
        typed = "BEGIN; SELECT 1 FROM books WHERE false;" * (mode == "transaction") + f"{sql};"
        finished = address.cli(database, user=user, typed=typed)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout


class Pymysql:
    modes = ("autocommit", "transaction", "latin1")
    placeholder = "%s"

    def fetch(self, address, database, mode, sql, *parameters, user=ADMIN):
        options = {"autocommit": mode != "transaction"}
        options["charset"] = "latin1" if mode == "latin1" else "utf8mb4"
        with address.connect(database, user, **options) as session, session.cursor() as cursor:
            cursor.execute("SELECT id FROM books")
            cursor.execute(sql, parameters or None)
            return f"{[column[0] for column in cursor.description]}{cursor.fetchall()}"


class MariadbJdbc(Jdbc):
    modes = ("autocommit", "transaction", "prepared", "describe")

    def target(self, port, database, user, mode):
        options = "&useServerPrepStmts=true" * (mode == "prepared")
        options += "&useSsl=true&trustServerCertificate=true" * (mode == "tls")
        if "mysql" in database:  # The driver cannot pipeline a caching_sha2 login.
            options += "&allowPublicKeyRetrieval=true&usePipelineAuth=false"
        return (
            f"jdbc:mariadb://127.0.0.1:{port}/{database}?user={user}&password={PASSWORD}{options}"
        )


class MariadbOdbc(Odbc):
    modes = ("autocommit", "transaction", "prepared")

    def target(self, port, database, user, mode):
        more = f";Charset=utf8mb4;PLUGIN_DIR={client_plugins()}"
        return super().target(port, database, user, mode) + more

    @staticmethod
    def _driver():
        return debian.find("odbc-mariadb", "usr/lib/*/odbc/libmaodbc.so")


MYSQL_CLIENTS = {
    "mariadb": MariadbCli(),
    "pymysql": Pymysql(),
    "jdbc": MariadbJdbc(),
    "odbc": MariadbOdbc(),
}
CLIENTS = {kind.__name__.lower(): kind() for kind in (Psql, Psycopg, Asyncpg, Pandas, Jdbc, Odbc)}
