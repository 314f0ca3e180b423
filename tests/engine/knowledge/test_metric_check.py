import pytest

from nl2sql_engine.knowledge.metric_check import follows

METRIC = "SELECT sum(amount) / 100.0 FROM invoices WHERE state IN (2, 3) AND NOT is_test"
TESTS = "state IN (2, 3) AND NOT is_test"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT sum(i.amount / 100.0) FROM invoices i WHERE {TESTS}",
        f"SELECT round(0.01 * sum(amount), 2) FROM invoices WHERE {TESTS} AND id > 5",
        "SELECT sum(amount) / 100.0 FROM invoices WHERE (state=3 OR 2=state) AND is_test = false",
        "SELECT sum(amount) / 100.0 FROM invoices WHERE state = 2 AND NOT is_test",
        f"SELECT sum(amount) FILTER (WHERE {TESTS}) / 100.0 FROM invoices",
        f"SELECT sum(CASE WHEN {TESTS} THEN amount ELSE 0 END) / 100.0 FROM invoices",
        f"WITH p AS (SELECT amount FROM invoices WHERE {TESTS}) SELECT sum(amount) / 100.0 FROM p",
    ],
)
def test_the_same_meaning_follows_a_metric(sql):
    assert follows(sql, METRIC, "postgres")


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT sum(amount) FROM invoices WHERE {TESTS}",
        f"SELECT sum(amount / 100) FROM invoices WHERE {TESTS}",
        f"SELECT sum(amount) / 100 FROM invoices WHERE {TESTS}",
        f"""SELECT sum(i.amount) / 100.0 FROM invoices i
        LEFT JOIN (SELECT id FROM invoices WHERE {TESTS} GROUP BY id) p ON p.id = i.id""",
        f"SELECT avg(amount) / 100.0 FROM invoices WHERE {TESTS}",
        f"SELECT sum(amount) / 100.0 FROM refunds WHERE {TESTS}",
        f"SELECT sum(amount) / 100.0 FROM invoices WHERE {TESTS} OR id = 1",
        "SELECT sum(amount) / 100.0 FROM invoices WHERE state IN (2, 3, 4) AND NOT is_test",
        "SELECT sum(amount) / 100.0 FROM invoices WHERE state IN (2, 3)",
        f"SELECT sum(amount) / 100.0, (SELECT 1 FROM invoices WHERE {TESTS}) FROM invoices",
    ],
)
def test_another_meaning_does_not(sql):
    assert not follows(sql, METRIC, "postgres")


def test_each_total_must_stand_in_its_own_place():
    paid, every = "(SELECT count(*) FROM a WHERE paid)", "(SELECT count(*) FROM a)"
    share, ratio = (
        f"SELECT 1.0 * {paid} / {every}",
        f"SELECT 1.0 * {every} / (SELECT count(*) FROM b)",
    )
    verdicts = {
        ("SELECT 1.0 * count(*) FILTER (WHERE paid) / count(*) FROM a WHERE id > 1", share): True,
        ("SELECT 1.0 * count(*) / count(*) FILTER (WHERE paid) FROM a", share): False,
        ("SELECT 1.0 * count(*) / count(*) FROM a WHERE paid", share): False,
        (f"SELECT {paid} - {every}", f"SELECT {every} - {paid}"): False,
        (f"SELECT 1.0 * (SELECT count(*) FROM b) / {every}", ratio): False,
        (ratio, ratio): True,
    }
    assert {pair: follows(*pair, "postgres") for pair in verdicts} == verdicts
