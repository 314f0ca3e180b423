"""Loads the public data sets into servers of our own."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from nl2sql_proxy.config.settings import Settings
from tests.support.mysql import run_mysql
from tests.support.servers import NL2SQL, environment, run_postgres

SPIDER_GOLD = {
    "postgresql": "sql_postgres",
    "mysql": "sql_mysql",
    "mariadb": "sql_mysql",
    "sqlite": "sql",
}


def read_lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def write_lines(file, items):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(item) + "\n" for item in items))
    return file


@contextmanager
def server_with(make, dumps):
    """A new server, with a database made from each of these files and named after it."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, make)
        with run_postgres(folder) if make == "postgresql" else run_mysql(make, folder) as server:
            for dump in dumps:
                server.create_database(dump.stem)
                if make == "postgresql":
                    server.psql(dump.stem, "-f", dump, "-c", "ANALYZE")
                else:  # MariaDB lacks MySQL's default collation.
                    script = dump.read_text(encoding="utf-8-sig")
                    server.run(dump.stem, script.replace("0900_ai_ci", "general_ci"))
            yield server


@contextmanager
def saas_server(folder):
    """A new PostgreSQL server with the example company's database, named saas."""
    with server_with("postgresql", []) as server:
        server.create_database("saas")
        server.psql("saas", "-f", folder / "postgres.sql", "-c", "ANALYZE")
        yield server


def teach_saas(url, folder, home, sources):
    """Has the example company's "log" learnt, and the draft from its "files" imported unedited."""

    def nl2sql(*arguments):
        command, settings = [*NL2SQL, *arguments], {"embedding_name": Settings().embedding.name}
        return subprocess.check_output(command, env=environment(Path(home), settings))

    if "log" in sources:
        nl2sql("learn", url, folder / "workload.sql")
    if "files" in sources:
        paths = "--from", folder / "dbt", "--from", folder / "glossary.csv"
        (file := Path(home, "knowledge.toml")).write_bytes(
            nl2sql("knowledge", "draft", url, *paths)
        )
        nl2sql("knowledge", "import", url, file)


@contextmanager
def spider_test(make, spider, names):
    """Yields a function from the name of a database of Spider's test set to its URL."""
    if make == "sqlite":
        yield lambda name: str(spider / "test_databases" / f"{name}.sqlite")
        return
    folder = spider / ("test_postgres" if make == "postgresql" else "test_mysql")
    with server_with(make, [folder / f"{name}.sql" for name in sorted(names)]) as server:
        yield server.url
