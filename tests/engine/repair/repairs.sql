-- Blocks of: the dialects, whether the SQL is valid there, the SQL, and what it must become.
-- A block without that last line must stay as it is.

sqlite postgres mysql: invalid
SELECT wieght, unitprice FROM product
SELECT weight, unit_price FROM products AS product

postgres: invalid
SELECT Stars FROM Reviews
SELECT "Stars" FROM "Reviews" AS Reviews

sqlite: invalid
SELECT unit_prize, salary FROM products

sqlite postgres mysql: invalid
SELECT o.city FROM orders AS o JOIN customers AS c ON o.customer_id = c.id
SELECT c.city FROM orders AS o JOIN customers AS c ON o.customer_id = c.id

sqlite postgres mysql: invalid
SELECT id, total FROM orders WHERE city = 'Oslo'
SELECT orders.id, orders.total FROM orders JOIN s.customers ON orders.customer_id = customers.id WHERE customers.city = 'Oslo'

sqlite: invalid
SELECT amount, city FROM transfers

sqlite: invalid
SELECT c.city FROM customers AS c JOIN orders AS o ON c.order_id = o.id
SELECT c.city FROM customers AS c JOIN orders AS o ON c.id = o.customer_id

sqlite postgres: valid
SELECT c.city FROM customers AS c JOIN orders AS o ON c.id = o.id
SELECT c.city FROM customers AS c JOIN orders AS o ON c.id = o.customer_id

sqlite postgres: valid
SELECT c.city FROM customers AS c JOIN orders AS o ON c.added_later = o.id

sqlite postgres: valid
SELECT total FROM orders WHERE customer_id = 'Oslo'
SELECT orders.total FROM orders JOIN s.customers ON orders.customer_id = customers.id WHERE customers.city = 'Oslo'

sqlite: valid
SELECT id FROM customers WHERE name = 'Oslo'

sqlite: invalid
SELECT order_id FROM items JOIN "Reviews" ON items.order_id = "Reviews".order_id
SELECT items.order_id FROM items JOIN "Reviews" ON items.order_id = "Reviews".order_id

sqlite: invalid
SELECT id FROM customers JOIN orders ON customers.id = orders.customer_id

postgres: invalid
SELECT IFNULL(`city`, 'none') FROM customers
SELECT COALESCE("city", 'none') FROM customers

postgres: invalid
SELECT IFNULL(city, 'none') FROM customers
SELECT COALESCE(city, 'none') FROM customers

sqlite: invalid
SELECT id FROM customers WHERE city ILIKE 'o%'
SELECT id FROM customers WHERE LOWER(city) LIKE LOWER('o%')

sqlite postgres mysql: invalid
SELECT wieght FROM products GROUP BY

postgres: invalid
SELECT id FROM customers WHERE city = "Oslo"
SELECT id FROM customers WHERE city = 'Oslo'

postgres: invalid
SELECT YEAR(placed) FROM orders
SELECT EXTRACT(YEAR FROM placed) FROM orders

sqlite: invalid
SELECT EXTRACT(MONTH FROM placed) FROM orders
SELECT CAST(STRFTIME('%m', placed) AS INTEGER) FROM orders

mysql: invalid
SELECT name || ' of ' || city FROM customers
SELECT CONCAT(name, ' of ', city) FROM customers

sqlite mysql: valid
SELECT city, COUNT(*) FROM customers
SELECT city, COUNT(*) FROM customers GROUP BY city

sqlite: valid
SELECT id, MAX(total) FROM orders

postgres: invalid
SELECT c.name, COUNT(*) FROM customers AS c JOIN orders AS o ON c.id = o.customer_id GROUP BY o.customer_id
SELECT c.name, COUNT(*) FROM customers AS c JOIN orders AS o ON c.id = o.customer_id GROUP BY o.customer_id, c.name

postgres: invalid
SELECT name, COUNT(*) FROM customers GROUP BY city

sqlite postgres: valid
SELECT SUM(quantity) / COUNT(*), order_id / 10 FROM items GROUP BY order_id
SELECT 1.0 * SUM(quantity) / COUNT(*), order_id / 10 FROM items GROUP BY order_id

postgres: valid
SELECT name FROM products WHERE weight = 0.1
SELECT name FROM products WHERE ABS(weight - 0.1) <= 1e-08

postgres: invalid
SELECT ROUND(AVG(weight), 2) FROM products
SELECT ROUND(CAST(AVG(weight) AS DECIMAL), 2) FROM products

sqlite postgres mysql: valid
SELECT id FROM customers WHERE city IN ('sao paulo', 'Lima') OR name = NULL
SELECT id FROM customers WHERE city IN ('São Paulo', 'Lima') OR name IS NULL

sqlite postgres mysql: valid
SELECT COUNT(o.id), SUM(i.quantity) FROM orders AS o JOIN items AS i ON i.order_id = o.id
SELECT COUNT(DISTINCT o.id), SUM(i.quantity) FROM orders AS o JOIN items AS i ON i.order_id = o.id

sqlite postgres mysql: valid
SELECT c.city, COUNT(c.id) FROM customers AS c JOIN orders AS o ON o.customer_id = c.id GROUP BY c.city
SELECT c.city, COUNT(DISTINCT c.id) FROM customers AS c JOIN orders AS o ON o.customer_id = c.id GROUP BY c.city

sqlite postgres mysql: valid
SELECT c.name, COUNT(c.id) FROM customers AS c JOIN orders AS o ON o.customer_id = c.id GROUP BY c.name

sqlite postgres mysql: valid
SELECT SUM(o.total) FROM orders AS o JOIN items AS i ON i.order_id = o.id
refused

sqlite postgres mysql: valid
SELECT c.city, SUM(o.total) FROM orders AS o JOIN customers AS c ON o.customer_id = c.id GROUP BY c.city

sqlite postgres mysql: valid
SELECT SUM(p.unit_price * i.quantity) FROM products AS p JOIN items AS i ON i.product_id = p.id

postgres: valid
SELECT c.name FROM staff AS s JOIN customers AS c ON c.id = s.id

sqlite: invalid
SELECT COUNT(*) FROM customers WHERE total > 100

postgres: invalid
SELECT id FROM customers WHERE city <> "billing_city"

postgres: valid
SELECT SUM(o.total) FROM orders AS o LEFT JOIN items AS i ON i.order_id = o.id WHERE i.order_id IS NULL

postgres: valid
SELECT SUM(CASE WHEN c.city = 'Oslo' THEN 1 ELSE 0 END) FROM orders AS o JOIN customers AS c ON c.id = o.customer_id

postgres: valid
SELECT SUM(p.unit_price) FROM items AS i JOIN products AS p ON p.id = i.product_id

postgres: valid
SELECT COUNT(c.id), COUNT(o.id) FROM orders AS o LEFT JOIN customers AS c ON c.id = o.customer_id

postgres: valid
SELECT SUM(o.total) FROM orders AS o JOIN items AS i ON (i.order_id = o.id AND i.quantity > 1)
refused

mysql: valid
SELECT COUNT(o.id) FROM orders AS o JOIN items AS i ON i.order_id = o.id WHERE 'a' LIKE 'a\_%'
refused

postgres: valid
SELECT quantity / (60 * 60), (quantity + order_id - 1) / order_id FROM items

sqlite: valid
SELECT MOD(quantity, 2.5) FROM items WHERE order_id = NULL

sqlite postgres: invalid
SELECT id, city FROM orders

sqlite: valid
SELECT TOTAL(o.total) FROM orders AS o JOIN items AS i ON i.order_id = o.id
refused

sqlite: valid
SELECT id FROM orders WHERE STRFTIME('%Y', placed) = 2022 OR STRFTIME('%m', placed) = '01'
SELECT id FROM orders WHERE CAST(STRFTIME('%Y', placed) AS INTEGER) = 2022 OR STRFTIME('%m', placed) = '01'

sqlite: valid
SELECT name + ' of ' + city FROM customers
SELECT name || ' of ' || city FROM customers

sqlite: invalid
SELECT id FROM orders WHERE placed < NOW()
SELECT id FROM orders WHERE placed < CURRENT_TIMESTAMP

sqlite mysql: valid
SELECT id FROM orders WHERE placed >= CURRENT_DATE - 30
refused

sqlite mysql: valid
SELECT MAX(placed) - MIN(placed) FROM orders
refused

postgres: valid
SELECT id FROM orders WHERE placed >= CURRENT_DATE - 30

mysql: valid
SELECT id FROM orders WHERE placed >= CURRENT_DATE - INTERVAL 30 DAY

sqlite: valid
SELECT JULIANDAY('now') - JULIANDAY(placed), total - 1 FROM orders
