-- nl2sql() and the functions named after it, in the first schema of the search path.
--
-- This is both the script of CREATE EXTENSION and the plain SQL install. It needs dblink.
-- Only connect, exchange and disconnect run as their owner. All else runs as the caller, on
-- the caller's search path. There, every operand has the exact type of a built-in operator, so that
-- no operator which someone else has put on that path is a better match.

CREATE SCHEMA nl2sql_private;
GRANT USAGE ON SCHEMA nl2sql_private TO PUBLIC;

-- One row, written by `nl2sql extension install`. The password in it vouches for callers.
CREATE TABLE nl2sql_private.service (conninfo text NOT NULL);
CREATE UNIQUE INDEX ON nl2sql_private.service ((true));
-- With no policy, this stops what default privileges or pg_read_all_data would allow.
ALTER TABLE nl2sql_private.service ENABLE ROW LEVEL SECURITY;

-- dblink may live in any schema, and its name must not be looked up along a path.
DO $install$
DECLARE
    dblink text := (
        SELECT extnamespace::pg_catalog.regnamespace FROM pg_catalog.pg_extension
        WHERE extname OPERATOR(pg_catalog.=) 'dblink'
    );
BEGIN
    IF dblink IS NULL THEN
        RAISE 'nl2sql needs the extension dblink' USING HINT = 'Run CREATE EXTENSION dblink first.';
    END IF;
    EXECUTE pg_catalog.replace($functions$

CREATE FUNCTION nl2sql_private.disconnect() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF 'nl2sql' = ANY (<dblink>.dblink_get_connections()) THEN
        PERFORM <dblink>.dblink_disconnect('nl2sql'::text);
    END IF;
END $$;

-- The caller's identity goes in the login itself. Whoever gets hold of the open connection can
-- therefore speak only for themselves. The secret stays out of variables, which plans can show.
CREATE FUNCTION nl2sql_private.connect() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    identity json := json_build_object(
        'version', 1,
        'database', current_database(),
        'encoding', getdatabaseencoding(),
        'login', session_user,
        'role', coalesce(nullif(current_setting('role'), 'none'), session_user),
        -- For follow-ups. A process id alone is used again, and not every owner may read the rest.
        'session', concat_ws(' ', pg_backend_pid(), inet_client_addr(), inet_client_port(),
            extract(epoch FROM pg_postmaster_start_time()),
            (SELECT extract(epoch FROM backend_start) FROM pg_stat_get_activity(pg_backend_pid())))
    );
    cause text;
BEGIN
    PERFORM nl2sql_private.disconnect();
    PERFORM <dblink>.dblink_connect(
        'nl2sql'::text, conninfo || ' options=' || encode(convert_to(identity::text, 'UTF8'), 'hex')
    ) FROM nl2sql_private.service;
    IF NOT FOUND THEN
        RAISE 'nl2sql has no service to ask' USING ERRCODE = 'NL002',
            HINT = 'Run: nl2sql extension install URL --service HOST:PORT';
    END IF;
EXCEPTION WHEN connection_exception THEN
    GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL;
    RAISE 'cannot reach the nl2sql service' USING ERRCODE = 'NL002', DETAIL = cause,
        HINT = 'Start nl2sql serve, or run nl2sql extension install with its address.';
END $$;

-- It polls, because a plain dblink() call obeys neither cancel nor statement_timeout.
CREATE FUNCTION nl2sql_private.exchange(request json) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pause float8 := 0.0005;
    response text;
BEGIN
    PERFORM <dblink>.dblink_send_query('nl2sql'::text, request::text);
    WHILE <dblink>.dblink_is_busy('nl2sql'::text) = 1 LOOP
        PERFORM pg_sleep(pause);
        pause := least(pause * 1.2, 0.02);
    END LOOP;
    SELECT body INTO STRICT response FROM <dblink>.dblink_get_result('nl2sql'::text) r(body text);
    PERFORM FROM <dblink>.dblink_get_result('nl2sql'::text) r(body text);
    RETURN response;
EXCEPTION WHEN OTHERS THEN
    RAISE 'the nl2sql service went away' USING ERRCODE = 'NL002', DETAIL = SQLERRM,
        HINT = 'Check that nl2sql serve is running, and ask again.';
END $$;

    $functions$, '<dblink>', dblink);
END $install$;

-- Until the enclosing block is rolled back. A caller's own shorter lock timeout holds.
CREATE FUNCTION nl2sql_private.restrict_to_reading(message json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    theirs interval := pg_catalog.current_setting('lock_timeout');
BEGIN
    SET LOCAL transaction_read_only = on;
    IF theirs = '0' OR theirs > (message ->> 'lock_timeout'::text)::interval THEN
        PERFORM pg_catalog.set_config('lock_timeout', message ->> 'lock_timeout'::text, true);
    END IF;
END $$;

-- Runs the service's trials and look-ups. A cursor refuses several statements in one text.
CREATE FUNCTION nl2sql_private.run(message json) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    results json[] := '{}';
    found_rows json[];
    query text;
    found_row record;
BEGIN
    PERFORM nl2sql_private.restrict_to_reading(message);
    FOR query IN SELECT pg_catalog.json_array_elements_text(message -> 'run'::text) LOOP
        found_rows := '{}';
        FOR found_row IN EXECUTE query LOOP
            found_rows := pg_catalog.array_append(found_rows, pg_catalog.to_json(ARRAY(
                SELECT value FROM pg_catalog.json_each_text(pg_catalog.row_to_json(found_row))
            )));
        END LOOP;
        results := pg_catalog.array_append(results, pg_catalog.to_json(found_rows));
    END LOOP;
    RAISE SQLSTATE 'NL000';  -- Rolls the block back; variables survive.
EXCEPTION
    WHEN SQLSTATE 'NL000' THEN RETURN pg_catalog.json_build_object('results', results);
    WHEN OTHERS THEN RETURN pg_catalog.json_build_object('error', ARRAY[SQLSTATE, SQLERRM]);
END $$;

CREATE FUNCTION nl2sql_private.answer(request json) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    message json;
BEGIN
    IF current_user <> coalesce(nullif(pg_catalog.current_setting('role'), 'none'), session_user)
    THEN
        RAISE 'nl2sql cannot be called from a SECURITY DEFINER function' USING ERRCODE = '42501',
            HINT = 'The service cannot verify that role. Call it directly, or after SET ROLE.';
    END IF;
    PERFORM nl2sql_private.connect();
    message := nl2sql_private.exchange(request);
    WHILE message -> 'done'::text IS NULL LOOP
        IF message ->> 'hint'::text = '' THEN
            RAISE USING ERRCODE = message ->> 'error'::text,
                MESSAGE = message ->> 'message'::text;
        ELSIF message -> 'error'::text IS NOT NULL THEN
            RAISE USING ERRCODE = message ->> 'error'::text,
                MESSAGE = message ->> 'message'::text, HINT = message ->> 'hint'::text;
        ELSIF message -> 'notice'::text IS NOT NULL THEN
            RAISE NOTICE '%', message ->> 'notice'::text;
            message := nl2sql_private.exchange('{}'::json);
        ELSE
            message := nl2sql_private.exchange(nl2sql_private.run(message));
        END IF;
    END LOOP;
    PERFORM nl2sql_private.disconnect();
    RETURN message;
EXCEPTION WHEN query_canceled OR OTHERS THEN
    PERFORM nl2sql_private.disconnect();  -- Which stops the model call.
    RAISE;
END $$;

CREATE FUNCTION nl2sql(question text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN nl2sql_private.answer(pg_catalog.json_build_object('ask', question)) ->> 'sql'::text;
END $$;

CREATE FUNCTION nl2sql_teach(question text DEFAULT NULL, sql text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN nl2sql_private.answer(pg_catalog.json_build_object('teach', question, 'sql', sql))
        ->> 'outcome'::text;
END $$;

CREATE FUNCTION nl2sql_forget(question text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN nl2sql_private.answer(pg_catalog.json_build_object('forget', question))
        ->> 'outcome'::text;
END $$;

CREATE FUNCTION nl2sql_json(question text) RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    answer json := nl2sql_private.answer(pg_catalog.json_build_object('ask', question));
    found_row record;
BEGIN
    RAISE NOTICE '%', answer ->> 'sql'::text;
    BEGIN
        PERFORM nl2sql_private.restrict_to_reading(answer);
        FOR found_row IN EXECUTE answer ->> 'sql'::text LOOP
            RETURN NEXT pg_catalog.row_to_json(found_row);
        END LOOP;
        RAISE SQLSTATE 'NL000';  -- Rows already returned survive the rollback.
    EXCEPTION WHEN SQLSTATE 'NL000' THEN RETURN;
    END;
END $$;

CREATE FUNCTION nl2sql_ask(question text) RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
    answer json := nl2sql_private.answer(pg_catalog.json_build_object('ask', question));
    cells text[] := ARRAY(
        SELECT pg_catalog.quote_ident(name)
        FROM pg_catalog.json_array_elements_text(answer -> 'columns'::text) name
    );
    query text := answer ->> 'sql'::text;
    one_statement refcursor;
    detail text;
    wanted text[];
    last_cast int := 0;
    found_row record;
BEGIN
    RAISE NOTICE '%', query;
    BEGIN
        PERFORM nl2sql_private.restrict_to_reading(answer);
        OPEN one_statement FOR EXECUTE query;
        -- A function is not told the types after AS. An empty result that misfits them is.
        LOOP
            query := pg_catalog.format(
                'SELECT %s FROM (%s) answer', pg_catalog.array_to_string(cells, ', '),
                answer ->> 'sql'::text
            );
            BEGIN
                RETURN QUERY EXECUTE query || ' LIMIT 0'::text;
                EXIT;
            EXCEPTION WHEN datatype_mismatch THEN
                GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
                wanted := pg_catalog.regexp_match(
                    detail, 'expected type (.+) in column (?:".*" [(]position )?([0-9]+)[)]?[.]$'
                );
                IF wanted IS NULL OR wanted[2]::int <= last_cast THEN
                    RAISE 'the list after AS does not match the columns of the answer'
                        USING ERRCODE = '42601', DETAIL = detail,
                            HINT = 'List every column. SELECT nl2sql(''...'') shows them.';
                END IF;
                last_cast := wanted[2];
                cells[last_cast] :=
                    pg_catalog.format('CAST(%s AS %s)', cells[last_cast], wanted[1]);
            END;
        END LOOP;
        FOR found_row IN EXECUTE query LOOP
            RETURN NEXT found_row;
        END LOOP;
        RAISE SQLSTATE 'NL000';
    EXCEPTION WHEN SQLSTATE 'NL000' THEN RETURN;
    END;
END $$;

COMMENT ON FUNCTION nl2sql(text) IS 'The SQL that answers a question';
COMMENT ON FUNCTION nl2sql_json(text) IS 'The rows that answer a question, as JSON objects';
COMMENT ON FUNCTION nl2sql_ask(text) IS 'The rows that answer a question; add AS t(name type, ...)';
COMMENT ON FUNCTION nl2sql_teach(text, text) IS 'Stores a verified answer; by default, the last';
COMMENT ON FUNCTION nl2sql_forget(text) IS 'Drops the SQL that is stored for a question';

-- Whatever the default privileges are. To limit who may ask, revoke USAGE on nl2sql_private.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA nl2sql_private TO PUBLIC;
GRANT EXECUTE ON FUNCTION nl2sql(text), nl2sql_json(text), nl2sql_ask(text),
    nl2sql_teach(text, text), nl2sql_forget(text) TO PUBLIC;

-- Default privileges may have granted TRUNCATE, TRIGGER or CREATE, which nothing else would stop.
DO $$
DECLARE
    path text := pg_catalog.current_setting('search_path');
    revocation text;
BEGIN
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    FOR revocation IN
        SELECT format('REVOKE %s FROM %s', what,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (
            SELECT 'ALL ON nl2sql_private.service', relacl, relowner FROM pg_class
            WHERE oid = 'nl2sql_private.service'::regclass
            UNION ALL
            SELECT 'CREATE ON SCHEMA nl2sql_private', nspacl, nspowner FROM pg_namespace
            WHERE nspname = 'nl2sql_private'
            UNION ALL
            SELECT 'ALL ON SCHEMA nl2sql_dblink', nspacl, nspowner FROM pg_namespace
            WHERE nspname = 'nl2sql_dblink'
        ) object(what, acl, owner), aclexplode(acl)
        WHERE grantee <> owner
    LOOP
        EXECUTE revocation;
    END LOOP;
    PERFORM set_config('search_path', path, true);
END $$;
