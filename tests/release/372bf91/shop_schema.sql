CREATE TABLE customers (id int PRIMARY KEY, city text, tier text);
CREATE TABLE orders (id int PRIMARY KEY, buyer int, status text, amount int);
INSERT INTO customers VALUES (1, 'Lyon', 'gold'), (2, 'Recife', 'basic');
INSERT INTO orders VALUES (1, 1, 'paid', 30), (2, 1, 'open', 20), (3, 2, 'paid', 5);
