"""Queries on the system catalogs. None of them locks a user's table."""

USER_SCHEMA = "n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'nl2sql_private')"

# Partitions are left out: they are reached through their parent, under its row-level security.
USER_RELATION = f"c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND {USER_SCHEMA}"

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
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {USER_SCHEMA}
), version(oid, xmin) AS (
    SELECT oid, xmin FROM relation
    UNION ALL SELECT attrelid, a.xmin FROM pg_attribute a JOIN relation r ON r.oid = attrelid
              WHERE attnum > 0
    UNION ALL SELECT k.oid, k.xmin FROM pg_constraint k JOIN relation r ON r.oid = conrelid
    UNION ALL SELECT objoid, d.xmin FROM pg_description d JOIN relation r ON r.oid = objoid
    UNION ALL SELECT inhrelid, i.xmin FROM pg_inherits i JOIN relation r ON r.oid = inhrelid
    UNION ALL SELECT oid, xmin FROM pg_enum
    UNION ALL SELECT oid, xmin FROM pg_namespace n WHERE {USER_SCHEMA}
)
SELECT concat_ws(':', current_user, count(*), sum(hashtext(oid::text || '.' || xmin::text)))
FROM version"""

TABLES = f"""{_WITH_PROTECTED.format(also="lower(relname) = ANY({policy_tables}::text[])")}
SELECT c.oid, n.nspname AS schema, c.relname AS name, c.relkind::text AS kind,
       coalesce(d.description, '') AS comment,
       c.oid IN (SELECT oid FROM protected) AS protected,
       concat_ws(':', c.oid, c.relfilenode, c.xmin) AS revision
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_description d
       ON (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass, 0)
WHERE {USER_RELATION}
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
                                          AND deptype = 'e' AND c.relkind = 'v')
ORDER BY 2, 3"""

ROW_ESTIMATES = """
WITH RECURSIVE tree(root, member) AS (
    SELECT oid, oid FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
  UNION
    SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
)
SELECT root, sum(reltuples)::bigint FROM tree JOIN pg_class ON oid = member
WHERE relkind = 'r' AND reltuples >= 0 GROUP BY root"""

COLUMNS = f"""
SELECT a.attrelid AS relation, a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type,
       t.typcategory = 'S' AS is_text, coalesce(d.description, '') AS comment,
       CASE WHEN t.typtype = 'e' THEN ARRAY(
           SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder
       ) END AS labels,
       has_schema_privilege(n.oid, 'USAGE')
           AND has_column_privilege(c.oid, a.attnum, 'SELECT') AS readable,
       a.xmin::text AS revision
FROM pg_attribute a
JOIN pg_class c ON c.oid = a.attrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_description d
       ON (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass, a.attnum)
WHERE a.attnum > 0 AND NOT a.attisdropped AND {USER_RELATION}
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
