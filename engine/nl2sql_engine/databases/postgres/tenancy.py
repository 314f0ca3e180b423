"""Decides whether a scope tells apart all callers who see different rows of some tables."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pglast

from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.guard import UsedNames, inspect
from nl2sql_engine.databases.postgres.spelling import name_array

_SETTING = re.compile(r"current_setting\s*\(\s*'([\w.]+)'\s*(?:::\s*text\s*)?[,)]", re.IGNORECASE)
_ASSIGNED = re.compile(r"\w+\s*:?=")
# The parts of PL/pgSQL that run nothing but the expressions within them, and catch no error.
# A record is not among them, since the parser leaves out the expression that it starts with.
_PLAIN_PARTS = frozenset(
    f"PLpgSQL_{name}"
    for name in (
        *("function", "var", "row", "type", "expr", "if_elsif", "case_when"),
        *("stmt_block", "stmt_assign", "stmt_if", "stmt_case", "stmt_return", "stmt_execsql"),
        *("stmt_return_query", "stmt_return_next", "stmt_perform", "stmt_raise", "raise_option"),
    )
)


def definitions_query(tables: Sequence[TableName], functions: Collection[str] = ()) -> str:
    """Returns a query for the kind, name and SQL of all that decides the tables' rows.

    The SQL is null where we cannot read it. The server records no dependencies for the body of a
    function, so every table and function whose name it holds comes too, marked as a guess.
    """
    roots = ", ".join(f"({literal(identifier(*table))}::regclass::oid)" for table in tables)
    return f"""
    WITH RECURSIVE named(class, object, name) AS (
        SELECT tableoid, oid, relname FROM pg_class
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
          AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
        UNION ALL SELECT tableoid, oid, proname FROM pg_proc
        WHERE pronamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
    ), reach(class, object, is_guess) AS (
        SELECT 'pg_class'::regclass::oid, root, false FROM (VALUES {roots}) roots(root)
        UNION SELECT class, object, false FROM named
        WHERE class = 'pg_proc'::regclass AND name = ANY({name_array(functions)})
      UNION
        SELECT next.* FROM reach, LATERAL (
            SELECT d.refclassid, d.refobjid, is_guess AND d.refclassid = 'pg_class'::regclass
            FROM (SELECT tableoid, oid, polrelid FROM pg_policy UNION ALL
                  SELECT tableoid, oid, ev_class FROM pg_rewrite) rule(class, object, owner)
            JOIN pg_depend d ON (d.classid, d.objid) = (rule.class, rule.object)
            WHERE reach.class = 'pg_class'::regclass AND rule.owner = reach.object
          UNION ALL
            SELECT named.class, named.object, true FROM pg_proc p, named
            WHERE (p.tableoid, p.oid) = (reach.class, reach.object)
              AND lower(name) = ANY(regexp_split_to_array(lower(prosrc), '[^[:alnum:]_$]+'))) next
    )
    SELECT 'policy', relname,
           'SELECT ' || coalesce(pg_get_expr(polqual, polrelid), 'true'), is_guess::int
    FROM reach JOIN pg_policy ON polrelid = object AND class = 'pg_class'::regclass
    JOIN pg_class x ON x.oid = polrelid
    WHERE polcmd IN ('r', '*')
    UNION ALL
    SELECT 'relation', relname,
           CASE WHEN relkind IN ('v', 'f') THEN pg_get_viewdef(oid) ELSE 'SELECT' END, is_guess::int
    FROM reach JOIN pg_class x ON (x.tableoid, x.oid) = (class, object)
    UNION ALL
    SELECT lanname || ' function', proname, CASE
        WHEN pronargdefaults > 0 THEN NULL
        WHEN lanname IN ('c', 'internal') AND provolatile = 'i' AND prokind <> 'a' THEN 'SELECT'
        WHEN lanname = 'sql' THEN prosrc WHEN lanname = 'plpgsql' THEN pg_get_functiondef(x.oid)
        END, is_guess::int
    FROM reach JOIN pg_proc x ON (x.tableoid, x.oid) = (class, object)
    JOIN pg_language l ON l.oid = prolang
    UNION ALL
    SELECT 'temporary table', relname, NULL, 1 FROM pg_class
    WHERE relnamespace = pg_my_temp_schema()
    UNION ALL
    SELECT 'operator', oprname, NULL, 0
    FROM reach JOIN pg_operator x ON (x.tableoid, x.oid) = (class, object)
    JOIN pg_proc p ON p.oid = oprcode WHERE p.provolatile <> 'i'
    UNION ALL
    SELECT kind, name, NULL, 1 FROM pg_proc p JOIN (
        SELECT oprcode::oid, 'indirect call', 'operator ' || oprname
        FROM pg_operator WHERE oid >= 16384
        UNION ALL SELECT castfunc, 'cast', 'cast to ' || typname
        FROM pg_cast c JOIN pg_type t ON t.oid = casttarget WHERE c.oid >= 16384
        UNION ALL SELECT castfunc, 'cast', 'implicit cast'
        FROM pg_cast WHERE oid >= 16384 AND castcontext <> 'e'
    ) indirect(function, kind, name) ON p.oid = function
    WHERE provolatile <> 'i' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e'))
    UNION ALL
    SELECT DISTINCT 'indirect call', ('field ' || proname)::name, NULL, 1 FROM pg_proc
    WHERE oid < 16384 AND provolatile <> 'i' AND pronargs > 0 AND pronargs - pronargdefaults <= 1"""


def follows_settings(definitions: Rows, settings: Collection[str]) -> bool:
    """True only if the definitions read nothing but rows, the role and these settings."""
    functions = {name for kind, name, *_ in definitions if kind.endswith("function")}
    relations = {name for kind, name, *_ in definitions if kind == "relation"}
    casts = {name for kind, name, *_ in definitions if kind == "cast"}
    waiting: list[tuple[str, str | None]] = []
    guesses: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
    for kind, name, text, is_guess in definitions:
        (guesses[name] if is_guess == "1" else waiting).append((kind, text))
    while waiting:
        kind, text = waiting.pop()
        try:
            queries = list(_queries_in(text)) if kind == "plpgsql function" and text else [text]
            inspected = [(sql, inspect(sql or "")) for sql in queries]
        except (Nl2sqlError, pglast.Error, ValueError):
            return False
        if _may_cast_unseen(kind, inspected, casts):
            return False
        for sql, uses in inspected:
            called = [function.name for function in uses.functions]
            fields = uses.row_fields | uses.value_fields  # Each may be a call too.
            for name in (*called, *fields, *(table.name for table in uses.tables)):
                waiting += guesses.pop(name, [])
            if kind.endswith("function"):  # Elsewhere the server's dependencies tell of these.
                indirect = [f"operator {name}" for name in uses.operators]
                indirect += [f"field {name}" for name in uses.value_fields]
                if any(name in guesses for name in indirect):
                    return False
            read = [setting.lower() for setting in _SETTING.findall(sql or "")]
            # A table that the catalog lacks may be a temporary one, and differ by session.
            is_unknown = any(
                table.name.startswith("pg_")
                or (table.schema or "").startswith("pg_temp")
                or (kind.endswith("function") and table.name not in relations)
                for table in uses.tables
            )
            if is_unknown or not (allowed.RULE_FUNCTIONS | functions).issuperset(called):
                return False
            if len(read) != called.count("current_setting") or not set(settings).issuperset(read):
                return False
    return True


def _may_cast_unseen(
    kind: str, queries: Sequence[tuple[str | None, UsedNames]], casts: Collection[str]
) -> bool:
    """True if a definition may apply one of these casts without the server recording that use.

    The casts are the user's own whose result can depend on the session. The name "implicit cast"
    stands for assignment casts too.
    """
    # Such functions as to_json look for a cast only when they run.
    if "cast to json" in casts and any("json" in (sql or "").lower() for sql, _ in queries):
        return True
    if not casts or kind not in ("sql function", "plpgsql function"):
        return False
    named = [cast.name for _, uses in queries for cast in uses.types]
    # The catalog calls `text[]` `_text`, and the parser calls it `text`.
    names_a_target = any(f"cast to {n}" in casts or f"cast to _{n}" in casts for n in named)
    # A type of the user's may be a domain, a row or an array that holds a cast's target.
    return "implicit cast" in casts or names_a_target or not allowed.TYPES.issuperset(named)


def _queries_in(definition: str) -> Iterator[str]:
    """Yields a PL/pgSQL function's expressions as queries. It raises ValueError for other code."""
    waiting: list[Any] = [pglast.parse_plpgsql(definition)]
    while waiting:
        if isinstance(node := waiting.pop(), list):
            waiting += node
        elif isinstance(node, dict):
            if any(key.startswith("PLpgSQL_") and key not in _PLAIN_PARTS for key in node):
                raise ValueError("it has a statement that we do not follow")
            if "dynquery" in node:
                raise ValueError("it runs dynamic SQL")
            if expression := node.get("PLpgSQL_expr"):
                text, mode = expression["query"], expression.get("parseMode", 0)
                is_assignment = mode > 2 and _ASSIGNED.match(text)
                text = text[is_assignment.end() :] if is_assignment else text
                yield f"SELECT {text}" if mode else text
            else:
                waiting += node.values()
