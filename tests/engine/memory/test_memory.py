import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.databases.postgres.readable import is_readable
from nl2sql_engine.english.paraphrase import gist, is_paraphrase
from nl2sql_engine.knowledge.metric_check import follows

SAME = [
    ("How many orders are there?", "count the orders"),
    ("What is the total number of orders?", "How many orders do we have"),
    ("Show me the names of all customers.", "what are the names of the customers?"),
    ("list the orders with more than five lines", "Find the orders that have above 5 lines"),
    ("mean price for each city", "What is the average price per city?"),
]
DIFFERENT = [
    ("orders in January", "orders in February"),
    ("top 5 customers", "top 10 customers"),
    ("titles ending in ?", "titles ending in !"),
    ("orders of more than 5", "orders of less than 5"),
    ("orders of more than 5", "orders of at least 5"),
    ("flights from A to B", "flights from B to A"),
    ("price > 1.5", "price < 1.5"),
    ("price of 1.5", "price of 15"),
    ("balance of -5", "balance of 5"),
    ("who manages Ann", "who does Ann manage"),
    ("who is Ann's manager", "who was Ann's manager"),
    ("customers who bought all products", "customers who bought products"),
    ("customers who paid", "customers who have not paid"),
    ("the top customer", "the top customers"),
    ("staff in IT", "staff in it"),
    ("how many vitamin products", "how many vitamin A products"),
    ("books by Robert", "books by Roberts"),
    ("students with grade A", "students with grade"),
    ("songs called 'The One'", "songs called 'One'"),
    ("the number of the flight", "how many flights"),
    ("the number of order 17", "how many order 17"),
    ("the number of bus that has seats", "how many bus that has seats"),
    ("the number of invoice for Acme", "how many invoice for Acme"),
    ("a and b or c", "a or b and c"),
    ("which staff with managers are in Paris", "which staff have managers who are in Paris"),
    ("which staff with managers are in Paris", "staff with managers in Paris"),
    ("what is the order number of each customer", "what is the order count of each customer"),
    ("return date of order 5", "date of order 5"),
    ("list price of each product", "price of each product"),
    ("show sales in total", "show sales"),
    ("show an order from Paris", "list all orders from Paris"),
    ("show us customers", "show customers"),
    ("products that have unique prices", "products that have different prices"),
    ("revenue over 3 months", "revenue more than 3 months"),
    ("who are the owners", "how many owners"),
]


@pytest.mark.parametrize("pair", SAME + DIFFERENT, ids=" / ".join)
def test_paraphrases(pair):
    assert is_paraphrase(*pair, "SELECT 1") == (pair in SAME)


def test_a_word_that_is_a_value_must_be_the_same():
    assert not is_paraphrase("sales of william", "sales of williams", "SELECT 'Williams'")
    assert not is_paraphrase("fans of who", "fans of the who", "SELECT 'The Who'")


@given(
    st.sampled_from(SAME),
    st.integers(0, 60),
    st.from_regex(r"[A-Z]\w\w|\d+|[<>=%]", fullmatch=True),
)
def test_no_name_number_or_sign_is_ignored(pair, place, word):
    first, *rest = pair[0].split()
    rest.insert(place % (len(rest) + 1), word)
    assert gist(" ".join([first, *rest])) != gist(pair[0])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT round(sum((1 - l.off) * l.price)::numeric, 2) FROM l WHERE y = 1 AND paid", True),
        ("SELECT city, sum(price * (1.0 - off)) FROM l WHERE paid GROUP BY city", True),
        ("SELECT sum(price * (1 - off)) FROM l", False),
        ("SELECT sum(price * (1 - off)) FROM l WHERE NOT paid", False),
        ("SELECT sum(price * (1 - off)) FROM l WHERE paid OR y = 1", False),
        ("SELECT paid, sum(price * (1 - off)) FROM l GROUP BY paid", False),
        ("SELECT sum(price * (off - 1)) FROM l WHERE paid", False),
        ("SELECT sum(DISTINCT price * (1 - off)) FROM l WHERE paid", False),
        ("SELECT sum(price * (1 - off)) FROM l WHERE y IN (SELECT y FROM l WHERE paid)", False),
        ("SELECT sum(price * (1 - off)) FROM l LEFT JOIN c ON c.y = l.y AND paid", False),
        ("SELECT avg(price * (1 - off)) FROM l WHERE paid", False),
    ],
)
def test_following_a_definition(sql, expected):
    assert (
        follows(sql, "SELECT sum(price * (1 - off)) AS r FROM l WHERE paid", "postgres") == expected
    )


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT a.open, b.x FROM s.a, s.b", True),
        ("SELECT t.secret FROM s.a t, s.b", False),
        ("SELECT secret FROM s.a, s.b", False),
        ("SELECT 1 FROM s.a JOIN s.b USING (secret)", False),
    ],
)
def test_sql_is_shown_only_with_each_of_its_columns_granted(sql, expected):
    access = {TableName("s", "a"): Access(frozenset(["open"])), TableName("s", "b"): Access()}
    assert is_readable(sql, list(access), access) == expected
    assert not is_readable(sql, [TableName("s", "c")], access)
