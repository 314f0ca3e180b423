-- What was distilled from each shape of query that a login ran. No query's text is kept.
CREATE TABLE nl2sql.shapes (
    source     text NOT NULL,
    database   text NOT NULL,
    shape      text NOT NULL,
    login      text NOT NULL,
    first_seen timestamptz NOT NULL DEFAULT now(),
    last_seen  timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The conditions that every run has had. Any other holds a parameter.
    fixed      jsonb NOT NULL,
    findings   jsonb NOT NULL,
    PRIMARY KEY (source, database, shape, login)
);

-- The observations that an admin has dropped, which are not learnt again.
CREATE TABLE nl2sql.forgotten (
    source   text NOT NULL,
    database text NOT NULL,
    id       text NOT NULL,
    PRIMARY KEY (source, database, id)
);
