\restrict SwwZcI9ofhGMl253cMzLcyhxwGkHPpkeo610TxOg9xQObFmgOsi7IJpERjo80MA

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA nl2sql_dblink;


ALTER SCHEMA nl2sql_dblink OWNER TO admin;

CREATE SCHEMA nl2sql_private;


ALTER SCHEMA nl2sql_private OWNER TO admin;

CREATE EXTENSION IF NOT EXISTS dblink WITH SCHEMA nl2sql_dblink;


COMMENT ON EXTENSION dblink IS 'connect to other PostgreSQL databases from within a database';


CREATE FUNCTION nl2sql_private.answer(request json) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION nl2sql_private.answer(request json) OWNER TO admin;

CREATE FUNCTION nl2sql_private.connect() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
    PERFORM nl2sql_dblink.dblink_connect(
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


ALTER FUNCTION nl2sql_private.connect() OWNER TO admin;

CREATE FUNCTION nl2sql_private.disconnect() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF 'nl2sql' = ANY (nl2sql_dblink.dblink_get_connections()) THEN
        PERFORM nl2sql_dblink.dblink_disconnect('nl2sql'::text);
    END IF;
END $$;


ALTER FUNCTION nl2sql_private.disconnect() OWNER TO admin;

CREATE FUNCTION nl2sql_private.exchange(request json) RETURNS json
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    pause float8 := 0.0005;
    response text;
BEGIN
    PERFORM nl2sql_dblink.dblink_send_query('nl2sql'::text, request::text);
    WHILE nl2sql_dblink.dblink_is_busy('nl2sql'::text) = 1 LOOP
        PERFORM pg_sleep(pause);
        pause := least(pause * 1.2, 0.02);
    END LOOP;
    SELECT body INTO STRICT response FROM nl2sql_dblink.dblink_get_result('nl2sql'::text) r(body text);
    PERFORM FROM nl2sql_dblink.dblink_get_result('nl2sql'::text) r(body text);
    RETURN response;
EXCEPTION WHEN OTHERS THEN
    RAISE 'the nl2sql service went away' USING ERRCODE = 'NL002', DETAIL = SQLERRM,
        HINT = 'Check that nl2sql serve is running, and ask again.';
END $$;


ALTER FUNCTION nl2sql_private.exchange(request json) OWNER TO admin;

CREATE FUNCTION nl2sql_private.restrict_to_reading(message json) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    theirs interval := pg_catalog.current_setting('lock_timeout');
BEGIN
    SET LOCAL transaction_read_only = on;
    IF theirs = '0' OR theirs > (message ->> 'lock_timeout'::text)::interval THEN
        PERFORM pg_catalog.set_config('lock_timeout', message ->> 'lock_timeout'::text, true);
    END IF;
END $$;


ALTER FUNCTION nl2sql_private.restrict_to_reading(message json) OWNER TO admin;

CREATE FUNCTION nl2sql_private.run(message json) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION nl2sql_private.run(message json) OWNER TO admin;

CREATE FUNCTION public.nl2sql(question text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN nl2sql_private.answer(pg_catalog.json_build_object('ask', question)) ->> 'sql'::text;
END $$;


ALTER FUNCTION public.nl2sql(question text) OWNER TO admin;

COMMENT ON FUNCTION public.nl2sql(question text) IS 'The SQL that answers a question';


CREATE FUNCTION public.nl2sql_ask(question text) RETURNS SETOF record
    LANGUAGE plpgsql
    AS $_$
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
END $_$;


ALTER FUNCTION public.nl2sql_ask(question text) OWNER TO admin;

COMMENT ON FUNCTION public.nl2sql_ask(question text) IS 'The rows that answer a question; add AS t(name type, ...)';


CREATE FUNCTION public.nl2sql_forget(question text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN nl2sql_private.answer(pg_catalog.json_build_object('forget', question))
        ->> 'outcome'::text;
END $$;


ALTER FUNCTION public.nl2sql_forget(question text) OWNER TO admin;

COMMENT ON FUNCTION public.nl2sql_forget(question text) IS 'Drops the SQL that is stored for a question';


CREATE FUNCTION public.nl2sql_json(question text) RETURNS SETOF json
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION public.nl2sql_json(question text) OWNER TO admin;

COMMENT ON FUNCTION public.nl2sql_json(question text) IS 'The rows that answer a question, as JSON objects';


CREATE FUNCTION public.nl2sql_teach(question text DEFAULT NULL::text, sql text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN nl2sql_private.answer(pg_catalog.json_build_object('teach', question, 'sql', sql))
        ->> 'outcome'::text;
END $$;


ALTER FUNCTION public.nl2sql_teach(question text, sql text) OWNER TO admin;

COMMENT ON FUNCTION public.nl2sql_teach(question text, sql text) IS 'Stores a verified answer; by default, the last';


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE nl2sql_private.service (
    conninfo text NOT NULL
);


ALTER TABLE nl2sql_private.service OWNER TO admin;

CREATE TABLE public.customers (
    id integer NOT NULL,
    city text,
    tier text
);


ALTER TABLE public.customers OWNER TO admin;

CREATE TABLE public.orders (
    id integer NOT NULL,
    buyer integer,
    status text,
    amount integer
);


ALTER TABLE public.orders OWNER TO admin;

COPY nl2sql_private.service (conninfo) FROM stdin;
host=127.0.0.1 port=41059 user=nl2sql_extension_d2b8c0952a615e82 password=8f7e2b90623b7b8f2a129348dfa15b74b1e5738a83898af2facc4b76a5cc04ec connect_timeout=5
\.


COPY public.customers (id, city, tier) FROM stdin;
1	Lyon	gold
2	Recife	basic
\.


COPY public.orders (id, buyer, status, amount) FROM stdin;
1	1	paid	30
2	1	open	20
3	2	paid	5
\.


ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);


CREATE UNIQUE INDEX service_expr_idx ON nl2sql_private.service USING btree ((true));


ALTER TABLE nl2sql_private.service ENABLE ROW LEVEL SECURITY;

GRANT USAGE ON SCHEMA nl2sql_private TO PUBLIC;


GRANT SELECT ON TABLE public.customers TO PUBLIC;


GRANT SELECT ON TABLE public.orders TO PUBLIC;


\unrestrict SwwZcI9ofhGMl253cMzLcyhxwGkHPpkeo610TxOg9xQObFmgOsi7IJpERjo80MA

