"""Reads SQL with PostgreSQL's own parser."""

import json
from collections.abc import Iterable
from typing import Any

from pglast import parser

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_catalog.errors import OverLimit, QueryError
from nl2sql_engine.databases.refusals import too_deep

Node = dict[str, Any]

# The parser's output code recurses once for each operator of a chain, on the C stack.
MOST_OPERATORS = 5000
_LEAVES = frozenset(["IDENT", "ICONST", "FCONST", "SCONST", "PARAM", "ASCII_44", "ASCII_46"])
_COMMENTS = ("SQL_COMMENT", "C_COMMENT")


def parse(sql: str) -> list[Node]:
    """Returns one node for each statement. Their locations count bytes of UTF-8."""
    try:
        if len(sql) > MOST_OPERATORS and (
            sum(token.name not in _LEAVES for token in _scan(sql)) > MOST_OPERATORS
        ):
            raise OverLimit(
                f"the SQL has more than {MOST_OPERATORS} keywords and operators",
                hint="Simplify it.",
            )
        tree = json.loads(parser.parse_sql_json(_without_nul(sql)))
    except (parser.ParseError, UnicodeError) as error:
        raise QueryError(str(error.args[0])) from None
    except RecursionError:
        raise too_deep() from None
    return [statement["stmt"] for statement in tree.get("stmts", [])]


def normalise(sql: str) -> str:
    """Rewrites SQL so that it can be nested, and is safe under any `standard_conforming_strings`.

    Comments and final semicolons are dropped, and strings with a backslash become escape strings.
    """
    pieces: list[str] = []
    end = 0
    previous = ""
    for token in _scan(sql):
        text = sql[token.start : token.end + 1]
        gap, end = sql[end : token.start], token.end + 1
        if token.name in _COMMENTS:
            text = " "
        elif token.name == "SCONST" and text.startswith("'") and "\\" in text:
            value = parse(f"SELECT {text}")[0]["SelectStmt"]["targetList"][0]["ResTarget"]["val"]
            text = literal(value["A_Const"]["sval"]["sval"])
            if previous.isalnum() and not gap:  # N'text' is short for nchar 'text'.
                text = ("char " if pieces[-1] in ("n", "N") else "") + " " + text
        pieces += [gap, text]
        previous = text[-1:]
    return "".join(pieces).strip().rstrip("; \t\r\n")


def insert(sql: str, insertions: Iterable[tuple[int, str]]) -> str:
    """Puts texts in at the locations that `parse` gave."""
    return splice(sql, [(location, location, text) for location, text in insertions])


def splice(sql: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replaces each span of bytes with its text."""
    encoded, pieces, copied = sql.encode(), [], 0
    for start, end, text in sorted(edits):
        pieces += [encoded[copied:start], text.encode()]
        copied = end
    return b"".join([*pieces, encoded[copied:]]).decode()


def _scan(sql: str) -> list[parser.Token]:
    try:
        return list(parser.scan(_without_nul(sql)))
    except (parser.ParseError, UnicodeError) as error:
        raise QueryError(str(error.args[0])) from None


def _without_nul(sql: str) -> str:
    if "\0" in sql:  # The parser would stop there and see only part of the text.
        raise QueryError("the SQL holds a NUL character")
    return sql
