-- Two retailers share these tables. Row-level security shows each login only its own rows.
CREATE TYPE order_status AS ENUM ('pending', 'shipped', 'delivered', 'returned', 'cancelled');

CREATE TABLE products (
    id       int PRIMARY KEY,
    name     text NOT NULL,
    category text NOT NULL,
    price    numeric(8, 2) NOT NULL
);

CREATE TABLE customers (
    id        int PRIMARY KEY,
    tenant    text NOT NULL,
    name      text NOT NULL,
    email     text NOT NULL,
    city      text NOT NULL,
    country   text NOT NULL,
    signed_up date NOT NULL
);

CREATE TABLE orders (
    id          int PRIMARY KEY,
    tenant      text NOT NULL,
    customer_id int NOT NULL REFERENCES customers,
    ordered_on  date NOT NULL,
    shipped_on  date,
    status      order_status NOT NULL,
    total       numeric(10, 2) NOT NULL DEFAULT 0,
    deleted_at  date
);
COMMENT ON COLUMN orders.total IS 'revenue of the order';

CREATE TABLE order_items (
    order_id   int NOT NULL REFERENCES orders,
    product_id int NOT NULL REFERENCES products,
    quantity   int NOT NULL,
    unit_price numeric(8, 2) NOT NULL,
    PRIMARY KEY (order_id, product_id)
);

SELECT setseed(0.42);

INSERT INTO products
SELECT row_number() OVER (), * FROM (VALUES
    ('Espresso Grinder', 'Kitchen', 189.00), ('Cast Iron Skillet', 'Kitchen', 42.50),
    ('Chef Knife', 'Kitchen', 79.00), ('Gooseneck Kettle', 'Kitchen', 64.90),
    ('Walnut Cutting Board', 'Kitchen', 54.00), ('Pepper Mill', 'Kitchen', 24.90),
    ('Trail Backpack', 'Outdoors', 119.00), ('Two-Person Tent', 'Outdoors', 329.00),
    ('Head Torch', 'Outdoors', 34.90), ('Steel Water Bottle', 'Outdoors', 22.00),
    ('Camping Stove', 'Outdoors', 58.00), ('Down Sleeping Bag', 'Outdoors', 239.00),
    ('Desk Lamp', 'Office', 69.00), ('Mechanical Keyboard', 'Office', 139.00),
    ('Dotted Notebook', 'Office', 14.50), ('Fountain Pen', 'Office', 38.00),
    ('Monitor Stand', 'Office', 49.00), ('Ergonomic Chair', 'Office', 449.00),
    ('Studio Headphones', 'Audio', 159.00), ('Bookshelf Speakers', 'Audio', 279.00),
    ('Turntable', 'Audio', 349.00), ('Wireless Earbuds', 'Audio', 89.00),
    ('Wool Blanket', 'Home', 99.00), ('Linen Sheets', 'Home', 129.00),
    ('Ceramic Planter', 'Home', 27.50), ('Wall Clock', 'Home', 45.00)
) product;

INSERT INTO customers
SELECT id, tenant, given || ' ' || family, lower(given || '.' || family) || '@example.com',
       split_part(place, ', ', 1), split_part(place, ', ', 2), current_date - days_ago
FROM (
    SELECT row_number() OVER (ORDER BY random()) AS id, given, family,
           CASE WHEN random() < 0.6 THEN 'acme' ELSE 'globex' END AS tenant,
           (ARRAY['New York, USA', 'Berlin, Germany', 'London, United Kingdom', 'Chicago, USA',
                  'Paris, France', 'Munich, Germany', 'Toronto, Canada', 'São Paulo, Brazil',
                  'Seattle, USA', 'Madrid, Spain', 'Tokyo, Japan', 'Sydney, Australia',
                  'Lyon, France', 'Recife, Brazil'])[1 + floor(14 * random() ^ 1.5)] AS place,
           30 + floor(random() * 900)::int AS days_ago
    FROM unnest('{Ada,Bruno,Chloe,Diego,Elena,Farid,Grace,Hiro,Ines,Jonas,Kira,Liam,Maya,Noah,
                  Olga,Pablo,Rosa,Sam,Tara,Victor}'::text[]) given,
         unnest('{Almeida,Becker,Carter,Dubois,Evans,Fischer,Garcia,Haddad,Ito,Jensen,Kowalski,
                  Laurent,Moreno,Novak,Okafor,Patel,Rossi,Silva,Tanaka,Weber}'::text[]) family
) person;

-- A few customers order often and most seldom, as in a real shop.
INSERT INTO orders
SELECT row_number() OVER (ORDER BY day, customer_id), tenant, customer_id, day,
       CASE WHEN status NOT IN ('pending', 'cancelled') THEN day + wait END, status::order_status
FROM (
    SELECT *, CASE WHEN day + wait > current_date THEN 'pending'
                   WHEN luck < 0.03 THEN 'cancelled'
                   WHEN day + wait + 4 > current_date THEN 'shipped'
                   WHEN luck < 0.08 THEN 'returned'
                   ELSE 'delivered' END AS status
    FROM (
        SELECT tenant, id AS customer_id, random() AS luck, 1 + floor(8 * random() ^ 3)::int AS wait,
               signed_up + floor(random() * (current_date - signed_up + 1))::int AS day
        FROM (SELECT *, floor(30 * random() ^ 2.5)::int AS how_many FROM customers) customer,
             generate_series(1, how_many)
    ) placed
) settled;

INSERT INTO order_items
SELECT order_id, product_id, quantity, price
FROM (
    SELECT id AS order_id, 1 + floor(26 * random())::int AS product_id,
           1 + floor(3 * random() ^ 3)::int AS quantity
    FROM (SELECT id, 1 + floor(4 * random() ^ 2)::int AS lines FROM orders) sized,
         generate_series(1, lines)
) line
JOIN products ON products.id = product_id
ON CONFLICT DO NOTHING;

UPDATE orders SET total = summed.total
FROM (SELECT order_id, sum(quantity * unit_price) AS total FROM order_items GROUP BY 1) summed
WHERE order_id = id;

-- Orders that were entered twice. Nothing in the schema says that reports leave them out.
UPDATE orders SET deleted_at = ordered_on WHERE id % 23 = 0;

ALTER TABLE customers ENABLE ROW LEVEL SECURITY;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
ALTER TABLE order_items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON customers USING (tenant = current_user);
CREATE POLICY own_rows ON orders USING (tenant = current_user);
CREATE POLICY own_rows ON order_items USING (order_id IN (SELECT id FROM orders));

GRANT SELECT ON ALL TABLES IN SCHEMA public TO acme, globex, shop_index;
ANALYZE;
