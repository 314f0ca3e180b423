-- The embedding of each verified answer's question. It is made when it is first needed.
CREATE TABLE nl2sql_index.examples (
    pin_id    bigint NOT NULL REFERENCES nl2sql.pins ON DELETE CASCADE,
    embedder  text NOT NULL,
    embedding vector NOT NULL,
    PRIMARY KEY (pin_id, embedder)
);
ALTER TABLE nl2sql_index.examples ALTER embedding SET STORAGE MAIN;
