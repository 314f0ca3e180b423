"""Finds user-defined code that the server might pick for an allow-listed name.

Anyone who can create objects can overload a function, operator, type or cast, so the catalog is
asked each time. Only an administrator installs an extension, so its objects are believed.
"""

from collections.abc import Collection, Sequence

from nl2sql_catalog.errors import NotPermitted
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.allowed_functions import is_listed
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.guard import UsedNames, is_system_schema
from nl2sql_engine.databases.postgres.names import Insertions
from nl2sql_engine.databases.postgres.spelling import name_array
from nl2sql_engine.databases.refusals import ALLOW_IT

_USER_MADE = "x.oid >= 16384"
_IN_EXTENSION = (
    "EXISTS (SELECT FROM pg_depend d "
    "WHERE d.classid = x.tableoid AND d.objid = x.oid AND d.deptype = 'e')"
)


# An operator between two types of a user's cannot be picked unless the query can hold such a value.
_REACHES_OPERAND = """(oprleft < 16384 OR oprright < 16384 OR EXISTS (
    WITH RECURSIVE held(type) AS (
        SELECT oid FROM pg_type WHERE typname = ANY({names})
      UNION
        SELECT part FROM held JOIN pg_type t ON t.oid = type, LATERAL (
            SELECT unnest(ARRAY[typelem, typarray, typbasetype])
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
            UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
        ) parts(part)
    ) SELECT FROM held WHERE type IN (oprleft, oprright)))"""


def quick_overloads_query(uses: UsedNames) -> str | None:
    """Returns a query that gives no row if `overloads_query` would find nothing.

    It is far quicker to plan. None means that there is no such shortcut for these names.
    """
    types = {kind.name for kind in uses.types}
    if uses.value_fields or not types <= allowed.TYPES:
        return None
    called = {function.name for function in uses.functions if not function.schema}
    named = [
        ("pg_proc", "proname", called | uses.row_fields),
        ("pg_operator", "oprname", uses.operators),
        ("pg_type", "typname", called | types),
    ]
    parts = [
        f"SELECT FROM pg_catalog.{catalog} WHERE oid OPERATOR(pg_catalog.>) 16383::pg_catalog.oid "
        f"AND {column} OPERATOR(pg_catalog.=) ANY({name_array(names)})"
        for catalog, column, names in named
        if names
    ]
    if types:
        parts.append(
            "SELECT FROM pg_catalog.pg_cast WHERE oid OPERATOR(pg_catalog.>) 16383::pg_catalog.oid"
        )
    return " UNION ALL ".join(parts) or None


def overloads_query(uses: UsedNames) -> str | None:
    """Returns a query for each overload's kind, schema, name, and function or type class."""
    called = {function.name for function in uses.functions if not function.schema}
    cast_to = {kind.name for kind in uses.types}
    parts = []
    if called:
        parts.append(
            f"""SELECT 'function', pronamespace, proname, '' FROM pg_proc x
            WHERE proname = ANY({name_array(called)}) AND {_USER_MADE}
              AND NOT (provolatile = 'i' AND {_IN_EXTENSION})"""
        )
    if fields := uses.row_fields | uses.value_fields:
        takes_row = "(SELECT typtype IN ('c', 'p', 'd') FROM pg_type WHERE oid = proargtypes[0])"
        parts.append(
            f"""SELECT 'field', pronamespace, proname, x.oid::regprocedure::text FROM pg_proc x
            WHERE proname = ANY({name_array(fields)})
              AND pronargs > 0 AND pronargs - pronargdefaults <= 1
              AND (proname = ANY({name_array(uses.value_fields)})
                   OR {_USER_MADE} AND (provariadic <> 0 OR {takes_row}))"""
        )
    if uses.operators:
        held = name_array(cast_to | {table.name for table in uses.tables})
        parts.append(
            f"""SELECT 'operator', oprnamespace, oprname, oprcode::regprocedure::text
            FROM pg_operator x WHERE {_USER_MADE} AND oprcode::oid >= 16384
              AND oprname = ANY({name_array(uses.operators)}) AND NOT {_IN_EXTENSION}
              AND {_REACHES_OPERAND.format(names=held)}"""
        )
    if types := cast_to | uses.value_fields | called:
        parts.append(
            f"""SELECT 'type', typnamespace, typname, typtype::text FROM pg_type x
            WHERE typname = ANY({name_array(types)}) AND typtype <> 'e' AND NOT {_IN_EXTENSION}"""
        )
    if cast_to:
        parts.append(
            f"""SELECT 'cast', 11::oid, t.typname, castfunc::regprocedure::text
            FROM pg_cast x JOIN pg_type t ON t.oid = casttarget
            WHERE {_USER_MADE} AND castfunc >= 16384 AND t.typname = ANY({name_array(cast_to)})
              AND NOT {_IN_EXTENSION}"""
        )
    return (
        f"""SELECT kind, (SELECT nspname FROM pg_namespace WHERE oid = schema), name, detail
        FROM ({" UNION ALL ".join(parts)}) rival(kind, schema, name, detail)"""
        if parts
        else None
    )


def resolve_overloads(
    uses: UsedNames,
    overloads: Rows,
    search_path: Sequence[str],
    extra: Collection[TableName],
    *,
    hand_written: bool,
) -> Insertions:
    """Ties overloaded built-in functions to pg_catalog, and refuses what cannot be tied."""
    overloaded = set()
    for kind, schema, name, detail in overloads:
        built_in = schema == "pg_catalog"
        on_path = built_in or schema in search_path or schema.startswith("pg_temp")
        if kind == "type" and not (hand_written and is_system_schema(schema)):
            _check_type(uses, TableName(schema, name), detail, on_path)
        if not on_path:
            continue
        if kind in ("function", "type"):  # A type's name works as a function, too.
            overloaded |= {name} if kind == "function" or not built_in else set()
        elif not (built_in and kind == "field" and name in allowed.FUNCTIONS):
            function = detail.partition("(")[0].replace('"', "")
            owner, _, bare = function.rpartition(".")
            if function not in map(str, extra) and not is_listed(TableName(owner, bare), extra):
                raise NotPermitted(
                    f"the {kind} {name} may call the function {function}, which is not allowed",
                    hint=ALLOW_IT,
                )
    return [
        (function.location, "pg_catalog.")
        for function in uses.functions
        if not function.schema and function.name in overloaded
    ]


def _check_type(uses: UsedNames, found: TableName, typtype: str, on_path: bool) -> None:
    """Refuses a cast to an unlisted type, since its input or a domain's checks run code."""
    meant = any(
        kind.name == found.name and (kind.schema == found.schema if kind.schema else on_path)
        for kind in uses.types
    ) or (on_path and found.name in uses.value_fields and typtype != "c")
    # A table named "date" has a row type, but the built-in type comes first.
    harmless = found.name in allowed.TYPES and (found.schema == "pg_catalog" or typtype == "c")
    if meant and not harmless:
        raise NotPermitted(f"a cast to {found.name} is not allowed", hint="Use a standard type.")
