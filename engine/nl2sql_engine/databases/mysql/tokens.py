"""The tokens of MySQL and MariaDB, which depend on `sql_mode`."""

import re
from functools import cache, partial

from nl2sql_engine.databases.lexer import ESCAPED_STRING, PLAIN_STRING, QUOTED_NAME, TokenRules
from nl2sql_engine.databases.mysql_sqlite.tokens import BACKTICKED, NUMBER, WORD

_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_KEEP_BACKSLASH = "%_"  # For LIKE.


def mysql_token_rules(sql_mode: str = "") -> TokenRules:
    modes = sql_mode.split(",")
    return _token_rules("NO_BACKSLASH_ESCAPES" not in modes, "ANSI_QUOTES" in modes)


@cache
def _token_rules(escapes: bool, ansi_quotes: bool) -> TokenRules:
    single = ESCAPED_STRING if escapes else PLAIN_STRING
    double = single.replace("'", '"')
    return TokenRules(
        string=single if ansi_quotes else f"{single} | {double}",
        name=f"{BACKTICKED} | {QUOTED_NAME}" if ansi_quotes else BACKTICKED,
        opening_quote="""['"`]""",
        word=WORD,
        number=NUMBER,
        parameter=r"\?",
        variable=r"@@?\w++(?:\.\w++)?",
        line_comment=r"(?:--(?![^\x01-\x20\x7f])|\#)[^\n]*+",
        block_comment=r"/\*(?!M?!)",  # The server runs what stands in /*! ... */.
        string_value=partial(_string_value, escapes=escapes),
        has_cursors=False,
    )


def _string_value(text: str, *, escapes: bool) -> str:
    quote = text[0]

    def unescape(found: re.Match[str]) -> str:
        if found[1] is None:
            return quote
        return found[0] if found[1] in _KEEP_BACKSLASH else _ESCAPES.get(found[1], found[1])

    if not escapes:
        return text[1:-1].replace(quote * 2, quote)
    return re.sub(rf"{quote}{quote}|\\(.)", unescape, text[1:-1], flags=re.DOTALL)
