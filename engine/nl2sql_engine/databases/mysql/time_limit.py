"""Gives one query a time limit of its own."""

from nl2sql_catalog.databases.mysql.connect import with_timeout
from nl2sql_engine.caller import SHORT_QUERY_SECONDS
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql.tokens import mysql_token_rules


def with_short_timeout(query: str, *, is_mariadb: bool) -> str:
    """Returns a normalised query that the server stops after `SHORT_QUERY_SECONDS`."""
    return with_timeout(query, is_mariadb, SHORT_QUERY_SECONDS, _main_select(query))


def _main_select(query: str) -> int:
    """Returns where the query's own SELECT starts. MySQL ignores a limit inside a CTE."""
    depth = 0
    for token in Lexer(query, mysql_token_rules()).tokens():
        depth += {"(": 1, ")": -1}.get(token.key, 0)
        if depth == 0 and token.key == "select":
            return token.start
    raise ValueError("a query with a time limit needs a SELECT outside brackets")
