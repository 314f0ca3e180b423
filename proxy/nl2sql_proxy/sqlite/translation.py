"""What PostgreSQL's drivers write around SQL, in SQLite's terms. The rest is SQLite's own."""

from dataclasses import dataclass
from itertools import pairwise

from nl2sql_catalog.quoting import sqlite_literal
from nl2sql_engine.lexer import NOTHING, Lexer, Token
from nl2sql_engine.portable.scan import splice
from nl2sql_engine.postgres import allowed
from nl2sql_engine.sqlite.grammar import FROM_POSTGRES_CLIENTS
from nl2sql_proxy.sqlite.kinds import (
    BIGINT,
    BOOLEAN,
    BYTEA,
    DOUBLE,
    NUMERIC,
    TEXT,
    Kind,
    declared_kind,
)

_CATALOGS = allowed.DEFINITION_CATALOGS | {"pg_catalog", "information_schema"}
_DESCRIBING = allowed.DESCRIBING_FUNCTIONS - {"name", "oid"}
_WHO = ("current_user", "session_user", "current_schema", "current_catalog", "current_role")
_TYPE_WORDS = ("precision", "varying", "with", "without", "time", "zone")


@dataclass(frozen=True)
class Translated:
    sql: str
    parameters: int
    casts: dict[int, Kind]
    """By the parameter's number."""


def tokens_of(sql: str) -> list[Token]:
    return list(Lexer(sql, FROM_POSTGRES_CLIENTS).tokens())


def is_about_catalog(tokens: list[Token]) -> bool:
    reads_table = any(token.key == "from" for token in tokens)
    return any(
        token.name.lower() in _CATALOGS
        or (token.key in _DESCRIBING and after.key == "(")
        or (token.key in _WHO and not reads_table)
        for token, after in zip(tokens, [*tokens[1:], NOTHING], strict=False)
    )


def translate(sql: str) -> Translated:
    tokens = [*tokens_of(sql), NOTHING, NOTHING]
    edits, parameters = [], 0
    casts: dict[int, Kind] = {}
    public_is_a_name = any(
        token.name.lower() == "public" and after.key != "." for token, after in pairwise(tokens)
    )
    for place, token in enumerate(tokens[:-2]):
        kind, end = _cast(tokens, place)
        if token.kind == "parameter":
            number = int(token.text[1:])
            parameters = max(parameters, number)
            casts |= {number: kind} if kind else {}
            edits.append((token.start, end, f"?{number}"))
        elif token.kind == "string" and (kind or token.text[0] != "'"):
            edits.append(
                (token.start, end, _typed(FROM_POSTGRES_CLIENTS.string_value(token.text), kind))
            )
        elif token.name.lower() == "public" and not public_is_a_name:
            edits.append((token.start, token.end, "main"))
    return Translated(splice(sql, edits), parameters, casts)


def _cast(tokens: list[Token], place: int) -> tuple[Kind | None, int]:
    """The type in `::type` after this token, and where that ends."""
    if tokens[place + 1].key != "::" or not tokens[place + 2].name:
        return None, tokens[place].end
    last = place + 2
    while tokens[last + 1].key in _TYPE_WORDS:
        last += 1
    if tokens[last + 1].key == "(":
        last = next((n for n in range(last, len(tokens)) if tokens[n].key == ")"), last)
    return declared_kind(tokens[place + 2].name) or TEXT, tokens[last].end


def _typed(text: str, kind: Kind | None) -> str:
    if kind in (BIGINT, DOUBLE, NUMERIC):
        return f"CAST({sqlite_literal(text)} AS {'REAL' if kind is DOUBLE else 'NUMERIC'})"
    if kind is BOOLEAN:
        return str(int(text.lower()[:1] in ("t", "y", "1")))
    if kind is BYTEA and text.startswith("\\x"):
        return "X" + sqlite_literal(text[2:])
    return sqlite_literal(text)
