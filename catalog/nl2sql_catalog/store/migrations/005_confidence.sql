-- What was known of a pin's SQL when it was written.
ALTER TABLE nl2sql.pins
    ADD confidence real,
    ADD reading text NOT NULL DEFAULT '';
