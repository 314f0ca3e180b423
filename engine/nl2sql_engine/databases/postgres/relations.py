"""Asks the catalog what a policy must know of tables and views."""

import json
from collections.abc import Iterable

from nl2sql_catalog.databases.postgres.catalog_sql import USER_RELATION
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.policy import Relation
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.spelling import name_array
from nl2sql_engine.options import possible_names

_READABLE_KINDS = "('r', 'p', 'v', 'm', 'f', 'S')"
_KNOWN_FUNCTIONS = name_array(allowed.RULE_FUNCTIONS)

# A view's stored tree is searched, because pg_depend omits what is built in, such as query_to_xml.
_RELATIONS = """
WITH RECURSIVE reach(root, oid) AS (
    SELECT c.oid, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {roots}
  UNION
    SELECT root, next FROM reach, LATERAL (
        SELECT inhparent FROM pg_inherits WHERE inhrelid = reach.oid
        UNION ALL SELECT inhrelid FROM pg_inherits JOIN pg_class part ON part.oid = inhrelid
        WHERE inhparent = reach.oid AND (relkind <> 'r' OR NOT relispartition OR {is_sought})
        UNION ALL SELECT found[1]::oid
        FROM pg_rewrite, regexp_matches(ev_action::text, ':relid ([0-9]+)', 'g') found
        WHERE ev_class = reach.oid AND ev_type = '1' AND reach.oid >= 16384
    ) step(next)
), reached AS (
    SELECT root, json_agg(json_build_array(nspname, relname) ORDER BY c.oid) AS tables,
           bool_or(c.oid < 16384 OR relkind IN ('f', 'S') OR EXISTS (
               SELECT FROM pg_rewrite,
                   regexp_matches(ev_action::text, ':[a-z]*f(?:unc|no)id ([0-9]+)', 'g') found,
                   pg_proc p
               WHERE ev_class = c.oid AND ev_type = '1' AND c.oid >= 16384 AND p.oid = found[1]::oid
                 AND CASE WHEN p.oid < 16384
                     THEN provolatile <> 'i' AND proname <> ALL({known})
                          AND NOT EXISTS (SELECT FROM pg_cast WHERE castfunc = p.oid)
                          AND NOT EXISTS (SELECT FROM pg_operator WHERE oprcode = p.oid)
                     ELSE provolatile <> 'i' OR prolang <> 13 END
           )) AS opaque
    FROM reach JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
    GROUP BY root
)
SELECT nspname, relname, tables, opaque::int,
       (SELECT json_object_agg(attname, has_column_privilege({role}, root, attnum, 'SELECT')
                               ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = root AND attnum > 0 AND NOT attisdropped),
       (SELECT json_agg(attname ORDER BY attnum)
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid
        WHERE conrelid = root AND contype = 'p' AND NOT condeferrable AND attnum = ANY(conkey))
FROM reached JOIN pg_class c ON c.oid = root JOIN pg_namespace n ON n.oid = relnamespace"""


def relations_query(
    names: Iterable[str] | None, sought: Iterable[str] | None = None, role: str = "current_user"
) -> str:
    """Returns a query for the relations of these names in any schema, or for all of them.

    There may be thousands of plain partitions, which lead nowhere else. With `sought`, only those
    that may have one of these names count as reached. The privileges are those of `role`, in SQL.
    """
    roots = (
        USER_RELATION
        if names is None
        else f"c.relname = ANY({name_array(names)}) AND c.relkind IN {_READABLE_KINDS}"
    )
    is_sought = "true"
    if sought is not None:
        # Beyond ASCII, the server may not lower a letter as we do.
        listed = name_array(possible_names(sought))
        is_sought = f"lower(relname) = ANY({listed}) OR relname ~ '[^ -~]'"
    return _RELATIONS.format(roots=roots, known=_KNOWN_FUNCTIONS, is_sought=is_sought, role=role)


def namesakes_query(patterns: Iterable[str]) -> str:
    """Returns a query for the tables that a policy's names may match."""
    names = possible_names(patterns)
    return f"""SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN {_READABLE_KINDS} AND lower(relname) = ANY({name_array(names)})"""


def read_relations(rows: Rows) -> dict[TableName, Relation]:
    relations = (
        Relation(
            TableName(schema, name),
            columns=json.loads(columns or "{}"),
            primary_key=json.loads(key or "[]"),
            reaches=[TableName(*table) for table in json.loads(reaches)],
            opaque=opaque == "1",
        )
        for schema, name, reaches, opaque, columns, key in rows
    )
    return {relation.name: relation for relation in relations}
