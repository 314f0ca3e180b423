CREATE EXTENSION IF NOT EXISTS vector;

-- Rebuildable: `nl2sql index` fills it again.
CREATE SCHEMA nl2sql_index;

CREATE TABLE nl2sql_index.catalogs (
    source      text NOT NULL,
    database    text NOT NULL,
    fingerprint text NOT NULL,
    sampled_at  timestamptz NOT NULL,
    PRIMARY KEY (source, database)
);

CREATE TABLE nl2sql_index.tables (
    source     text NOT NULL,
    database   text NOT NULL,
    schema     text NOT NULL,
    name       text NOT NULL,
    definition json NOT NULL,
    embedder   text,
    embedding  vector,
    PRIMARY KEY (source, database, schema, name),
    FOREIGN KEY (source, database) REFERENCES nl2sql_index.catalogs ON DELETE CASCADE
);
ALTER TABLE nl2sql_index.tables ALTER embedding SET STORAGE MAIN;

-- What users would lose lives in the schema nl2sql. A replaced pin stays, as history.
CREATE TABLE nl2sql.pins (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key             text NOT NULL,
    scope           jsonb NOT NULL,
    question        text NOT NULL,
    sql             text NOT NULL,
    pinned_at       timestamptz NOT NULL DEFAULT now(),
    retired_at      timestamptz,
    retired_because text
);
CREATE UNIQUE INDEX pins_current ON nl2sql.pins (key) WHERE retired_at IS NULL;
