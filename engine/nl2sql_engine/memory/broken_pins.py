"""Flags the pins that a change of the schema breaks, before anyone asks their questions."""

import asyncio
import json
from collections.abc import Collection, Mapping

from sqlglot import exp

from nl2sql_catalog.schema import Place, Table, TableName
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.words import has_name
from nl2sql_engine.caller import Scope
from nl2sql_engine.databases.lineage import Lineage
from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.databases.select_scope import QueryContext

BROKEN = "the schema no longer has "
Tables = Mapping[TableName, Table]

_READING = """SELECT id, sql, tables FROM nl2sql.pins
    WHERE scope @> $1 AND retired_at IS NULL AND flag NOT LIKE '%' || $3 || '%'
      AND EXISTS (SELECT FROM jsonb_array_elements(tables) name WHERE name = ANY($2::jsonb[]))"""
_FLAG = "UPDATE nl2sql.pins SET flag = concat_ws('; ', nullif(flag, ''), $2::text) WHERE id = $1"
_FLAGGED = f"""SELECT id, flag FROM nl2sql.pins
    WHERE scope @> $1 AND retired_at IS NULL AND flag LIKE '{BROKEN}%'"""


async def flag_broken(
    store: Store, database: Scope, dialect: str, before: Tables, now: Tables
) -> None:
    """Flags the pins that name what has gone, and clears the flags of those that fit again."""
    had, has = _places(before), _places(now)
    gone = {(table, column) for table, column in had - has if table in now or not column}
    if not (gone or has - had):
        return
    async with store.connection(is_bulk=True) as connection:
        present = set(map(_name, has))
        for id, flag in await connection.fetch(_FLAGGED, database.json):
            if present.issuperset(flag.removeprefix(BROKEN).split(", ")):
                await connection.execute("UPDATE nl2sql.pins SET flag = '' WHERE id = $1", id)
        changed = [json.dumps(table) for table in {table for table, _ in gone}]
        for id, sql, listed in await connection.fetch(_READING, database.json, changed, BROKEN):
            names = [TableName(*name) for name in json.loads(listed)]
            context = QueryContext(dialect, [before[n] for n in names if n in before], str)
            own = [place for place in gone if place[0] in names]
            if used := await asyncio.to_thread(_used, own, sql, context):
                await connection.execute(_FLAG, id, BROKEN + ", ".join(sorted(map(_name, used))))


def _places(tables: Tables) -> set[Place]:
    columns = {(name, column.name) for name, table in tables.items() for column in table.columns}
    return columns | {(name, "") for name in tables}


def _name(place: Place) -> str:
    return f"{place[0]}.{place[1]}".removesuffix(".")


def _used(places: Collection[Place], sql: str, context: QueryContext) -> list[Place]:
    named = [place for place in places if not place[1] or has_name(sql, place[1])]
    query = next(readings(sql, context.dialect), (None,))[0] if named else None
    if query is None or any(join.args.get("using") for join in query.find_all(exp.Join)):
        return named
    origins = (origin for c in query.find_all(exp.Column) for origin in Lineage(context).of(c))
    read = {(table.name, name) for node, name in origins if (table := context.table(node))}
    return [
        (table, column) for table, column in named if not column or (table, column.lower()) in read
    ]
