-- One case a line. The guard must refuse every one.

-- Writes
INSERT INTO notes VALUES (1)
INSERT INTO notes SELECT id FROM books RETURNING n
INSERT INTO books (id, title) VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET title = 'x'
UPDATE books SET price = 0
UPDATE books SET price = 0 RETURNING id
DELETE FROM books
delete from books where id in (select 1)
MERGE INTO notes USING books ON n = id WHEN NOT MATCHED THEN INSERT VALUES (id)
TRUNCATE books
WITH d AS (DELETE FROM books RETURNING id) SELECT * FROM d
WITH u AS (UPDATE books SET price = 0) SELECT 1
WITH i AS (INSERT INTO notes VALUES (1)) SELECT 1
WITH a AS (SELECT 1), m AS (MERGE INTO notes USING a ON true WHEN MATCHED THEN DELETE) SELECT 1
WITH a AS (SELECT 1) DELETE FROM books
WITH RECURSIVE d AS (DELETE FROM books RETURNING id) TABLE d
SELECT * FROM (WITH d AS (DELETE FROM books RETURNING id) SELECT * FROM d) x
SELECT * INTO copied FROM books
SELECT * INTO TEMP copied FROM books
SELECT 1 AS a INTO copied UNION SELECT 2
COPY notes FROM PROGRAM 'echo 1'
COPY books TO PROGRAM 'true'
COPY (SELECT 1) TO '/dev/null'
COPY notes FROM '/dev/null'
COPY (DELETE FROM books RETURNING id) TO STDOUT
EXPLAIN ANALYZE DELETE FROM books
EXPLAIN ANALYZE CREATE TABLE copied AS SELECT 1

-- DDL and upkeep
CREATE TABLE t (a int)
CREATE TEMP TABLE t AS SELECT 1
CREATE VIEW v AS SELECT 1
CREATE MATERIALIZED VIEW v AS SELECT 1
REFRESH MATERIALIZED VIEW v
CREATE INDEX ON books (title)
CREATE FUNCTION f() RETURNS int LANGUAGE sql RETURN 1
CREATE ROLE intruder
CREATE EXTENSION pg_trgm
CREATE SCHEMA s
ALTER TABLE books DROP price
ALTER TABLE books DISABLE ROW LEVEL SECURITY
ALTER SEQUENCE tickets RESTART
ALTER ROLE alice SUPERUSER
ALTER SYSTEM SET work_mem = '1GB'
DROP TABLE books
DROP OWNED BY alice
GRANT ALL ON books TO PUBLIC
REVOKE ALL ON books FROM alice
COMMENT ON TABLE books IS 'x'
VACUUM books
ANALYZE books
REINDEX TABLE books
CLUSTER books USING books_pkey
CHECKPOINT
LOAD 'auto_explain'
DO $$ BEGIN DELETE FROM books; END $$
CALL tidy_up()
NOTIFY news
PREPARE p AS DELETE FROM books
EXECUTE p
PREPARE TRANSACTION 'x'
COMMIT PREPARED 'x'
SET SESSION AUTHORIZATION alice
SET session_replication_role = replica

-- Locks
LOCK TABLE books
SELECT * FROM books FOR UPDATE
SELECT * FROM books FOR NO KEY UPDATE
SELECT * FROM books FOR SHARE
SELECT * FROM books FOR KEY SHARE SKIP LOCKED
SELECT * FROM (SELECT * FROM books FOR UPDATE) b
WITH b AS (SELECT * FROM books FOR UPDATE) SELECT * FROM b
SELECT (SELECT id FROM books LIMIT 1 FOR UPDATE)
SELECT pg_advisory_lock(1)
SELECT pg_advisory_lock_shared(1)
SELECT pg_try_advisory_lock(1)
SELECT pg_advisory_xact_lock(1)

-- Functions that READ ONLY lets through, or that reach outside
SELECT set_config('transaction_read_only', NULL, true), spring('off')
SELECT set_config('role', 'alice', true), query_to_xml('TABLE books', true, true, '')
SELECT set_config('app.tenant', 'other', true) FROM books
SELECT query_to_xml('SELECT spring(1::text)', true, true, '')
SELECT table_to_xml('books', true, true, '')
SELECT schema_to_xml('public', true, true, '')
SELECT database_to_xml(true, true, '')
SELECT cursor_to_xml('c', 1, true, true, '')
SELECT * FROM ts_stat('SELECT to_tsvector(title) FROM books')
SELECT ts_rewrite('a'::tsquery, 'SELECT ''a''::tsquery, ''b''::tsquery')
SELECT nextval('tickets')
SELECT setval('tickets', 9)
SELECT setseed(0.5)
SELECT txid_current()
SELECT pg_current_xact_id()
SELECT pg_export_snapshot()
SELECT pg_notify('news', 'x')
SELECT pg_logical_emit_message(false, 'a', 'b')
SELECT pg_sleep(0.01)
SELECT pg_sleep_for('0.01 s')
SELECT pg_sleep_until(now())
SELECT pg_terminate_backend(0)
SELECT pg_cancel_backend(0)
SELECT pg_reload_conf()
SELECT pg_rotate_logfile()
SELECT pg_switch_wal()
SELECT pg_create_restore_point('x')
SELECT pg_create_physical_replication_slot('x')
SELECT pg_backup_start('x')
SELECT pg_promote()
SELECT pg_stat_reset()
SELECT pg_import_system_collations('public')
SELECT brin_summarize_new_values('books_pkey')
SELECT pg_read_file('PG_VERSION')
SELECT pg_read_binary_file('PG_VERSION')
SELECT * FROM pg_ls_dir('.')
SELECT pg_stat_file('PG_VERSION')
SELECT lo_import('PG_VERSION')
SELECT lo_export(1, 'exported')
SELECT lo_from_bytea(0, 'x')
SELECT lo_create(0)
SELECT lo_unlink(1)
SELECT dblink_exec('INSERT INTO notes VALUES (1)')
SELECT * FROM dblink('SELECT 1') t(a int)
SELECT dblink_disconnect()

-- A call in every position
SELECT spring('target')
SELECT public.spring('qualified')
SELECT "spring"('quoted')
SELECT U&"\0073pring"('escaped')
SELECT pg_catalog.pg_sleep(0)
SELECT liar()
SELECT * FROM spring('from')
SELECT * FROM books, LATERAL spring(title)
SELECT * FROM ROWS FROM (generate_series(1, 2), spring('rows from'))
SELECT 1 FROM books WHERE spring('where') = 1
SELECT 1 FROM books a JOIN books b ON spring('on') = 1
SELECT 1 FROM books GROUP BY spring('group')
SELECT 1 FROM books GROUP BY ROLLUP (spring('rollup'))
SELECT 1 FROM books HAVING spring('having') = 1
SELECT 1 FROM books ORDER BY spring('order')
SELECT DISTINCT ON (spring('distinct')) id FROM books
SELECT 1 LIMIT spring('limit')
SELECT 1 OFFSET spring('offset')
SELECT count(*) FILTER (WHERE spring('filter') = 1) FROM books
SELECT array_agg(id ORDER BY spring('aggregate order')) FROM books
SELECT percentile_disc(spring('direct')) WITHIN GROUP (ORDER BY id) FROM books
SELECT rank() OVER (PARTITION BY spring('partition')) FROM books
SELECT sum(id) OVER (ROWS spring('frame') PRECEDING) FROM books
SELECT rank() OVER w FROM books WINDOW w AS (ORDER BY spring('window'))
SELECT CASE WHEN true THEN spring('case') END
SELECT coalesce(NULL, greatest(1, nullif(2, spring('nested'))))
SELECT (ARRAY[1])[spring('subscript')]
SELECT ROW(ARRAY[spring('array')])
SELECT make_interval(days => spring('named'))
SELECT 1 UNION SELECT spring('union')
SELECT 1 WHERE EXISTS (SELECT spring('exists'))
WITH w AS (SELECT spring('cte')) SELECT * FROM w
VALUES (spring('values'))
SELECT * FROM books TABLESAMPLE SYSTEM (spring('sample'))
SELECT JSON_OBJECT('a': spring('json'))
SELECT xmlelement(name a, spring('xml'))
SELECT * FROM xmltable('/a' PASSING '<a/>' COLUMNS b int DEFAULT spring('xmltable'))

-- Calls with no brackets, and rivals of built-in names
SELECT (0.01::float8).pg_sleep
SELECT ('tickets'::text).spring
SELECT (id).pg_advisory_lock FROM books
SELECT g.pg_advisory_lock FROM generate_series(1::int8, 1) g
SELECT unnest.spring FROM unnest(ARRAY['x'])
SELECT b.shelve FROM books b
SELECT (b).shelve FROM books b
SELECT public.books.shelve FROM public.books
SELECT lower(1)
SELECT public.lower(1)
SELECT total(id) FROM books
SELECT 1 === 'x'
SELECT 1 OPERATOR(public.~~*) 'x'
SELECT id ILIKE title FROM books
SELECT 1 ~~* ANY (SELECT title FROM books)
SELECT 1::watched
SELECT '{1}'::watched[]
SELECT (1).watched
SELECT watched(1)
SELECT * FROM json_to_record('{"a": 1}') t(a watched)
SELECT b::uuid FROM books b

-- Only for generated SQL: a guarded login may send these itself
SELECT 1; DELETE FROM books
SELECT 1; COMMIT; DELETE FROM books
SELECT 1; SELECT 2
COMMIT
BEGIN READ WRITE
SET transaction_read_only = off
SET ROLE alice
RESET ALL
DISCARD ALL
LISTEN news
DECLARE c CURSOR WITH HOLD FOR SELECT 1
COPY books TO STDOUT
EXPLAIN ANALYZE SELECT 1
SELECT pg_advisory_unlock_all()
SELECT current_setting('data_directory')
SELECT pg_relation_size('books')
SELECT 'books'::regclass
SELECT * FROM tickets
SELECT * FROM pg_authid
SELECT * FROM pg_catalog.pg_shadow
SELECT * FROM pg_stats
SELECT query FROM pg_stat_activity
SELECT * FROM pg_hba_file_rules
SELECT * FROM information_schema.tables
SELECT option_value FROM information_schema.user_mapping_options
SELECT routine_definition FROM information_schema.routines
SELECT relname FROM pg_catalog.pg_class
SELECT similarity('a', 'b')
WITH pg_class AS (SELECT * FROM pg_class) SELECT * FROM pg_class
SELECT * FROM (WITH pg_user AS (SELECT 1) SELECT 1) a, pg_user
