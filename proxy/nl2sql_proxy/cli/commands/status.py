"""`nl2sql status` shows what the running proxies are doing."""

import json
from argparse import Namespace

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.system.folders import home_folder
from nl2sql_proxy.cli.output import print_rows
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.status import read_statuses

_PARTS = {
    "connections": "Connections",
    "questions": "Questions in flight",
    "models": "Models",
    "indexes": "Indexes",
}


def run(arguments: Namespace, settings: Settings) -> None:
    if not (statuses := read_statuses()):
        raise Nl2sqlError(
            f"no proxy is running with the home {home_folder()}",
            hint="Run this on the proxy's machine, as its user and with its NL2SQL_HOME.",
        )
    for status in statuses:
        if arguments.format == "json":
            print(json.dumps(status))
            continue
        print(
            f"{status['listen']}, in front of {status['database']}: process {status['pid']}, "
            f"running for {status['seconds']} s; the engine is {status['engine']}"
        )
        for part, title in _PARTS.items():
            rows = status[part]
            print(f"\n{title}: {len(rows)}")
            if rows:
                print_rows(list(rows[0]), [list(map(_text, row.values())) for row in rows])
        print()


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return "" if cell is None else str(cell)
