"""What PostgreSQL's drivers write around SQL, in SQLite's terms. The rest is SQLite's own."""

from dataclasses import dataclass
from itertools import pairwise

from nl2sql_catalog.databases.quoting import sqlite_literal
from nl2sql_catalog.errors import NotSupported
from nl2sql_engine.databases.lexer import NOTHING, Lexer, Token
from nl2sql_engine.databases.mysql_sqlite.quotes import as_names
from nl2sql_engine.databases.mysql_sqlite.scan import splice
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.sqlite.tokens import FROM_POSTGRES_CLIENTS, SQLITE
from nl2sql_proxy.protocols.sqlite.parameters import read_parameter
from nl2sql_proxy.protocols.sqlite.pg_types import (
    BIGINT,
    BOOLEAN,
    BYTEA,
    DATE,
    DOUBLE,
    NUMERIC,
    TEXT,
    TIMESTAMP,
    PgType,
)

_CATALOGS = allowed.DEFINITION_CATALOGS | {"pg_catalog", "information_schema"}
_DESCRIBING = allowed.DESCRIBING_FUNCTIONS - {"name", "oid"}
_WHO = ("current_user", "session_user", "current_schema", "current_catalog", "current_role")
_USE_CAST = "Write CAST(... AS TEXT), INTEGER or REAL, or use date()."
_TYPES = {
    name: kind
    for kind, names in {
        BIGINT: "int int2 int4 int8 smallint integer bigint",
        DOUBLE: "float float4 float8 real double",
        NUMERIC: "numeric decimal",
        BOOLEAN: "bool boolean",
        BYTEA: "bytea",
        DATE: "date",
        TIMESTAMP: "timestamp timestamptz",
        TEXT: "text varchar char character bpchar name uuid time json jsonb",
    }.items()
    for name in names.split()
}
_TYPE_WORDS = ("precision", "varying", "with", "without", "time", "zone")


@dataclass(frozen=True)
class Translated:
    """SQL in SQLite's dialect, with what is known of its parameters."""

    sql: str
    parameters: int
    casts: dict[int, PgType]
    """The types that parameters were cast to, by their number."""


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
    casts: dict[int, PgType] = {}
    public_is_a_name = any(
        token.name.lower() == "public" and after.key != "." for token, after in pairwise(tokens)
    )
    for place, token in enumerate(tokens[:-2]):
        if tokens[place + 1].key == "::" and token.kind not in ("parameter", "string"):
            raise NotSupported("in SQLite, :: can follow only a text or parameter", hint=_USE_CAST)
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
    return Translated(as_names(splice(sql, edits), SQLITE), parameters, casts)


def _cast(tokens: list[Token], place: int) -> tuple[PgType | None, int]:
    """Returns the type in a `::type` after this token, and where that ends."""
    if tokens[place + 1].key != "::" or not tokens[place + 2].name:
        return None, tokens[place].end
    last = place + 2
    while tokens[last + 1].key in _TYPE_WORDS:
        last += 1
    if tokens[last + 1].key == "(":
        last = next((n for n in range(last, len(tokens)) if tokens[n].key == ")"), last)
    kind = _TYPES.get(name := tokens[place + 2].name.lower())
    if kind is None or tokens[last + 1].text.startswith("["):
        raise NotSupported(f"SQLite has no type like {name}, and no arrays", hint=_USE_CAST)
    return kind, tokens[last].end


def _typed(text: str, kind: PgType | None) -> str:
    value = read_parameter(text.encode(errors="replace"), (kind or TEXT).oid, "utf-8", binary=False)
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return sqlite_literal(value.replace("T", " ") if kind is TIMESTAMP else value)
    return f"({value})".replace("inf", "9e999")
