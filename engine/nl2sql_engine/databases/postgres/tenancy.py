"""Decides whether a scope tells apart all callers who see different rows of some tables."""

import re
from collections.abc import Collection, Sequence

from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.guard import Name, inspect

_SETTING = re.compile(r"current_setting\s*\(\s*'([\w.]+)'\s*(?:::\s*text\s*)?[,)]", re.IGNORECASE)


def definitions_query(tables: Sequence[TableName]) -> str:
    """Returns a query for the kind, name and SQL of all that decides the tables' rows.

    The SQL is null where we cannot read it.
    """
    roots = ", ".join(f"({literal(identifier(*table))}::regclass::oid)" for table in tables)
    return f"""
    WITH RECURSIVE reach(class, object) AS (
        SELECT 'pg_class'::regclass::oid, root FROM (VALUES {roots}) roots(root)
      UNION
        SELECT d.refclassid, d.refobjid FROM reach
        JOIN (SELECT tableoid, oid, polrelid FROM pg_policy
              UNION ALL SELECT tableoid, oid, ev_class FROM pg_rewrite) rule(class, object, owner)
          ON reach.class = 'pg_class'::regclass AND rule.owner = reach.object
        JOIN pg_depend d ON (d.classid, d.objid) = (rule.class, rule.object)
    )
    SELECT 'policy', polname, 'SELECT ' || coalesce(pg_get_expr(polqual, polrelid), 'true')
    FROM reach JOIN pg_policy ON polrelid = object AND class = 'pg_class'::regclass
    WHERE polcmd IN ('r', '*')
    UNION ALL
    SELECT 'view', relname, pg_get_viewdef(oid)
    FROM reach JOIN pg_class x ON (x.tableoid, x.oid) = (class, object) WHERE relkind IN ('v', 'f')
    UNION ALL
    SELECT 'function', proname, CASE WHEN lanname = 'sql' THEN prosrc END
    FROM reach JOIN pg_proc x ON (x.tableoid, x.oid) = (class, object)
    JOIN pg_language l ON l.oid = prolang
    UNION ALL
    SELECT 'operator', oprname, NULL
    FROM reach JOIN pg_operator x ON (x.tableoid, x.oid) = (class, object)
    JOIN pg_proc p ON p.oid = oprcode WHERE p.provolatile <> 'i'"""


def follows_settings(definitions: Rows, settings: Collection[str]) -> bool:
    """True only if the definitions read nothing but rows, the role and these settings."""
    own_functions = {name for kind, name, _ in definitions if kind == "function"}
    known = allowed.RULE_FUNCTIONS | own_functions
    for kind, _, sql in definitions:
        try:
            uses = inspect(sql or "")
        except Nl2sqlError:
            return False
        called = [function.name for function in uses.functions]
        read = [setting.lower() for setting in _SETTING.findall(sql)]
        # The server records no dependencies for the body of a function.
        hides_more = kind == "function" and (
            uses.tables or not all(map(_is_built_in, uses.functions))
        )
        reads_catalog = any(table.name.startswith("pg_") for table in uses.tables)
        if hides_more or reads_catalog or not known.issuperset(called):
            return False
        if len(read) != called.count("current_setting") or not set(settings).issuperset(read):
            return False
    return True


def _is_built_in(function: Name) -> bool:
    return function.schema in (None, "pg_catalog") and function.name in allowed.RULE_FUNCTIONS
