ALTER TABLE nl2sql.pins ADD reviewed_by text NOT NULL DEFAULT '';

-- What replicas share while they run. Losing it costs a sign-in and a new drift baseline, so it is
-- in no backup.
CREATE SCHEMA nl2sql_live;

CREATE TABLE nl2sql_live.sign_ins (
    id         text PRIMARY KEY,
    sealed     bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE nl2sql_live.failed_sign_ins (
    key   text PRIMARY KEY,
    since timestamptz NOT NULL DEFAULT now(),
    count int NOT NULL DEFAULT 1
);

CREATE TABLE nl2sql_live.judgements (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source    text NOT NULL,
    audit_id  text NOT NULL,
    judged_at timestamptz NOT NULL DEFAULT now(),
    score     float8 NOT NULL,
    weakness  text NOT NULL
);
CREATE INDEX judgements_in_order ON nl2sql_live.judgements (source, id);

CREATE TABLE nl2sql_live.incidents (
    id           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    source       text NOT NULL,
    opened_at    timestamptz NOT NULL DEFAULT now(),
    closed_at    timestamptz,
    baseline     float8 NOT NULL,
    recent       float8 NOT NULL,
    tries        int NOT NULL DEFAULT 0,
    next_try_at  timestamptz NOT NULL DEFAULT now(),
    delivered_at timestamptz
);
CREATE UNIQUE INDEX incidents_open ON nl2sql_live.incidents (source) WHERE closed_at IS NULL;
