ALTER TABLE nl2sql.audit
    -- The message of the error, whether the question or the run of its SQL failed.
    ADD message text,
    -- The last SQL that the model wrote for a question that got no answer.
    ADD rejected_sql text,
    ADD model text,
    ADD pin bigint,
    ADD client_address text,
    ADD application text,
    ADD rows bigint,
    ADD run_seconds float8,
    -- Those of prompt_tokens that the provider had in its cache.
    ADD cached_tokens int NOT NULL DEFAULT 0,
    ADD judge_tokens int NOT NULL DEFAULT 0,
    -- At the prices in force when it was asked, the judge's tokens included.
    ADD cost float8;

-- For the limits on a day's tokens, which need not read the many records of stored answers.
CREATE INDEX audit_with_tokens ON nl2sql.audit (source, asked_at)
INCLUDE (id, login, prompt_tokens, reply_tokens, judge_tokens) WHERE prompt_tokens > 0;
