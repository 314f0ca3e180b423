-- Values for templates, flags, and the lists of what can be asked.
--
-- This is both the script of ALTER EXTENSION UPDATE and the second part of the plain SQL install.

-- PL/pgSQL has no function of any number of arguments of any types. So each function that asks
-- gets forms for one or two values of any types, and one for any number of texts.
DO $install$
DECLARE
    asking record;
    form record;
BEGIN
    FOR asking IN
        SELECT proname, prosrc, pg_catalog.pg_get_function_result(oid) AS result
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
            EXECUTE pg_catalog.format(
                'CREATE FUNCTION %1$I(question text, %2$s) RETURNS %3$s LANGUAGE plpgsql AS %4$L; '
                'GRANT EXECUTE ON FUNCTION %1$I(question text, %2$s) TO PUBLIC',
                asking.proname, form.arguments, asking.result,
                pg_catalog.replace(asking.prosrc, $$'ask', question$$::text,
                    pg_catalog.concat($$'ask', question, 'values', $$::text, form.as_json))
            );
        END LOOP;
    END LOOP;
END $install$;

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

GRANT EXECUTE ON FUNCTION nl2sql_flag(text, text), nl2sql_examples(text), nl2sql_tables(text)
TO PUBLIC;
