-- A verified answer is a pin whose origin is a person. One that is published to a role has only
-- a source and a database for its scope.
ALTER TABLE nl2sql.pins
    ADD origin text NOT NULL DEFAULT 'model',
    ADD author text NOT NULL DEFAULT '',
    ADD published_to text NOT NULL DEFAULT '',
    ADD tables jsonb NOT NULL DEFAULT '[]',
    ADD definitions jsonb NOT NULL DEFAULT '{}',
    ADD flag text NOT NULL DEFAULT '',
    ADD gist text;
DROP INDEX nl2sql.pins_current;
CREATE UNIQUE INDEX pins_current ON nl2sql.pins (key, published_to) WHERE retired_at IS NULL;
CREATE INDEX pins_history ON nl2sql.pins (key, pinned_at);
CREATE INDEX pins_by_gist ON nl2sql.pins (gist) WHERE retired_at IS NULL;
CREATE INDEX pins_verified ON nl2sql.pins USING hash (scope)
WHERE retired_at IS NULL AND origin NOT IN ('model', 'paraphrase');

-- Each import of a knowledge file. A database's latest is in force.
CREATE TABLE nl2sql.knowledge (
    source      text NOT NULL,
    database    text NOT NULL,
    imported_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    file        text NOT NULL,
    entries     jsonb NOT NULL,
    revision    text NOT NULL,
    PRIMARY KEY (source, database, imported_at)
);
