"""`nl2sql audit` prints the latest records of the audit log."""

import asyncio
import json
from argparse import Namespace
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.audit.search import AuditFilter, latest_records
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.cli.output import print_rows
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.logs import printable

_COLUMNS = ("id", "asked_at", "login", "database", "outcome", "sqlstate", "seconds", "question")


def run(arguments: Namespace, settings: Settings) -> None:
    wanted = AuditFilter(
        id=arguments.id,
        login=arguments.login,
        since=arguments.since,
        until=arguments.until,
        failed=arguments.failed or None,
    )
    records = asyncio.run(_read(settings, wanted, arguments.last))
    if arguments.id and not records:
        raise Nl2sqlError(
            f"there is no audit record {printable(arguments.id)}",
            hint="Use the home or [store] url of the proxy that answered it.",
        )
    if arguments.format == "json":
        for record in records:
            print(json.dumps(record))
    elif arguments.id:
        for key, value in records[0].items():
            print(f"{key:14} {printable(_text(value))}")
    else:
        columns = (*_COLUMNS, "message") if arguments.failed else _COLUMNS
        print_rows(columns, [[_text(record[key]) for key in columns] for record in records])


def _text(value: object) -> str:
    return "" if value is None else str(value)


async def _read(settings: Settings, wanted: AuditFilter, count: int) -> list[dict[str, Any]]:
    async with open_store(settings) as store:
        return (await latest_records(store, wanted, count))[::-1]
