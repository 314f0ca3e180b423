"""Exports and imports what users would miss of a store, as JSON lines: a header, rows, a count."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import IO, TYPE_CHECKING, Any

import asyncpg

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_catalog.store.migrate import migrations
from nl2sql_catalog.store.store import Store

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

OPENING = '{"format": "nl2sql-store"'
_ALWAYS_COUNTED = {
    "pins": "id",
    "knowledge": "imported_at",
    "extensions": "name",
    "audit": "asked_at, id",
}
TABLES = _ALWAYS_COUNTED | {"shapes": "last_seen, shape", "forgotten": "id", "answers": "id"}
"""The tables in a backup, each with the order of its rows."""
ROWS_AT_ONCE = 1000
DISPLACED = "pins kept as history, since the store had another in use"

_GIVEN = "json_populate_recordset(NULL::nl2sql.{table}, $1)"
_COPY = (
    "INSERT INTO nl2sql.{table} ({columns}) SELECT {columns} FROM {given} ON CONFLICT DO NOTHING"
)
# A pin keeps its number if that is free. One that has been forgotten here stays forgotten.
_COPY_PINS = """WITH added AS (
    INSERT INTO nl2sql.pins (id, retired_at, retired_because, {columns}) OVERRIDING SYSTEM VALUE
    SELECT CASE WHEN EXISTS (SELECT FROM nl2sql.pins WHERE id = given.id)
                THEN nextval('nl2sql.pins_id_seq') ELSE id END,
           CASE WHEN is_displaced THEN now() ELSE retired_at END,
           CASE WHEN is_displaced THEN $2 ELSE retired_because END, {columns}
    FROM {given} given, LATERAL (SELECT given.retired_at IS NULL AND EXISTS (
        SELECT FROM nl2sql.pins WHERE key = given.key AND retired_at IS NULL
        AND published_to = coalesce(given.published_to, ''))) rival(is_displaced)
    WHERE NOT EXISTS (SELECT FROM nl2sql.pins WHERE (key, pinned_at) = (given.key, given.pinned_at))
    RETURNING retired_because)
SELECT count(*), count(*) FILTER (WHERE retired_because = $2) FROM added"""
# What was retired or flagged there is so here, and a person's answer goes before the model's.
_MAKE_WAY = """UPDATE nl2sql.pins SET retired_at = given.retired_at,
    retired_because = given.retired_because, flag = coalesce(nullif(given.flag, ''), pins.flag)
FROM {given} given
WHERE (pins.key, pins.pinned_at) = (given.key, given.pinned_at) AND pins.retired_at IS NULL"""
_OUTRANK = """UPDATE nl2sql.pins
SET retired_at = now(), retired_because = 'a verified answer was imported' FROM {given} given
WHERE (pins.key, pins.published_to) = (given.key, given.published_to)
  AND pins.retired_at IS NULL AND pins.origin IN ('model', 'paraphrase')
  AND given.retired_at IS NULL AND given.origin NOT IN ('model', 'paraphrase')
  AND NOT EXISTS (SELECT FROM nl2sql.pins WHERE (key, pinned_at) = (given.key, given.pinned_at))"""
_NUMBER_PAST = """SELECT setval('nl2sql.pins_id_seq', greatest(last_value, $1))
FROM nl2sql.pins_id_seq"""
_WHY_DISPLACED = "another was in use when it was imported"


async def export_store(store: Store, file: IO[str]) -> Counter[str]:
    counts = Counter(dict.fromkeys(_ALWAYS_COUNTED, 0))
    async with (
        store.connection(is_bulk=True) as connection,
        connection.transaction(isolation="repeatable_read", readonly=True),
    ):
        await connection.execute("SET LOCAL extra_float_digits = 3; SET LOCAL TimeZone = 'UTC'")
        file.write(f'{OPENING}, "version": {len(migrations())}}}\n')
        for table, order in TABLES.items():
            query = f"SELECT to_json({table}) FROM nl2sql.{table} ORDER BY {order}"
            async for (row,) in connection.cursor(query, prefetch=ROWS_AT_ONCE):
                file.write(json.dumps({"table": table, "row": json.loads(row)}) + "\n")
                counts[table] += 1
    file.write(json.dumps({"rows": counts.total()}) + "\n")
    return counts


async def import_store(store: Store, lines: Iterable[bytes]) -> Counter[str]:
    """Adds what the store lacks, all or nothing. Returns how much that was."""
    lines = filter(bytes.strip, lines)
    _check_header(next(lines, b""))
    counts = Counter(dict.fromkeys(_ALWAYS_COUNTED, 0))
    async with store.connection(is_bulk=True) as connection, connection.transaction():
        await connection.execute("LOCK nl2sql.pins IN EXCLUSIVE MODE")  # Readers go on.
        for table, records in groupby(_records(lines), key=lambda record: record["table"]):
            while rows := [record["row"] for record in islice(records, ROWS_AT_ONCE)]:
                try:
                    counts.update(await _add(connection, table, rows))
                except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError) as error:
                    raise _damaged(f"a row of {table} is unusable ({error.sqlstate})") from None
    return counts


async def _add(connection: StoreConnection, table: str, rows: list[Any]) -> dict[str, int]:
    """Inserts rows into a table. Columns that an older release lacked get their defaults."""
    shape = await connection.prepare(f"SELECT * FROM nl2sql.{table}")
    names = [column.name for column in shape.get_attributes() if column.name in rows[0]]
    if len(names) < len(rows[0]) or not names:
        raise _damaged(f"a row of {table} has other columns")
    given = _GIVEN.format(table=table)
    if table != "pins":
        query = _COPY.format(table=table, columns=", ".join(names), given=given)
        return {table: int((await connection.execute(query, json.dumps(rows))).split()[-1])}
    columns = ", ".join(n for n in names if n not in ("id", "retired_at", "retired_because"))
    highest = await connection.fetchval(f"SELECT max(id) FROM {given}", json.dumps(rows))
    await connection.execute(_NUMBER_PAST, highest)
    for statement in (_MAKE_WAY, _OUTRANK):
        await connection.execute(statement.format(given=given), json.dumps(rows))
    query = _COPY_PINS.format(columns=columns, given=given)
    ((added, displaced),) = await connection.fetch(query, json.dumps(rows), _WHY_DISPLACED)
    return {table: added} | ({DISPLACED: displaced} if displaced else {})


def _check_header(line: bytes) -> None:
    match _parsed(line):
        case {"format": "nl2sql-store", "version": int(version)} if version > len(migrations()):
            raise Nl2sqlError(
                f"the backup has version {version}, and this release knows {len(migrations())}",
                hint="Upgrade nl2sql. The store was left untouched.",
            )
        case {"format": "nl2sql-store", "version": int()}:
            return
    raise BadInput("that is no backup of a store", hint="Make one with nl2sql store export.")


def _records(lines: Iterator[bytes]) -> Iterator[dict[str, Any]]:
    for count, line in enumerate(lines):
        match record := _parsed(line):
            case {"table": str(table), "row": dict()} if table in TABLES:
                yield record
            case {"rows": total} if total == count and next(lines, None) is None:
                return
            case _:
                raise _damaged(f"line {count + 2} is not what it should be")
    raise _damaged("its end is missing")


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _damaged(how: str) -> Nl2sqlError:
    return Nl2sqlError(
        f"the backup is damaged: {how}", hint="Nothing was imported. Export it again."
    )
