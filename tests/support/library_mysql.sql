CREATE TABLE authors (id int PRIMARY KEY, pen_name text NOT NULL, country varchar(20), email text);
CREATE TABLE books (
    id        int PRIMARY KEY,
    author_id int,
    title     varchar(80) NOT NULL,
    price     numeric(6, 2) COMMENT 'in euros',
    published date,
    binding   enum('paperback', 'hardcover'),
    FOREIGN KEY (author_id) REFERENCES authors (id)
) COMMENT 'Everything on our shelves';
CREATE TABLE notes (n int PRIMARY KEY);

INSERT INTO authors VALUES
    (1, 'Assis', 'Brazil', 'assis@example.com'), (2, 'Lispector', 'Brazil', NULL),
    (3, 'Soseki', 'Japan', NULL), (4, 'Ogawa', 'Japan', NULL);
INSERT INTO books VALUES
    (1, 1, 'Dom Casmurro', 9.50, '1899-01-01', 'paperback'),
    (2, 2, 'Água Viva', 12.00, '1973-01-01', 'hardcover'),
    (3, 3, 'Kokoro', 8.25, '1914-04-20', 'paperback');

GRANT SELECT ON authors TO alice, bob;
GRANT SELECT ON books TO alice, bob
