"""`nl2sql demo` starts a sample database behind the proxy, and asks it some questions."""

import asyncio
import logging
import os
import signal
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import uvloop

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.embedded.server import EmbeddedServer
from nl2sql_catalog.options import SourceOptions
from nl2sql_catalog.system.background import FULL_PRIORITY
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.learning.store import ObservationStore
from nl2sql_engine.model.embedded.weights import fetch_weights
from nl2sql_engine.options import ONLY_FOR_TRYING
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.cli.commands.knowledge import check_file
from nl2sql_proxy.cli.demo.psql import Psql
from nl2sql_proxy.cli.demo.shop import FOLDER, open_shop
from nl2sql_proxy.cli.demo.tour import ACME, GLOBEX, Tour
from nl2sql_proxy.config.settings import HttpOptions, Settings
from nl2sql_proxy.databases.postgres import PostgresDatabase
from nl2sql_proxy.serving import serving

log = logging.getLogger(__name__)

INVITATION = f"""
Your turn. End each line with a semicolon; \\q leaves.
  which products cost more than 200?;
  EXPLAIN ASK 'average order total by status';
  \\c - {GLOBEX}      (the other tenant: same tables, other rows)

While psql is open, the console is at {{console}}
Sign in as {ACME} (an admin) or {GLOBEX}, with the password {{password}}
"""


def run(arguments: Namespace, settings: Settings) -> int:
    os.environ[FULL_PRIORITY] = "1"
    server = EmbeddedServer(home_folder() / "demo", programs=settings.store.programs)
    programs = server.programs()
    if not settings.model.url:
        fetch_weights(settings.model.name)
    try:
        # Rows go to no model on another machine, unless the settings say so.
        summaries = settings.http.summaries or not settings.model.url
        settings = replace(
            settings,
            source=SourceOptions("demo"),
            http=HttpOptions("127.0.0.1:0", admins=(ACME,), summaries=summaries),
            learn=replace(settings.learn, traffic=True),
        )
        return uvloop.run(_demo(server.join(), server.folder, programs, settings, arguments.once))
    finally:
        server.leave()


async def _demo(
    superuser: PostgresUrl, folder: Path, programs: Path, settings: Settings, once: bool
) -> int:
    database = PostgresDatabase(url := await open_shop(superuser, folder))
    async with (
        serving(database, settings, "127.0.0.1:0") as running,
        open_store(settings) as store,
    ):
        log.info("the proxy listens on %s:%d", running.host, running.port)
        await check_file(database, settings, FOLDER / "knowledge.toml", keep=True)
        psql = Psql(programs / "psql", replace(url, host=running.host, port=running.port))
        observations = ObservationStore(store, database.dialect(settings).source)
        touring = asyncio.create_task(Tour(psql, observations).run())
        # Once the tour has ended, only psql acts on Ctrl-C.
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, touring.cancel)
        await asyncio.wait([touring])
        if touring.cancelled():
            return 128 + signal.SIGINT
        touring.result()
        if not settings.model.url:
            print(f"Note: {ONLY_FOR_TRYING}", flush=True)
        if not once:
            invitation = INVITATION.format(console=running.console, password=url.password)
            print(invitation, file=sys.stderr)
            await psql.run(ACME, "--set=PROMPT1=%n%R%# ", "--set=PROMPT2=%n%R%# ")
    return 0
