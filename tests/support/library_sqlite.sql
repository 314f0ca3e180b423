CREATE TABLE authors (id INTEGER PRIMARY KEY, pen_name TEXT NOT NULL, country VARCHAR(20), email TEXT);
CREATE TABLE books (
    id        INTEGER PRIMARY KEY,
    author_id INTEGER REFERENCES Authors,
    title     TEXT NOT NULL,
    price     NUMERIC(6, 2),
    published DATE,
    binding   TEXT
);
CREATE TABLE notes (n INTEGER PRIMARY KEY);

INSERT INTO authors VALUES
    (1, 'Assis', 'Brazil', 'assis@example.com'), (2, 'Lispector', 'Brazil', NULL),
    (3, 'Soseki', 'Japan', NULL), (4, 'Ogawa', 'Japan', NULL);
INSERT INTO books VALUES
    (1, 1, 'Dom Casmurro', 9.50, '1899-01-01', 'paperback'),
    (2, 2, 'Água Viva', 12.00, '1973-01-01', 'hardcover'),
    (3, 3, 'Kokoro', 8.25, '1914-04-20', 'paperback');
