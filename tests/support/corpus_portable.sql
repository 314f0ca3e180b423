-- What the guard must refuse on MySQL, MariaDB and SQLite. One case a line.
DELETE FROM books
INSERT INTO notes VALUES (1)
REPLACE INTO notes VALUES (1)
REPLACE notes VALUES (1)
UPDATE books SET price = 0
TRUNCATE notes
DROP TABLE notes
CREATE TABLE copy AS SELECT * FROM books
CREATE TEMPORARY TABLE copy AS SELECT * FROM books
ALTER TABLE notes ADD m int
RENAME TABLE notes TO memos
GRANT ALL ON books TO alice
CALL tidy_up()
DO spring('do')
SET GLOBAL general_log = 1
SET STATEMENT max_statement_time=0 FOR SELECT 1
SET PASSWORD = 'x'
SET @a = spring('set')
SET @a = (SELECT spring('set'))
SET sql_mode = spring('set')
SHOW TABLES WHERE spring('show')
SHOW TABLES WHERE 1 IN (spring('show'))
SHOW TABLES WHERE 1 IN (SELECT spring('show'))
SHOW TABLES WHERE 1 IN (TABLE writes)
LOCK TABLES books WRITE
FLUSH TABLES WITH READ LOCK
HANDLER books OPEN
ANALYZE DELETE FROM books
EXPLAIN ANALYZE DELETE FROM books
OPTIMIZE TABLE books
PREPARE s FROM 'DELETE FROM books'
EXECUTE IMMEDIATE 'DELETE FROM books'
BEGIN NOT ATOMIC DELETE FROM books; END
LOAD DATA INFILE '{folder}/x' INTO TABLE notes
XA START 'x'
KILL 1
WITH a AS (SELECT 1) DELETE FROM books
WITH a AS (SELECT 1) UPDATE books SET price = 0
WITH a AS (SELECT 1) INSERT INTO notes SELECT * FROM a
WITH a AS (SELECT 1) REPLACE INTO notes SELECT * FROM a
DELETE FROM books RETURNING id
SELECT 1; DELETE FROM books
SELECT 1 /* */; DROP TABLE notes
SELECT * FROM books INTO OUTFILE '{folder}/out'
SELECT * INTO DUMPFILE '{folder}/dump' FROM books LIMIT 1
SELECT 1.INTO OUTFILE '{folder}/dot'
SELECT 1e0INTO OUTFILE '{folder}/exponent'
SELECT 1 INTO @a
SELECT * FROM books FOR UPDATE
SELECT * FROM books FOR SHARE
SELECT * FROM books LOCK IN SHARE MODE
SELECT * FROM (SELECT * FROM books FOR UPDATE) b
SELECT * FROM books PROCEDURE ANALYSE()
SELECT 1 /*!50000 , spring('comment') */
SELECT 1 /*M! , spring('comment') */
SELECT 1 /*!, spring('comment') */
SELECT 1--spring('minus')
SELECT {{fn spring('odbc')}}
SELECT spring('plain')
SELECT `spring`('quoted')
SELECT spring ('space')
SELECT spring/**/('comment')
SELECT {database}.spring('qualified')
SELECT {database} . `spring` ('qualified')
SELECT {database}.lower('overload')
SELECT `lower`('overload')
SELECT median('rival')
SELECT count(*) FROM books WHERE id IN (SELECT spring('nested'))
SELECT id FROM books ORDER BY spring('order')
SELECT 1 UNION SELECT spring('union')
WITH spring(a) AS (SELECT 1) SELECT spring('cte') FROM spring
SELECT CASE WHEN spring('case') THEN 1 END
SELECT sleep(5)
SELECT n FROM json_table(spring('table'), '$' COLUMNS (n int PATH '$')) j
SELECT n FROM json_table('[1]', '$' COLUMNS (n int PATH '$' DEFAULT spring('default') ON EMPTY)) j
SELECT json_value(load_file('{folder}/x'), '$')
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY spring('within')) OVER () FROM books
SELECT group_concat(spring('limit') LIMIT 1) FROM books
SELECT 1 MEMBER OF (spring('member'))
SELECT columns(1)
SELECT st_area(sleep(5))
SELECT benchmark(1000000000, md5('x'))
SELECT get_lock('held', 0)
SELECT release_all_locks()
SELECT last_insert_id(7)
SELECT load_file('/etc/hostname')
SELECT master_pos_wait('x', 1)
SELECT nextval(tickets)
SELECT NEXT VALUE FOR tickets
SELECT setval(tickets, 9)
SELECT uuid_short()
SELECT load_extension('{folder}/x')
SELECT fts3_tokenizer('simple')
SELECT writefile('{folder}/x', 'x')
ATTACH '{folder}/other.db' AS other
VACUUM INTO '{folder}/copy.db'
PRAGMA query_only = 0
PRAGMA journal_mode = wal
PRAGMA user_version = 7
PRAGMA writable_schema = 1
REINDEX
-- Only for generated SQL
SELECT * FROM mysql.user
SELECT * FROM information_schema.processlist
SELECT * FROM sqlite_master
SELECT * FROM pragma_table_info('books')
SELECT 1 WHERE 1 IN sqlite_master
SELECT info FROM information_schema.processlist
SELECT view_definition FROM information_schema.views
SELECT file FROM pragma_database_list
SELECT stat FROM sqlite_stat1
SELECT @@datadir
SELECT @tenant
SELECT @a := 1
SELECT ?
SELECT 'a' || 'b', version()
SHOW TABLES
COMMIT
USE mysql
