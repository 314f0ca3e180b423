ALTER TABLE nl2sql.pins
    -- A template's parameters. Its question has {name}, and its SQL has :name.
    ADD parameters jsonb NOT NULL DEFAULT '[]',
    -- A template's fixed words, and the run of them by which a question finds it.
    ADD words text[],
    ADD anchor text,
    -- As gist, but of the question in lower case. It is null for pins of earlier releases.
    ADD lower_gist text,
    -- The model that wrote the SQL.
    ADD model text NOT NULL DEFAULT '',
    -- The question that a follow-up changes, or the template that the model picked.
    ADD basis jsonb;
CREATE INDEX pins_by_anchor ON nl2sql.pins (anchor) WHERE retired_at IS NULL AND anchor IS NOT NULL;
CREATE INDEX pins_by_lower_gist ON nl2sql.pins (lower_gist)
WHERE retired_at IS NULL AND origin NOT IN ('model', 'paraphrase');
