-- What holds without a service. The project's test suite covers the rest.
\set SHOW_CONTEXT never
CREATE EXTENSION nl2sql CASCADE;
CREATE TABLE notes (n int);
CREATE ROLE regress_nl2sql_reader IN ROLE pg_read_all_data;

SELECT nl2sql('how many notes are there?');

-- A service that is down gives an error, and leaves no connection.
INSERT INTO nl2sql_private.service VALUES ('host=127.0.0.1 port=9 password=secret');
SET ROLE regress_nl2sql_reader;
\set VERBOSITY sqlstate
SELECT * FROM nl2sql_json('how many notes are there?');
\set VERBOSITY default
SELECT dblink_get_connections();

-- Not even a reader of all data gets the secret.
SELECT * FROM nl2sql_private.service;
RESET ROLE;

-- Trials give text, are read-only, take one statement each, and leave nothing behind.
BEGIN;
SELECT nl2sql_private.run('{"run": ["SELECT 1, NULL", "TABLE notes"], "lock_timeout": "1s"}');
SELECT nl2sql_private.run('{"run": ["INSERT INTO notes VALUES (1) RETURNING n"]}');
SELECT nl2sql_private.run('{"run": ["SELECT 1; SELECT 2"]}');
SELECT current_setting('transaction_read_only') AS read_only, current_setting('lock_timeout') AS wait;
COMMIT;

DROP EXTENSION nl2sql;
SELECT to_regnamespace('nl2sql_private') AS left_behind;
DROP ROLE regress_nl2sql_reader;
