"""PostgreSQL's tokens."""

import re
from functools import cache, partial

from nl2sql_engine.databases.lexer import (
    ESCAPED_STRING,
    LETTER,
    PLAIN_STRING,
    QUOTED_NAME,
    TokenRules,
)

_TAG = rf"\$(?:[{LETTER}][{LETTER}0-9]*+)?\$"
_ESCAPE = re.compile(
    r"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U(00(?:0\w|10)\w{4})|(.))", re.S
)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


@cache
def postgres_token_rules(*, standard_strings: bool = True) -> TokenRules:
    string = PLAIN_STRING if standard_strings else ESCAPED_STRING
    return TokenRules(
        string=rf"[eE]{ESCAPED_STRING} | {string} | (?P<tag>{_TAG}).*?(?P=tag)",
        name=QUOTED_NAME,
        opening_quote=rf"""[eE]?' | " | {_TAG}""",
        word=rf"[{LETTER}][{LETTER}0-9$]*+",
        number="[0-9]++",
        parameter=r"\$[0-9]{1,5}",
        line_comment=r"--[^\n\r]*+",
        string_value=partial(string_value, standard_strings=standard_strings),
        comments_nest=True,
    )


def string_value(text: str, *, standard_strings: bool = True) -> str:
    if text.startswith("$"):
        tag = text.index("$", 1) + 1
        return text[tag:-tag]
    body = text[text.index("'") + 1 : -1]
    if standard_strings and text.startswith("'"):
        return body.replace("''", "'")
    return _ESCAPE.sub(_unescape, body)


def _unescape(found: re.Match[str]) -> str:
    octal, byte, short, long, other = found.groups()
    try:
        if octal or byte or short or long:
            return chr(int(octal, 8) if octal else int(byte or short or long, 16))
    except ValueError:
        return found[0]
    return _CONTROLS.get(other, other) if other else "'"
