"""`nl2sql audit` prints the latest records of the audit log."""

import asyncio
import json
from argparse import Namespace
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.audit.log import AuditLog
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.cli.output import print_rows
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.logs import printable

_COLUMNS = ("id", "asked_at", "login", "database", "outcome", "sqlstate", "seconds", "question")


def run(arguments: Namespace, settings: Settings) -> None:
    records = asyncio.run(_read(settings, arguments.last, arguments.id))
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
        print_rows(_COLUMNS, [[_text(record[key]) for key in _COLUMNS] for record in records])


def _text(value: object) -> str:
    return "" if value is None else str(value)


async def _read(settings: Settings, count: int, id: str | None) -> list[dict[str, Any]]:
    async with open_store(settings) as store:
        return await AuditLog(store, settings.source.name, settings.audit).latest(count, id)
