ALTER TABLE nl2sql.pins
    -- The warnings that each use of the pin gives.
    ADD doubts jsonb NOT NULL DEFAULT '[]',
    -- How many of its runs have failed. It is null once one has succeeded.
    ADD failed_runs int,
    -- When its table was first found missing.
    ADD broken_since timestamptz,
    -- True if it took the place of a pin that no longer fitted the schema.
    ADD stands_in boolean NOT NULL DEFAULT false;
