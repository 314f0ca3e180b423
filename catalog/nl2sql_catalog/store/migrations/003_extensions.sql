CREATE TABLE nl2sql.extensions (
    name         text PRIMARY KEY,
    source       text NOT NULL,
    database     text NOT NULL,
    verifier     text NOT NULL,
    installed_at timestamptz NOT NULL DEFAULT now()
);
