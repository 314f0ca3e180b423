import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_engine.explain.wording.query import in_plain_words


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        (
            "SELECT city, pg_catalog.sum(qty * unitPrice) FROM public.sales WHERE note IS NOT NULL "
            "GROUP BY 1 HAVING count(*) >= 2 ORDER BY 2 DESC LIMIT 3",
            "Shows city and the total of (qty times unit price) from sales; only where note is not "
            "missing; one row for each city; only groups where the number of rows is at least 2; "
            "sorted by the total of (qty times unit price), highest first; only the first 3.",
        ),
        (
            "SELECT DISTINCT a.name FROM authors a LEFT JOIN books b ON b.author_id = a.id "
            "WHERE a.id NOT IN (SELECT id FROM bans WHERE why <> 'pg_catalog.x')",
            "Shows name of authors from authors; matched with books where author id of books is id "
            "of authors, keeping rows that have no match; only where id of authors is not among "
            "[id from bans; only where why is not 'pg_catalog.x']; without repeats.",
        ),
        (
            "SELECT round(a + b, 2) FROM old.t WHERE a = 1 OR NOT b = 2 AND c = 3",
            "Shows (a plus b) rounded to 2 places from t in old; "
            "only where a is 1 or (not (b is 2) and c is 3).",
        ),
        ("SELECT soundex(a) FROM t", "Shows SOUNDEX(a) from t."),
        ("SELECT (", "This SQL cannot be put into words by rule."),
    ],
)
def test_plain_words(sql, words):
    assert in_plain_words(sql, "postgres") == words


FORMS = (
    *("{} + {}", "{} NOT BETWEEN {} AND 0", "CASE WHEN {} THEN 0 ELSE {} END", "NOT {} IN ({})"),
    *("sum({}) FILTER (WHERE {})", "sum(x) OVER (PARTITION BY {} ORDER BY {})", "f({}, {})"),
    *("(SELECT {} FROM t WHERE {})", "coalesce({}, {})", "round({}, {})", "max({}, {})"),
    *("count(DISTINCT {}, {})", "(SELECT 0 FROM t JOIN u ON {} GROUP BY x HAVING {})"),
    *("(SELECT {} EXCEPT SELECT 0 LIMIT {})", "(WITH w AS (SELECT {}) SELECT 0 OFFSET {})"),
)
EXPRESSIONS = st.recursive(
    st.integers(100, 999).map(str),
    lambda inner: st.builds(
        lambda f, *two: f"({f.format(*two)})", st.sampled_from(FORMS), inner, inner
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
def test_no_part_of_a_query_is_left_out(expression):
    sql = f"SELECT {expression}"
    words = in_plain_words(sql, "postgres")
    assert all(n.name in words for n in sqlglot.parse_one(sql).find_all(sqlglot.exp.Literal))
