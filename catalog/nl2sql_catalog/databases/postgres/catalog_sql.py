"""Queries on the system catalogs. Only `CHECKS` and `DEFINITION` lock a user's table."""

USER_SCHEMA = "n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'nl2sql_private')"

# Partitions are left out: they are reached through their parent, under its row-level security.
USER_RELATION = f"c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND {USER_SCHEMA}"
# TimescaleDB's chunks are reached through their hypertable.
_INDEXED_SCHEMA = f"{USER_SCHEMA} AND n.nspname !~ '^_timescaledb_'"
_INDEXED_RELATION = f"{USER_RELATION} AND {_INDEXED_SCHEMA}"

# An inheritance tree shares its rows, so one protected member protects them all.
_WITH_PROTECTED = """
WITH RECURSIVE protected(oid) AS (
    SELECT oid FROM pg_class WHERE relrowsecurity OR relkind IN ('v', 'm', 'f') OR {also}
  UNION
    SELECT kin.other
    FROM protected
    JOIN (SELECT inhparent, inhrelid FROM pg_inherits
          UNION ALL SELECT inhrelid, inhparent FROM pg_inherits) kin(one, other)
      ON kin.one = protected.oid
)"""
WITH_PROTECTED = _WITH_PROTECTED.format(also="false")

# Any DDL, comment or grant writes a new version of some catalog row, and so changes its xmin.
FINGERPRINT = f"""
WITH relation AS (
    SELECT c.oid, c.xmin FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {_INDEXED_SCHEMA}
), version(oid, xmin) AS (
    SELECT oid, xmin FROM relation
    UNION ALL SELECT attrelid, a.xmin FROM pg_attribute a JOIN relation r ON r.oid = attrelid
              WHERE attnum > 0
    UNION ALL SELECT k.oid, k.xmin FROM pg_constraint k JOIN relation r ON r.oid = conrelid
    UNION ALL SELECT objoid, d.xmin FROM pg_description d JOIN relation r ON r.oid = objoid
    UNION ALL SELECT inhrelid, i.xmin FROM pg_inherits i JOIN relation r ON r.oid = inhrelid
    UNION ALL SELECT w.oid, w.xmin FROM pg_rewrite w JOIN relation r ON r.oid = ev_class
    UNION ALL SELECT oid, xmin FROM pg_enum
    UNION ALL SELECT oid, xmin FROM pg_namespace n WHERE {USER_SCHEMA}
)
SELECT concat_ws(':', current_user, count(*), sum(hashtext(oid::text || '.' || xmin::text)))
FROM version"""

TABLES = f"""{_WITH_PROTECTED.format(also="lower(relname) = ANY({policy_tables}::text[])")}
SELECT c.oid, n.nspname AS schema, c.relname AS name, c.relkind::text AS kind,
       coalesce(d.description, '') AS comment,
       c.oid IN (SELECT oid FROM protected) AS protected,
       concat_ws(':', c.oid, c.relfilenode, c.xmin, (
           SELECT sum(oid::bigint) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'
       )) AS revision,
       c.relchecks > 0 AS has_checks,
       (SELECT min(inhparent) FROM pg_inherits WHERE inhrelid = c.oid) AS parent,
       ARRAY(SELECT attname::text FROM pg_partitioned_table JOIN pg_attribute
             ON attrelid = partrelid AND attnum = ANY(partattrs)
             WHERE partrelid = c.oid ORDER BY attnum) AS partition_key
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_description d
       ON (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass, 0)
WHERE {_INDEXED_RELATION}
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
                                          AND deptype = 'e' AND c.relkind = 'v')
ORDER BY 2, 3"""

ROWS_AND_WRITES = """
WITH RECURSIVE tree(root, member) AS (
    SELECT oid, oid FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
  UNION
    SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
)
SELECT root, (sum(reltuples) FILTER (WHERE reltuples >= 0))::bigint AS rows,
       sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid)
           + pg_stat_get_tuples_deleted(oid)) = 0 AS is_idle
FROM tree JOIN pg_class ON oid = member WHERE relkind = 'r' GROUP BY root"""

COLUMNS = f"""
SELECT a.attrelid AS relation, a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type,
       t.typcategory = 'S' AS is_text, coalesce(d.description, '') AS comment,
       CASE WHEN base.typtype = 'e' THEN ARRAY(
           SELECT enumlabel::text FROM pg_enum WHERE enumtypid = base.oid ORDER BY enumsortorder
       ) END AS labels,
       CASE WHEN base.typname IN ('json', 'jsonb', 'hstore') THEN 'json'
            WHEN t.typcategory = 'A' THEN 'array'
            WHEN t.typcategory = 'C' THEN 'composite' ELSE '' END AS nesting,
       CASE WHEN t.typtype = 'd' THEN format_type(t.typbasetype, t.typtypmod) ELSE '' END
           AS base_type,
       CASE WHEN t.typtype = 'd' THEN ARRAY(
           SELECT pg_get_expr(conbin, 0, true) FROM pg_constraint
           WHERE contypid = t.oid AND contype = 'c' ORDER BY conname
       ) END AS checks,
       has_schema_privilege(n.oid, 'USAGE')
           AND has_column_privilege(c.oid, a.attnum, 'SELECT') AS readable,
       a.xmin::text AS revision
FROM pg_attribute a
JOIN pg_class c ON c.oid = a.attrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_type t ON t.oid = a.atttypid
JOIN pg_type base ON base.oid = CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.oid END
LEFT JOIN pg_description d
       ON (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass, a.attnum)
WHERE a.attnum > 0 AND NOT a.attisdropped AND {_INDEXED_RELATION}
ORDER BY a.attrelid, a.attnum"""

KEYS = """
SELECT conrelid AS relation, contype = 'p' AS is_primary, confrelid AS parent,
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY k(number, place)
             JOIN pg_attribute ON (attrelid, attnum) = (conrelid, number) ORDER BY place)
           AS columns,
       ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY k(number, place)
             JOIN pg_attribute ON (attrelid, attnum) = (confrelid, number) ORDER BY place)
           AS parent_columns
FROM pg_constraint WHERE contype IN ('p', 'f') ORDER BY conrelid, conkey, conname"""

UNIQUE_KEYS = """
SELECT indrelid AS relation,
       ARRAY(SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k(number, place)
             JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number)
             WHERE place <= indnkeyatts ORDER BY place) AS columns
FROM pg_index
WHERE indisunique AND indisvalid AND NOT indisprimary AND indpred IS NULL AND indexprs IS NULL
ORDER BY indrelid, indexrelid"""

_RELATION = """(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = {schema} AND relname = {name})"""
CHECKS = f"""SELECT pg_get_expr(conbin, conrelid, true) FROM pg_constraint
WHERE contype = 'c' AND conrelid = {_RELATION} ORDER BY conname"""
DEFINITION = f"SELECT pg_get_viewdef({_RELATION}, true)"

# The view pg_stats leaves out what the login may not read.
STATISTICS = """SELECT attname::text, coalesce(most_common_vals::text::text[], '{{}}')
    || coalesce(histogram_bounds::text::text[], '{{}}')
FROM pg_stats WHERE schemaname = {schema} AND tablename = {name} AND attname = ANY({columns})"""

# to_jsonb calls such a cast, whose owner must not get to run code as the URL's login.
HAS_OWN_JSON_CAST = """EXISTS (
    SELECT FROM pg_cast JOIN pg_proc p ON p.oid = castfunc JOIN pg_roles r ON r.oid = proowner
    WHERE casttarget IN ('json'::regtype, 'jsonb'::regtype) AND NOT rolsuper)"""
