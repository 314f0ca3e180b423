-- Values for templates, flags, and the lists of what can be asked.
--
-- This is both the script of ALTER EXTENSION UPDATE and the second part of the plain SQL install.

-- PL/pgSQL has no function of any number of arguments of any types. So each function that asks
-- gets forms for one or two values of any types, and one for any number of texts.
DO $install$
DECLARE
    asking record;
    form record;
    signature text;
    holder text;
BEGIN
    FOR asking IN
        SELECT proname, prosrc, pg_catalog.pg_get_function_result(oid) AS result,
            coalesce(proacl, pg_catalog.acldefault('f', proowner)) AS privileges
        FROM pg_catalog.pg_proc WHERE oid OPERATOR(pg_catalog.=) ANY (
            '{nl2sql(text),nl2sql_json(text),nl2sql_ask(text)}'::regprocedure[]::oid[])
    LOOP
        FOR form IN SELECT * FROM (VALUES
            ('VARIADIC texts text[]', 'texts'),
            ('value_1 anyelement', 'pg_catalog.json_build_array(value_1)'),
            ('value_1 text, value_2 anyelement', 'pg_catalog.json_build_array(value_1, value_2)'),
            ('value_1 anyelement, value_2 text', 'pg_catalog.json_build_array(value_1, value_2)'),
            ('value_1 anyelement, value_2 anycompatible',
             'pg_catalog.json_build_array(value_1, value_2)')
        ) forms(arguments, as_json) LOOP
            signature := pg_catalog.format('%I(question text, %s)', asking.proname, form.arguments);
            EXECUTE pg_catalog.format(
                'CREATE FUNCTION %1$s RETURNS %2$s LANGUAGE plpgsql AS %3$L; '
                'REVOKE ALL ON FUNCTION %1$s FROM PUBLIC',
                signature, asking.result,
                pg_catalog.replace(asking.prosrc, $$'ask', question$$::text,
                    pg_catalog.concat($$'ask', question, 'values', $$::text, form.as_json))
            );
            -- Each form is open to those who may call the first.
            FOR holder IN
                SELECT CASE WHEN grantee OPERATOR(pg_catalog.=) 0::oid THEN 'PUBLIC'
                            ELSE grantee::regrole::text END
                FROM pg_catalog.aclexplode(asking.privileges)
            LOOP
                EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION %s TO %s', signature, holder);
            END LOOP;
        END LOOP;
    END LOOP;
END $install$;

-- The SQL of an answer may read a view that asks a question, and even the same one without end.
-- So this also counts how deep such runs are nested, until the enclosing block is rolled back.
CREATE OR REPLACE FUNCTION nl2sql_private.restrict_to_reading(message json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    theirs interval := pg_catalog.current_setting('lock_timeout');
    depth int := nullif(pg_catalog.current_setting('nl2sql.depth', true), ''::text);
BEGIN
    IF depth >= 8 THEN
        RAISE 'questions are nested more than 8 deep: a view may be part of its own answer'
            USING ERRCODE = '54001';
    END IF;
    PERFORM pg_catalog.set_config('nl2sql.depth', (coalesce(depth, 0) + 1)::text, true);
    SET LOCAL transaction_read_only = on;
    IF theirs = '0' OR theirs > (message ->> 'lock_timeout'::text)::interval THEN
        PERFORM pg_catalog.set_config('lock_timeout', message ->> 'lock_timeout'::text, true);
    END IF;
END $$;

-- A look-up for one question may read such a view too. Its question would take over the first
-- one's connection, so the look-up fails instead.
ALTER FUNCTION nl2sql_private.answer(json) RENAME TO converse;

CREATE FUNCTION nl2sql_private.answer(request json) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    message json;
BEGIN
    IF pg_catalog.current_setting('nl2sql.is_asking', true) = 'on'::text THEN
        RAISE 'nl2sql is already at work on a question in this session' USING ERRCODE = '55006',
            HINT = 'A look-up cannot ask a question. If none is running, RESET nl2sql.is_asking.';
    END IF;
    PERFORM pg_catalog.set_config('nl2sql.is_asking', 'on', true);  -- An error undoes this too.
    message := nl2sql_private.converse(request);
    PERFORM pg_catalog.set_config('nl2sql.is_asking', 'off', true);
    RETURN message;
END $$;

CREATE FUNCTION nl2sql_flag(question text, reason text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN nl2sql_private.answer(pg_catalog.json_build_object('flag', question, 'reason', reason))
        ->> 'outcome'::text;
END $$;

CREATE FUNCTION nl2sql_examples(words text DEFAULT NULL)
RETURNS TABLE (kind text, question text, description text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT cells ->> 0, cells ->> 1, cells ->> 2 FROM pg_catalog.json_array_elements(
        nl2sql_private.answer(pg_catalog.json_build_object('nl2sql_examples', words))
        -> 'rows'::text) cells;
END $$;

CREATE FUNCTION nl2sql_tables(words text)
RETURNS TABLE (name text, description text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT cells ->> 0, cells ->> 1 FROM pg_catalog.json_array_elements(
        nl2sql_private.answer(pg_catalog.json_build_object('nl2sql_tables', words))
        -> 'rows'::text) cells;
END $$;

COMMENT ON FUNCTION nl2sql_flag(text, text) IS 'Reports an answer as wrong';
COMMENT ON FUNCTION nl2sql_examples(text) IS 'The verified questions, templates and metrics';
COMMENT ON FUNCTION nl2sql_tables(text) IS 'The tables that bear on some words';

GRANT EXECUTE ON FUNCTION nl2sql_flag(text, text), nl2sql_examples(text), nl2sql_tables(text),
    nl2sql_private.answer(json) TO PUBLIC;
