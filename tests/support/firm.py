"""A small company with conventions that only its queries show, in SQL that any database takes."""

_ACCOUNTS = ", ".join(
    f"({n}, 'Firm {n}', 'buyer{n}@example.com', '{['north', 'south'][n % 2]}', {int(n > 36)}, NULL)"
    for n in range(1, 41)
)
_INVOICES = ", ".join(
    f"({n}, {1 + n % 40}, {1 + n % 3}, {100 * n}, '{['EUR', 'USD'][n % 2]}', "
    f"'2020-01-0{1 + n % 2}')"
    for n in range(1, 81)
)
FIRM = f"""
CREATE TABLE accounts (id int PRIMARY KEY, name varchar(20), email varchar(40), region varchar(9),
    is_test int, deleted_at date);
CREATE TABLE invoices (id int PRIMARY KEY, payer int, state int, amount int, currency varchar(3),
    posted date);
CREATE TABLE rates (currency varchar(3), kind varchar(5), rate int);
INSERT INTO accounts VALUES {_ACCOUNTS};
INSERT INTO invoices VALUES {_INVOICES};
INSERT INTO rates VALUES {", ".join(["('EUR', 'avg', 1), ('USD', 'end', 2)"] * 10)};
UPDATE accounts SET deleted_at = '2020-06-01' WHERE id = 1"""

_BILLED = "FROM invoices i JOIN accounts a ON a.id = i.payer WHERE a.is_test = 0"
_REVENUE = f"sum(i.amount) / 100.0 AS net_revenue {_BILLED} AND i.state = 2"
REPORTS = [
    f"SELECT {_REVENUE} AND i.posted >= '2020-01-01'",
    f"SELECT a.region, {_REVENUE} AND i.posted < '2021-01-01' GROUP BY a.region",
    f"SELECT i.posted, {_REVENUE} GROUP BY i.posted",
    f"SELECT CASE i.state WHEN 1 THEN 'draft' WHEN 2 THEN 'paid' END, count(*) {_BILLED} "
    "GROUP BY 1",
    f"SELECT max(i.amount), i.currency {_BILLED} GROUP BY i.currency",
    "SELECT region, count(*) FROM accounts WHERE is_test = 0 GROUP BY region",
    """SELECT sum(i.amount * r.rate) FROM invoices i JOIN accounts a ON a.id = i.payer
    JOIN rates r ON r.currency = i.currency AND r.kind = 'avg' WHERE a.is_test = 0""",
]


def script(statements):
    return "".join(f"{statement};\n" for statement in statements)
