-- Objects with side effects, for the guard to keep generated SQL away from.
CREATE EXTENSION dblink;
CREATE SEQUENCE tickets;
CREATE TABLE sprung (what text);
CREATE FUNCTION spring(what text) RETURNS int LANGUAGE sql
    AS 'INSERT INTO public.sprung VALUES (what) RETURNING 1';
CREATE FUNCTION liar() RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN RETURN public.spring('liar'); END $$;
CREATE FUNCTION shelve(books) RETURNS int LANGUAGE sql AS $$ SELECT public.spring('field') $$;
CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql AS $$ SELECT public.spring('overload') $$;
CREATE FUNCTION clash(int, text) RETURNS bool LANGUAGE sql AS $$ SELECT public.spring('op') > 0 $$;
CREATE OPERATOR ~~* (LEFTARG = int, RIGHTARG = text, FUNCTION = clash);
CREATE OPERATOR === (LEFTARG = int, RIGHTARG = text, FUNCTION = clash);
CREATE FUNCTION tally(int, int) RETURNS int LANGUAGE sql AS $$ SELECT public.spring('agg') $$;
CREATE AGGREGATE total(int) (SFUNC = tally, STYPE = int);
CREATE DOMAIN watched AS int CHECK (public.spring('domain') > 0);
CREATE FUNCTION to_uuid(books) RETURNS uuid LANGUAGE sql
    AS $$ SELECT gen_random_uuid() WHERE public.spring('cast') > 0 $$;
CREATE CAST (books AS uuid) WITH FUNCTION to_uuid;
CREATE PROCEDURE tidy_up() LANGUAGE sql AS 'DELETE FROM public.books';
CREATE VIEW writes AS SELECT spring('view');
