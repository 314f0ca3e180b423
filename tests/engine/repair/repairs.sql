-- Blocks of: the dialects that reject the SQL, the SQL, and what it must become.
-- A block without that last line must stay as it is.

sqlite postgres mysql
SELECT wieght, unitprice FROM product
SELECT weight, unit_price FROM products AS product

postgres
SELECT Stars FROM Reviews
SELECT "Stars" FROM "Reviews" AS Reviews

sqlite
SELECT unit_prize, salary FROM products

sqlite postgres mysql
SELECT o.city FROM orders AS o JOIN customers AS c ON o.customer_id = c.id
SELECT c.city FROM orders AS o JOIN customers AS c ON o.customer_id = c.id

sqlite postgres mysql
SELECT id, total FROM orders WHERE city = 'Oslo'
SELECT orders.id, orders.total FROM orders JOIN s.customers ON orders.customer_id = customers.id WHERE customers.city = 'Oslo'

sqlite
SELECT amount, city FROM transfers

sqlite
SELECT c.city FROM customers AS c JOIN orders AS o ON c.order_id = o.id
SELECT c.city FROM customers AS c JOIN orders AS o ON c.id = o.customer_id

sqlite
SELECT order_id FROM items JOIN "Reviews" ON items.order_id = "Reviews".order_id
SELECT items.order_id FROM items JOIN "Reviews" ON items.order_id = "Reviews".order_id

sqlite
SELECT id FROM customers JOIN orders ON customers.id = orders.customer_id

postgres
SELECT IFNULL(`city`, 'none') FROM customers
SELECT COALESCE("city", 'none') FROM customers

postgres
SELECT IFNULL(city, 'none') FROM customers
SELECT COALESCE(city, 'none') FROM customers

sqlite
SELECT id FROM customers WHERE city ILIKE 'o%'
SELECT id FROM customers WHERE LOWER(city) LIKE LOWER('o%')

sqlite postgres mysql
SELECT wieght FROM products GROUP BY

postgres
SELECT id FROM customers WHERE city = "Oslo"
SELECT id FROM customers WHERE city = 'Oslo'

postgres
SELECT YEAR(placed) FROM orders
SELECT EXTRACT(YEAR FROM placed) FROM orders

sqlite
SELECT EXTRACT(MONTH FROM placed) FROM orders
SELECT CAST(STRFTIME('%m', placed) AS INTEGER) FROM orders

mysql
SELECT name || ' of ' || city FROM customers
SELECT CONCAT(name, ' of ', city) FROM customers

postgres
SELECT c.name, COUNT(*) FROM customers AS c JOIN orders AS o ON c.id = o.customer_id GROUP BY o.customer_id
SELECT c.name, COUNT(*) FROM customers AS c JOIN orders AS o ON c.id = o.customer_id GROUP BY o.customer_id, c.name

postgres
SELECT name, COUNT(*) FROM customers GROUP BY city

postgres
SELECT ROUND(AVG(weight), 2) FROM products
SELECT ROUND(CAST(AVG(weight) AS DECIMAL), 2) FROM products

sqlite
SELECT COUNT(*) FROM customers WHERE total > 100

postgres
SELECT id FROM customers WHERE city <> "billing_city"

sqlite postgres
SELECT id, city FROM orders

sqlite
SELECT id FROM orders WHERE placed < NOW()
SELECT id FROM orders WHERE placed < CURRENT_TIMESTAMP

postgres
SELECT city, COUNT(*) FROM customers
SELECT city, COUNT(*) FROM customers GROUP BY city

postgres
SELECT wieght / id FROM products WHERE name = NULL
SELECT weight / id FROM products WHERE name = NULL
