"""Promise 8: SQL that runs is never changed, and a doubt goes to the model and then to the user."""

from datetime import date

import pytest

from tests.support.shop import INFLATED, ORDERS_WITH_ITEMS, SHOP
from tests.support.sites import ALL_MAKES, fails_with, quoted, rows

MAKES = ALL_MAKES
pytestmark = pytest.mark.usefixtures("empty_store")

ONCE = f"SELECT o.total, row_number() OVER (PARTITION BY o.id) AS n {ORDERS_WITH_ITEMS}"
RIGHT = [
    (
        "SELECT e.student, sum(c.credits) FROM enrolments e JOIN courses c ON c.id = e.course_id "
        "GROUP BY e.student ORDER BY 1",
        [(1, 8), (2, 5)],
    ),
    (f"SELECT count(*) {ORDERS_WITH_ITEMS}", [(5,)]),
    (f"SELECT sum(total) FROM ({ONCE}) j WHERE n = 1", [(30,)]),
    (f"SELECT sum(o.total * i.quantity) {ORDERS_WITH_ITEMS}", [(90,)]),
    (f"SELECT count(DISTINCT o.id), max(o.total) {ORDERS_WITH_ITEMS}", [(2, 20)]),
    (f"SELECT o.id, count(o.id) {ORDERS_WITH_ITEMS} GROUP BY o.id ORDER BY 1", [(1, 2), (2, 3)]),
    (f"{INFLATED} WHERE i.quantity = 2", [(10,)]),
    (
        "SELECT sum(o.total * r.rate) FROM orders o JOIN rates r ON r.day = o.id AND r.kind = "
        "'avg'",
        [(60,)],
    ),
    (
        "SELECT sum(o.total) FROM orders o JOIN (SELECT order_id, count(*) AS n FROM items "
        "GROUP BY order_id) i ON i.order_id = o.id",
        [(30,)],
    ),
    (
        "SELECT count(c.id) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE "
        "o.id IS NULL",
        [(3,)],
    ),
    ("SELECT name, id FROM customers WHERE country = 'FR' ORDER BY id DESC LIMIT 1", [("Di", 4)]),
    ("SELECT id FROM customers WHERE " + " OR ".join(f"id = {n}" for n in range(4, 604)), [(4,)]),
]
DOUBTFUL = [
    (f"SELECT count(o.id) {ORDERS_WITH_ITEMS}", [(5,)], "repeats rows of orders up to 3 times"),
    (INFLATED, [(80,)], "repeats rows of orders"),
    (f"SELECT sum(total) FROM ({ONCE}) j", [(80,)], "repeats rows of orders"),
    (f"SELECT avg(o.total) {ORDERS_WITH_ITEMS}", [(16,)], "repeats rows of orders"),
    (
        "SELECT sum(s.fee) FROM subscriptions s JOIN orders o ON o.customer_id = s.customer_id",
        [(300,)],
        "repeats rows of subscriptions up to 2",
    ),
    (
        "SELECT count(*) FROM subscriptions s JOIN orders o USING (customer_id)",
        [(4,)],
        "repeats rows of subscriptions",
    ),
    (
        "SELECT sum(o.total * r.rate) FROM orders o JOIN rates r ON r.day = o.id AND r.rate > 0"
        " JOIN items i ON i.order_id = o.id",
        [(400,)],
        "repeats rows of orders",
    ),
    (
        "SELECT sum(o.total) FROM orders o JOIN rates r ON r.day = o.id",
        [(60,)],
        "repeats rows of orders",
    ),
    (
        "SELECT sum(o.total * r.rate) FROM orders o JOIN rates r ON r.day = o.customer_id",
        [(150,)],
        "repeats rows of orders",
    ),
    (
        "SELECT sum(i.unit_price) FROM items i JOIN rates r ON r.day = i.order_id",
        [(52,)],
        "repeats rows of items",
    ),
    (
        f"WITH j AS (SELECT o.total {ORDERS_WITH_ITEMS}) SELECT sum(total) FROM j",
        [(80,)],
        "repeats rows of orders",
    ),
    (
        f"SELECT sum(t) FROM (SELECT o.total AS t {ORDERS_WITH_ITEMS}) j",
        [(80,)],
        "repeats rows of orders",
    ),
    (
        f"WITH j AS (SELECT o.total {ORDERS_WITH_ITEMS}) SELECT sum(total), (SELECT max(total) "
        "FROM j) FROM j",
        [(80, 20)],
        "repeats rows of orders",
    ),
    (
        f"SELECT ({INFLATED} WHERE o.customer_id = c.id) FROM customers c WHERE c.id = 1",
        [(80,)],
        "repeats rows of orders",
    ),
    (
        "WITH t AS (SELECT customer_id, sum(total) AS spent FROM orders GROUP BY customer_id) "
        "SELECT sum(t.spent) FROM t JOIN subscriptions s ON s.customer_id = t.customer_id",
        [(60,)],
        "repeats rows of t",
    ),
    (
        "SELECT count(*) FROM customers WHERE country = 'Germany'",
        [(0,)],
        "has country = 'Germany'; its values include 'DE', 'FR'",
    ),
    (
        "SELECT count(*) FROM customers WHERE country NOT IN ('France')",
        [(4,)],
        "no row of customers",
    ),
    ("SELECT count(*) FROM customers WHERE name = NULL", [(0,)], "true for no row"),
    (
        "SELECT count(*) FROM customers c JOIN orders o ON o.id = c.id",
        [(2,)],
        "by the declared keys",
    ),
]


@pytest.fixture
def shop(library):
    library.run(SHOP)
    with library.connect() as connection:
        yield connection


def answer(connection, question):
    """The rows, and the warning."""
    warning = dict(rows(connection, f"EXPLAIN ASK {quoted(question)}")).get("warning", "")
    return rows(connection, f"ASK {quoted(question)}"), warning


def test_right_sql_gives_its_rows_without_a_warning(shop, model):
    for number, (sql, wanted) in enumerate(RIGHT):
        model.script(sql)
        assert answer(shop, f"right {number}") == (wanted, ""), sql


@pytest.mark.makes("postgresql", "mysql", "sqlite")
def test_doubtful_sql_that_the_model_stands_by_gives_its_rows_with_a_warning(shop, model):
    for number, (sql, wanted, doubt) in enumerate(DOUBTFUL):
        model.reset()
        model.script(sql)
        found, warning = answer(shop, f"doubtful {number}")
        assert (found, doubt in warning) == (wanted, True), (sql, warning)
        assert sum(doubt in prompt for prompt in model.prompts) == 1


def test_a_model_that_is_shown_a_doubt_can_correct_its_sql(shop, model):
    model.script(INFLATED, "SELECT sum(total) FROM orders")
    assert answer(shop, "revenue") == ([(30,)], "")
    model.script(INFLATED)
    assert dict(rows(shop, "EXPLAIN ASK 'turnover'"))["confidence"] == "0.55"


def test_whole_numbers_divide_as_the_database_has_it(site, shop, model):
    is_mysql = site.make in ("mysql", "mariadb")
    model.script(f"SELECT stock {'DIV' if is_mysql else '/'} pack_size FROM products")
    found, warning = answer(shop, "how many full packs")
    assert (found, "drops the fraction" in warning) == ([(3,)], not is_mysql)


def test_a_rare_value_is_not_swapped_for_a_common_one(site, library, model):
    exact = " COLLATE utf8mb4_bin" if site.make in ("mysql", "mariadb") else ""
    values = ", ".join(["('MW')"] * 6000 + ["('mW')"] * 3)
    library.run(f"CREATE TABLE meters (unit varchar(2){exact}); INSERT INTO meters VALUES {values}")
    model.script("SELECT count(*) FROM meters WHERE unit = 'mW'")
    with library.connect() as connection:
        assert answer(connection, "meters in mW") == ([(3,)], "")


def test_a_pin_keeps_no_values_of_its_doubt(library, model):
    model.script("SELECT count(*) FROM authors WHERE country = 'Peru'")
    with library.connect() as connection:
        first, later = (dict(rows(connection, "EXPLAIN ASK 'Peruvians'")) for _ in range(2))
    assert "'Japan'" in first["warning"]
    assert "'Japan'" not in later["warning"]
    assert "when this SQL was written" in later["warning"]


def test_dates_and_texts_are_not_silently_numbers(site, shop, model):
    model.script("SELECT max(placed) - min(placed) FROM orders")
    assert ("a date for a number" in answer(shop, "span")[1]) == (site.make != "postgresql")


def test_a_column_named_like_a_keyword(site, library, model):
    quote = "`" if site.make in ("mysql", "mariadb") else '"'
    names = ", ".join(f"{quote}{name}{quote} int" for name in ("user", "end", "order"))
    library.run(f"CREATE TABLE shifts (start int, {names}); INSERT INTO shifts VALUES (1, 7, 9, 2)")
    with library.connect() as connection:
        for sql, wanted in [
            ("SELECT start, end FROM shifts", [(1, 9)]),
            ("SELECT end - start FROM shifts WHERE end > 3 ORDER BY end", [(8,)]),
            ("SELECT CASE WHEN order = 2 THEN end ELSE start END FROM shifts", [(9,)]),
        ]:
            model.script(sql)
            assert answer(connection, sql.lower()) == (wanted, "")
        model.script("SELECT user FROM shifts")
        found, warning = answer(connection, "who worked")
        assert "keyword" in warning if site.make == "postgresql" else found == [(7,)]


def test_a_fixed_date_is_questioned_and_never_pinned(shop, model):
    frozen = f"SELECT count(*) FROM orders WHERE placed >= '{date.today().replace(day=1)}'"
    model.script(frozen)
    explained = dict(rows(shop, "EXPLAIN ASK 'Bestellungen in diesem Monat'"))
    assert ("go out of date" in explained["warning"], "pin" in explained) == (True, False)
    model.script(frozen, "SELECT count(*) FROM orders WHERE placed < CURRENT_DATE")
    assert answer(shop, "Bestellungen in diesem Monat") == ([(2,)], "")


@pytest.mark.makes("postgresql", "mariadb", "sqlite")
def test_keys_decide_where_the_data_may_not_be_asked(site, library, shop, model):
    with site.start_proxy(index_values="false") as proxy, library.connect(proxy=proxy) as blind:
        model.script(INFLATED)
        assert "by the keys" in answer(blind, "revenue")[1]
        model.script(RIGHT[0][0])
        assert answer(blind, "credits of each student") == (RIGHT[0][1], "")


@pytest.mark.makes("postgresql")
def test_on_doubt_refuse_also_covers_what_was_pinned_before(site, library, shop, model):
    model.script(INFLATED)
    assert rows(shop, "ASK 'revenue'") == [(80,)]
    with (
        site.start_proxy(answer_on_doubt="refuse") as proxy,
        library.connect(proxy=proxy) as strict,
    ):
        for question in ("revenue", "turnover"):
            with fails_with("NL001", "repeats rows of orders"):
                rows(strict, f"ASK '{question}'")
        rows(strict, f"SELECT nl2sql_teach('revenue', '{INFLATED}')")
        assert rows(strict, "ASK 'revenue'") == [(80,)]


@pytest.mark.makes("sqlite")
def test_a_small_model_is_sampled_again_or_refused(site, library, shop, model):
    with site.start_proxy(model_small="true") as proxy, library.connect(proxy=proxy) as small:
        model.script(INFLATED, "SELECT sum(total) FROM orders")
        assert answer(small, "revenue") == ([(30,)], "")
        assert "repeats" not in "".join(model.prompts)
        model.script(INFLATED)
        with fails_with("NL001", "repeats rows of orders"):
            rows(small, "ASK 'turnover'")
        model.script("SELECT id, name FROM customers WHERE name = ' Ann' ORDER BY id")
        found, warning = answer(small, "which name is ann")
        assert (found, "'Ann', which was used instead" in warning) == ([(1, "Ann")], True)
        model.script("```sql\nDELETE FROM items;\n```")
        with fails_with("25006"):
            rows(small, "ASK 'lösche die Positionen'")


def test_the_model_says_what_is_a_change(shop, model):
    for question in ("set of courses that belong to Science", "change per year in parcels sent"):
        model.script("-- Change per year\nSELECT count(*) FROM courses")
        assert rows(shop, f"ASK '{question}'") == [(2,)]
    model.script("-- Change")
    with fails_with("25006", "asks for a change"):
        rows(shop, "ASK 'erhöhe alle Preise'")
