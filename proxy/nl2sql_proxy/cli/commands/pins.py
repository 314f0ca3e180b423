"""`nl2sql pins` lists, forgets, restores and publishes pins."""

import asyncio
import getpass
import json
from argparse import Namespace
from collections.abc import Sequence

from nl2sql_engine.memory.pin_admin import PinAdmin, PinRecord
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.cli.output import print_rows
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.logs import printable

_COLUMNS = ("id", "database", "for", "origin", "state", "question")
_DETAILS = ("pinned_at", "origin", "author", "sql", "flag", "retired_at", "retired_because")


def run(arguments: Namespace, settings: Settings) -> None:
    asyncio.run(_run(arguments, settings))


async def _run(arguments: Namespace, settings: Settings) -> None:
    async with open_store(settings) as store:
        pin_admin = PinAdmin(store, _admin())
        match arguments.action:
            case "forget":
                await pin_admin.forget(arguments.id)
                print(f"forgot pin {arguments.id}; nl2sql pins restore {arguments.id} undoes that")
            case "restore":
                print(f"its SQL is in use as pin {(await pin_admin.restore(arguments.id)).id}")
            case "publish":
                pin = await pin_admin.publish(arguments.id, arguments.role)
                print(f"published to {printable(arguments.role)} as pin {pin.id}")
            case "show":
                _print(await pin_admin.history(arguments.id), arguments.format, in_full=True)
            case _:
                filters = {"retired": arguments.all, "flagged": arguments.flagged}
                records = await pin_admin.latest(arguments.last, arguments.match, **filters)
                _print(records, arguments.format, in_full=False)


def _admin() -> str:
    try:
        return f"the admin {getpass.getuser()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return "an admin"


def _print(records: Sequence[PinRecord], format: str, *, in_full: bool) -> None:
    if format == "json":
        for record in records:
            print(json.dumps(record))
    elif in_full:
        _print_history(records)
    else:
        print_rows(_COLUMNS, list(map(_row, records)))


def _state(record: PinRecord) -> str:
    return "retired" if record["retired_at"] else "flagged" if record["flag"] else "in use"


def _row(record: PinRecord) -> list[str]:
    scope = record["scope"]
    tenant = [f"{name}={value}" for name, value in scope.get("settings", {}).items() if value]
    own = ", ".join([*dict.fromkeys([scope.get("login", ""), scope.get("role", "")]), *tenant])
    whom = f"role {record['published_to']}" if record["published_to"] else own
    return [
        str(record["id"]),
        scope["database"],
        whom,
        record["origin"],
        _state(record),
        record["question"],
    ]


def _print_history(records: Sequence[PinRecord]) -> None:
    newest = records[-1]
    lines = [f"{key:17} {newest[key]}" for key in ("question", "published_to") if newest[key]]
    lines.append(f"{'scope':17} {json.dumps(newest['scope'], ensure_ascii=False)}")
    for record in records:
        details = {key: record[key] for key in _DETAILS}
        details["definitions"] = ", ".join(record["definitions"])
        lines += ["", f"pin {record['id']}, {_state(record)}"]
        lines += [f"  {key:15} {text}" for key, text in details.items() if text]
    print(*map(printable, lines), sep="\n")
