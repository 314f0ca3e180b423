import pytest

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.databases.postgres.dialect import PostgresDialect
from nl2sql_engine.generation.extract import extract_sql
from nl2sql_engine.options import GuardOptions, LimitOptions, TenancyOptions

PARSES = PostgresDialect("", TenancyOptions(), GuardOptions(), LimitOptions()).parses
QUERIES = [
    "SELECT 1",
    "select a\nfrom t\n\nwhere b = 'x;\n\nThis is text'\nOrder by a desc",
    "WITH a AS (\n  SELECT 1\n),\n\nb AS (SELECT 2)\n\nSELECT * FROM a, b",
    "(SELECT 1) UNION (SELECT 2)",
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM t GROUP BY ROLLUP (y)",
    "SELECT a\nFROM t\nWHERE b = = 1",
]


@pytest.mark.parametrize("sql", QUERIES)
@pytest.mark.parametrize(
    "reply",
    [
        "{}",
        " \n" * 8000 + "{}",
        "```sql\n{}\n```",
        "```\r\n{}\r\n```",
        "```sql {}```",
        "With this schema, use:\n```postgresql\n{}\n```\nIt gives:\n```\n| 1 |\n```",
        "SQL: {};",
        "Select the rows like this:\n{};\nThat is all.",
        "Here it is:\n\n{}\n\nThis query counts them.",
        "<think>SELECT 0 maybe?</think>\n{}",
        "```sql\nSELECT 0\n```\nno, wait</think>{}",
        "<sql>{}</sql>",
        "Use `SELECT count(*)` to count the rows:\n{}",
        "```sql\n{}",
        "<reasoning>\nSELECT 0 would not do.\n</reasoning>\n{}",
        "{}\n<thinking>Or SELECT 0?</thinking>",
        "{}\nthis counts every matching row",
        "{}\n\nDiese Abfrage zählt die Zeilen.",
        "{}\nIn dieser Abfrage werden Zeilen gezählt.",
        "{}\nCette requête compte les lignes, par pays",
        "{}\nЭтот запрос считает строки.",  # noqa: RUF001
        "{}\n这个查询统计行数。",
        "{}\n\nこのクエリは行を数えます。",
        "{}\n¿Quieres ver más columnas?",
        "{}\nDone.",
        "{}" + "\n" * 8000 + "That is all.",
    ],
    ids=lambda reply: reply.strip()[:40],
)
def test_the_query_comes_out_whole(reply, sql):
    assert extract_sql(reply.format(sql), PARSES) == sql


@pytest.mark.parametrize("reply", ["", "I cannot tell.", "<think>SELECT 1", "Select the best one."])
def test_no_sql(reply):
    assert extract_sql(reply, PARSES) is None


@pytest.mark.parametrize(
    ("reply", "sql"),
    [
        ("Run SELECT 1; DROP TABLE t", "SELECT 1; DROP TABLE t"),
        ("```sql\nDELETE FROM t\n```\nCheck:\n```sql\nSELECT * FROM t\n```", "DELETE FROM t"),
        ("SELECT a FROM t;\nWHERE b > 9", "SELECT a FROM t;\nWHERE b > 9"),
        ("SELECT a FROM t\n# dear ones\nWHERE b > 9", "SELECT a FROM t\n# dear ones\nWHERE b > 9"),
        ("SELECT `a` FROM t", "SELECT `a` FROM t"),
        *(
            (f"SQL: SELECT a FROM t\n{rest}", f"SELECT a FROM t\n{rest}")
            for rest in (
                "WHRE price is null",
                "wehre status = 'open'",
                "Limt 5",
                "b join authors a on true",
                "Where Name Like 'a.'",
                "WHERE 名前 = '東京。'",
                "for update of t",
            )
        ),
    ],
    ids=lambda text: text[-30:],
)
def test_what_the_guard_must_refuse_is_not_trimmed_away(reply, sql):
    assert extract_sql(reply, PARSES) == sql


@pytest.mark.parametrize(
    ("reply", "sqlstate"),
    [
        ("```sql\nSELECT 1\n```\nTo check the data:\n```sql\nSELECT 2\n```", "42601"),
        ("That cannot be answered. You could try `SELECT count(*) FROM books`", "NL001"),
    ],
)
def test_a_doubtful_reply_is_not_guessed_at(reply, sqlstate):
    with pytest.raises(Nl2sqlError) as caught:
        extract_sql(reply, PARSES)
    assert caught.value.sqlstate == sqlstate
