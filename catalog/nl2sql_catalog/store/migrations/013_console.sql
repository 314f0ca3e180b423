-- What was asked in the console: each login's history, its saved questions, and the links.
CREATE TABLE nl2sql.answers (
    id        text PRIMARY KEY,
    asked_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    source    text NOT NULL,
    database  text NOT NULL,
    login     text NOT NULL,
    question  text NOT NULL,
    arguments jsonb NOT NULL,
    -- It is null if the question failed.
    sql       text,
    pin       bigint,
    saved     boolean NOT NULL DEFAULT false
);
CREATE INDEX answers_by_login ON nl2sql.answers (source, database, login, asked_at);
CREATE INDEX answers_unsaved ON nl2sql.answers (asked_at) WHERE NOT saved;

CREATE INDEX pins_by_time ON nl2sql.pins (pinned_at, id);

-- The state of some pins before and after an admin's decision, by which that can be undone.
CREATE TABLE nl2sql_live.decisions (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source     text NOT NULL,
    decided_at timestamptz NOT NULL DEFAULT now(),
    before     jsonb NOT NULL,
    after      jsonb NOT NULL
);

-- A source has a row from a failure of its judge until the next judgement.
CREATE TABLE nl2sql_live.judge_failures (
    source text PRIMARY KEY,
    since  timestamptz NOT NULL DEFAULT now(),
    reason text NOT NULL
);
