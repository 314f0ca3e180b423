"""Small tables with the traps that fixes and doubts are about, in SQL that any database takes."""

SHOP = """
CREATE TABLE customers (id int PRIMARY KEY, name varchar(20), country varchar(20));
CREATE TABLE orders (id int PRIMARY KEY, customer_id int, total int, placed date,
    FOREIGN KEY (customer_id) REFERENCES customers (id));
CREATE TABLE items (id int PRIMARY KEY, order_id int, unit_price int, quantity int,
    FOREIGN KEY (order_id) REFERENCES orders (id));
CREATE TABLE subscriptions (customer_id int, fee int);
CREATE TABLE rates (day int, kind varchar(5), rate int, PRIMARY KEY (day, kind));
CREATE TABLE products (id int PRIMARY KEY, stock int, pack_size int);
CREATE TABLE courses (id int PRIMARY KEY, credits int);
CREATE TABLE enrolments (id int PRIMARY KEY, student int, course_id int,
    FOREIGN KEY (student) REFERENCES customers (id),
    FOREIGN KEY (course_id) REFERENCES courses (id));
INSERT INTO customers VALUES (1, 'Ann', 'DE'), (2, 'Bo', 'DE'), (3, 'Cy', 'FR'), (4, 'Di', 'FR');
INSERT INTO orders VALUES (1, 1, 10, '2020-01-01'), (2, 1, 20, '2020-01-31');
INSERT INTO items VALUES (1, 1, 2, 1), (2, 1, 4, 2), (3, 2, 5, 1), (4, 2, 5, 1), (5, 2, 10, 1);
INSERT INTO subscriptions VALUES (1, 100), (1, 50), (2, 7);
INSERT INTO rates VALUES (1, 'avg', 2), (1, 'end', 3), (2, 'avg', 2), (2, 'end', 3);
INSERT INTO products VALUES (1, 20, 6);
INSERT INTO courses VALUES (1, 5), (2, 3);
INSERT INTO enrolments VALUES (1, 1, 1), (2, 1, 2), (3, 2, 1)"""
ORDERS_WITH_ITEMS = "FROM orders o JOIN items i ON i.order_id = o.id"
INFLATED = f"SELECT sum(o.total) {ORDERS_WITH_ITEMS}"
