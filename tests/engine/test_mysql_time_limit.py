import pytest

from nl2sql_engine.caller import SHORT_QUERY_SECONDS
from nl2sql_engine.databases.mysql.time_limit import with_short_timeout


@pytest.mark.parametrize(
    "query",
    [
        "SELECT{} a FROM (SELECT 1 AS a) t",
        "WITH t(a) AS (SELECT 1) SELECT{} a FROM t",
        "WITH `select`(a) AS (select ') SELECT ('), u AS (SELECT 2) select{} a FROM `select`",
    ],
)
def test_the_limit_follows_the_main_select(query):
    hint = f" /*+ max_execution_time({SHORT_QUERY_SECONDS * 1000:.0f}) */"
    assert with_short_timeout(query.format(""), is_mariadb=False) == query.format(hint)
