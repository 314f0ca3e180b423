"""SQLite's tokens."""

from dataclasses import replace

from nl2sql_engine.databases.lexer import ESCAPED_STRING, PLAIN_STRING, QUOTED_NAME, TokenRules
from nl2sql_engine.databases.mysql_sqlite.tokens import BACKTICKED, NUMBER, WORD
from nl2sql_engine.databases.postgres.tokens import string_value

SQLITE = TokenRules(
    string=PLAIN_STRING,
    name=rf"{BACKTICKED} | {QUOTED_NAME} | \[[^\]]*+\]",
    opening_quote=r"""['"`\[]""",
    word=WORD,
    number=NUMBER,
    parameter=r"\?[0-9]*+",
    line_comment=r"--[^\n]*+",
    string_value=string_value,
)

FROM_POSTGRES_CLIENTS = replace(
    SQLITE, string=f"[eE]{ESCAPED_STRING} | {PLAIN_STRING}", parameter=r"\$[0-9]{1,5}"
)
"""SQLite's tokens, with the strings and parameters that PostgreSQL's drivers write."""
