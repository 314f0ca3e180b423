"""Uses nl2sql as a team would, and saves what it stored. Run it only with the release's code."""

import hashlib
import json
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.mysql import MysqlAddress, run_mysql
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import NL2SQL, environment, run_postgres, run_proxy
from tests.support.sites import rows
from tests.support.surface import ROOT, flags, metrics, routes, tools
from tests.support.web import HTTP

HERE = Path(__file__).parent
CONFIG = ("--config", HERE / "nl2sql.toml")
SCHEMA = (HERE / "shop_schema.sql").read_text()
COUNT = "SELECT count(*) FROM orders"
COMMANDS = """demo|serve|ask|mcp|index|search|eval|audit|doctor|train rewriter|train planner
|extension install|extension uninstall|knowledge draft|knowledge check|knowledge import
|knowledge export|pins|pins list|pins show|pins forget|pins restore|pins publish|store export
|store import""".replace("\n", "").split("|")


class Team:
    """Asks questions, and notes the SQL that each got."""

    def __init__(self, model, home, settings):
        self.model, self.home, self.settings = model, home, settings
        self.answers = []

    def command(self, *arguments):
        command = [*NL2SQL, *map(str, (*arguments, *CONFIG))]
        variables = environment(self.home, self.settings)
        return subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout

    def ask(self, make, address, user, question, reply="no reply", before=()):
        self.model.script(reply)
        with address.connect("shop", user) as connection:
            for statement in before:
                rows(connection, statement)
            ((sql,),) = rows(connection, "SELECT nl2sql(%s)", [question])
            found = [list(map(str, row)) for row in rows(connection, f"ASK '{question}'")]
        asked = {"make": make, "user": user, "before": before, "question": question}
        self.answers.append(asked | {"sql": sql, "rows": found})


def use_postgres(team, postgres, proxy):
    url = postgres.url("shop")
    team.command("knowledge", "import", url, HERE / "knowledge.toml")
    team.command("extension", "install", url, "--service", f"127.0.0.1:{proxy.port}")
    with proxy.connect("shop") as admin:
        admin.execute("SELECT nl2sql_teach('large orders', 'SELECT 1')")
        admin.execute("SELECT nl2sql_teach('large orders', 'SELECT id FROM orders WHERE id = 1')")
        admin.execute("SELECT nl2sql_teach('forgotten', 'SELECT 2')")
        admin.execute("SELECT nl2sql_forget('forgotten')")
    listed = team.command("pins", "--match", "large orders", "--format", "json")
    team.command("pins", "publish", json.loads(listed)["id"], "--role", "alice")

    def ask(*arguments, **options):
        team.ask("postgresql", proxy, *arguments, **options)

    ask("admin", "how many orders are there?", COUNT)
    ask("admin", "count the orders")
    ask("admin", "large orders")
    follow_up = f"{COUNT} WHERE status = 'open'"
    ask("admin", "THEN only open ones", follow_up, before=["ASK 'how many orders are there?'"])
    ask("admin", "Umsatz für Lyon", "SELECT sum(amount) FROM orders WHERE buyer = 1")
    ask("alice", "our revenue", "SELECT sum(amount) FROM orders WHERE status = 'paid'")
    for question in ("large orders", "best buyers", "all cities"):
        ask("alice", question)
    tenant = ["SET app.tenant = 'north'"]
    ask("admin", "how many orders are there?", "SELECT count(id) FROM orders", before=tenant)
    ask("bob", "how many orders are there?", COUNT)
    ask("bob", "all cities")


def use_others(team, folder):
    file = folder / "shop.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(SCHEMA)
    users = {"sqlite_users": "admin=pass-4-tests,bob=pass-4-tests"}
    with run_proxy(str(file), team.home, *CONFIG, **team.settings | users) as proxy:
        for user in ("admin", "bob"):
            team.ask("sqlite", proxy, user, "how many orders are there?", COUNT)
    (folder / "mariadb").mkdir()
    with run_mysql("mariadb", folder / "mariadb") as server:
        server.create_database("shop", SCHEMA)
        with run_proxy(server.url("shop"), team.home, *CONFIG, **team.settings) as proxy:
            address = MysqlAddress(proxy.port, "mariadb")
            team.ask("mariadb", address, "admin", "how many orders are there?", COUNT)


def dump(postgres, database):
    command = [postgres.programs / "pg_dump", postgres.url(database)]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    (HERE / f"{database}.sql").write_text(re.sub(r"(?m)^--.*\n+", "", text))


def save(name, content):
    (HERE / name).write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_postgres(Path(scratch, "postgres")) as postgres,
        ScriptedModel() as model,
    ):
        postgres.add_library()
        postgres.create_database("store")
        postgres.create_database("shop", f"{SCHEMA} GRANT SELECT ON customers, orders TO PUBLIC")
        settings = {"model_url": model.url, "store_url": postgres.url("store")}
        team, url = Team(model, Path(scratch, "home"), settings), postgres.url("shop")
        with run_proxy(url, team.home, *CONFIG, *HTTP, **settings) as proxy:
            use_postgres(team, postgres, proxy)
            surface = {"routes": routes(proxy), "metrics": metrics(proxy)}
        use_others(team, Path(scratch))
        surface["tools"] = tools(url, environment(team.home, settings))
        surface["flags"] = {
            name: flags(team.command(*name.split(), "-h").decode()) for name in COMMANDS
        }
        scripts = [*ROOT.glob("catalog/**/migrations/*.sql"), ROOT / "pg_extension/nl2sql--1.0.sql"]
        surface["scripts"] = {s.name: hashlib.sha256(s.read_bytes()).hexdigest() for s in scripts}
        (HERE / "backup.jsonl").write_bytes(team.command("store", "export"))
        dump(postgres, "store")
        dump(postgres, "shop")
        save("answers.json", team.answers)
        save("surface.json", surface)


if __name__ == "__main__":
    main()
