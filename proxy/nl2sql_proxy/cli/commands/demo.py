"""`nl2sql demo` starts a sample database behind the proxy, and asks it some questions."""

import asyncio
import logging
import os
import signal
import sys
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

import uvloop

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.embedded.server import EmbeddedServer
from nl2sql_catalog.options import SourceOptions
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.model.embedded.weights import fetch_weights
from nl2sql_proxy.cli.demo.shop import TENANTS, open_shop
from nl2sql_proxy.config.settings import HttpOptions, Settings
from nl2sql_proxy.databases.postgres import PostgresDatabase
from nl2sql_proxy.serving import serving

log = logging.getLogger(__name__)

ACME, GLOBEX = TENANTS
TOUR = [
    (ACME, "how many orders were returned?"),
    (GLOBEX, "how many orders were returned?"),
    (ACME, "ASK 'top 5 customers by revenue'"),
    (
        ACME,
        "SELECT * FROM nl2sql_ask('number of customers in each country') ORDER BY 2 DESC LIMIT 3",
    ),
]
INVITATION = f"""
Your turn. End each line with a semicolon; \\q leaves.
  which products cost more than 200?;
  EXPLAIN ASK 'average order total by status';
  \\c - {GLOBEX}      (the other tenant: same tables, other rows)

While psql is open, the console is at {{console}}
Sign in as {ACME} (an admin) or {GLOBEX}, with the password {{password}}
"""


@dataclass(frozen=True)
class Psql:
    """The psql program, connected to the demo's proxy."""

    program: Path
    proxy: PostgresUrl

    async def run(self, login: str, *options: str) -> int:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        process = await asyncio.create_subprocess_exec(
            self.program,
            "-X",
            "-h",
            self.proxy.host,
            "-p",
            str(self.proxy.port),
            "-U",
            login,
            "-d",
            self.proxy.database,
            *options,
            env=environment | {"PGPASSWORD": self.proxy.password or ""},
        )
        return await process.wait()


def run(arguments: Namespace, settings: Settings) -> int:
    server = EmbeddedServer(home_folder() / "demo", programs=settings.store.programs)
    programs = server.programs()
    if not settings.model.url:
        fetch_weights(settings.model.name)
    try:
        # Rows go to no model on another machine, unless the settings say so.
        summaries = settings.http.summaries or not settings.model.url
        http = HttpOptions("127.0.0.1:0", admins=(ACME,), summaries=summaries)
        settings = replace(settings, source=SourceOptions("demo"), http=http)
        return uvloop.run(_demo(server.join(), server.folder, programs, settings, arguments.once))
    finally:
        server.leave()


async def _demo(
    superuser: PostgresUrl, folder: Path, programs: Path, settings: Settings, once: bool
) -> int:
    url = await open_shop(superuser, folder)
    async with serving(PostgresDatabase(url), settings, "127.0.0.1:0") as running:
        log.info("the proxy listens on %s:%d", running.host, running.port)
        log.info("the console is at %s", running.console)
        log.info("%s and %s share the shop's tables under row-level security", *TENANTS)
        psql = Psql(programs / "psql", replace(url, host=running.host, port=running.port))
        failures, interrupted = 0, asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)  # psql acts.
        for login, statement in TOUR:
            print(f"\n{login}=> {statement};", flush=True)
            failures += await psql.run(login, "--pset=pager=off", "-c", statement) != 0
            if interrupted.is_set():
                return 128 + signal.SIGINT
        if once:
            return int(failures > 0)
        print(INVITATION.format(console=running.console, password=url.password), file=sys.stderr)
        await psql.run(ACME, "--set=PROMPT1=%n%R%# ", "--set=PROMPT2=%n%R%# ")
    return 0
