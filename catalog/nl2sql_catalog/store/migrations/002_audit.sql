CREATE TABLE nl2sql.audit (
    id            text PRIMARY KEY,
    asked_at      timestamptz NOT NULL,
    source        text NOT NULL,
    database      text NOT NULL,
    login         text NOT NULL,
    role          text,
    question      text NOT NULL,
    sql           text,
    outcome       text NOT NULL,
    sqlstate      text,
    prompt_tokens int NOT NULL,
    reply_tokens  int NOT NULL,
    seconds       float8
);
CREATE INDEX audit_by_time ON nl2sql.audit (asked_at);
