-- The words of each schema's names, so that a question may use their synonyms.
CREATE TABLE nl2sql_index.words (
    embedder  text NOT NULL,
    word      text NOT NULL,
    embedding vector NOT NULL,
    PRIMARY KEY (embedder, word)
);
ALTER TABLE nl2sql_index.words ALTER embedding SET STORAGE MAIN;
