"""`nl2sql pins` lists, forgets, restores and publishes pins."""

import asyncio
import getpass
import json
import sys
from argparse import Namespace
from collections.abc import Sequence

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.memory.pin_admin import PinAdmin, PinRecord
from nl2sql_engine.memory.pins import EVERYONE, REPORTED
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.cli.output import counted, print_rows
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at
from nl2sql_proxy.logs import printable
from nl2sql_proxy.publishing import reach_of

_COLUMNS = ("id", "database", "for", "origin", "state", "question")
_DETAILS = (
    "pinned_at",
    "origin",
    "author",
    "model",
    "sql",
    "flag",
    "retired_at",
    "retired_because",
)


def run(arguments: Namespace, settings: Settings) -> None:
    asyncio.run(_run(arguments, settings))


async def _run(arguments: Namespace, settings: Settings) -> None:
    async with open_store(settings) as store:
        pin_admin = PinAdmin(store, _admin())
        match arguments.action:
            case "forget" if arguments.id is None:
                await _forget_many(pin_admin, arguments)
            case "forget":
                if (
                    arguments.model is not None
                    or arguments.table
                    or arguments.match
                    or arguments.dry_run
                ):
                    raise BadInput("forget takes an ID or flags, not both", hint="Leave one out.")
                await pin_admin.forget(arguments.id)
                print(f"forgot pin {arguments.id}; nl2sql pins restore {arguments.id} undoes that")
            case "restore":
                print(f"its SQL is in use as pin {(await pin_admin.restore(arguments.id)).id}")
            case "publish":
                await _publish(pin_admin, arguments, settings)
            case "show":
                _print(await pin_admin.history(arguments.id), arguments.format, in_full=True)
            case _:
                filters = {"retired": arguments.all, "flagged": arguments.flagged}
                records = await pin_admin.latest(arguments.last, arguments.match, **filters)
                _print(records, arguments.format, in_full=False)


async def _forget_many(pin_admin: PinAdmin, arguments: Namespace) -> None:
    model, table, text = arguments.model, arguments.table, arguments.match
    if model is None and not (table or text):
        raise BadInput("forget needs an ID, or --model, --table or --match", hint="Give one.")
    dry_run = arguments.dry_run
    records = await pin_admin.forget_many(model=model, table=table, text=text, dry_run=dry_run)
    if records:
        _print(records, "table", in_full=False)
    done = "would forget" if dry_run else "forgot"
    print(f"{done} {counted(len(records), 'pin')}; verified answers are forgotten only by their ID")


async def _publish(pin_admin: PinAdmin, arguments: Namespace, settings: Settings) -> None:
    role, database = arguments.role, arguments.url and database_at(arguments.url)
    reach = await reach_of(pin_admin, arguments.id, role, database, settings)
    pin = await pin_admin.publish(arguments.id, role)
    whom = "everyone who may run its SQL" if role == EVERYONE else f"the members of {role}"
    lines = [f"published to {role} as pin {pin.id}"]
    lines.append(f"it reaches {whom}" + (f": {', '.join(reach.logins)}" if reach.logins else ""))
    lines.append("each gets it only with the right to read its tables")
    lines.append(f"it is overridden by {'; and by '.join(reach.overridden_by)}")
    if flagged := await pin_admin.flag_similar(pin, reach.logins or ()):
        lines.append(f"flagged, as similar but with other SQL: {', '.join(map(str, flagged))}")
    print(printable(lines[0]))
    lines += [f"warning: {warning}" for warning in reach.warnings]
    print(*map(printable, lines[1:]), sep="\n", file=sys.stderr)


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
    if record["retired_at"]:
        return "reported, retired" if record["flag"].startswith(REPORTED) else "retired"
    return "flagged" if record["flag"] else "in use"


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
