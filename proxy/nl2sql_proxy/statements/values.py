"""Reads the arguments that follow a question: literals, bind parameters, and lists of them."""

import re
from collections.abc import Iterator, Sequence

from nl2sql_catalog.errors import NotSupported
from nl2sql_engine.databases.lexer import NOTHING, Lexer, Token
from nl2sql_proxy.statements.statement import Argument, ValueArgument

_BEFORE_TEXT = ("date", "timestamp", "timestamptz", "datetime", "n", "_utf8mb4", "_binary")
_TYPE_SYMBOLS = ("(", ")", "[", "]", ",", ".")
_MOST_CASTS = 8
_NUMBER = re.compile(r"([-+]?)\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", re.ASCII).fullmatch


def parameter_number(lexer: Lexer, parameter: Token) -> int:
    """Returns a parameter's number. A `?` is counted from the start of the text."""
    if parameter.text[1:]:
        return int(parameter.text[1:])
    return sum(token.text == "?" and token.end <= parameter.end for token in lexer.tokens())


def split_at(separator: str, tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Yields the parts between the separators that stand outside all brackets."""
    depth, start = 0, 0
    for place, token in enumerate(tokens):
        depth += (token.key in ("(", "[")) - (token.key in (")", "]"))
        if token.key == separator and not depth:
            yield tokens[start:place]
            start = place + 1
    yield tokens[start:]


def read_value(lexer: Lexer, tokens: Sequence[Token]) -> ValueArgument:
    """Drops casts, since the template's SQL says which type a value has."""
    tokens = _undressed(tokens)
    keys = [token.key for token in tokens]
    if keys[:2] == ["array", "["] and keys[-1] == "]":
        items = list(split_at(",", tokens[2:-1])) if tokens[2:-1] else []
    elif keys[:1] == ["("] and keys[-1] == ")":
        items = list(split_at(",", tokens[1:-1]))
    else:
        return _scalar(lexer, tokens)
    return tuple(_scalar(lexer, _undressed(item)) for item in items)


def _undressed(tokens: Sequence[Token]) -> Sequence[Token]:
    for _ in range(_MOST_CASTS):
        keys = [token.key for token in tokens]
        value, *types = split_at("::", tokens)
        if not types and keys[:2] == ["cast", "("] and keys[-1] == ")":
            value, *types = split_at("as", tokens[2:-1])
        elif not types and keys[:1] == ["("] and len(list(split_at(",", tokens[1:-1]))) == 1:
            value = tokens[1:-1] if keys[-1] == ")" else tokens
        if not all(_is_of_type(token) for type in types for token in type):
            raise _no_value()
        tokens = value
    return tokens


def _is_of_type(token: Token) -> bool:
    is_word = token.kind in ("word", "name") and token.key not in ("and", "or", "is", "at", "in")
    return is_word or token.kind == "number" or token.key in _TYPE_SYMBOLS


def _scalar(lexer: Lexer, tokens: Sequence[Token]) -> Argument:
    *before, last = tokens or [NOTHING]
    opening = " ".join(token.key or token.text for token in before)
    if last.kind == "string" and opening in ("", *_BEFORE_TEXT):
        return lexer.string_value(last)
    # The lexer may cut a number at its point or its exponent.
    if tokens and (number := _NUMBER(lexer.text[tokens[0].start : last.end])):
        return number[1].strip("+") + number[2]
    if last.kind == "parameter" and not before:
        return parameter_number(lexer, last)
    if last.key in ("null", "true", "false") and not before:
        return None if last.key == "null" else last.key
    raise _no_value()


def _no_value() -> NotSupported:
    return NotSupported(
        "a value after the question must be a literal, a parameter, or a list of those",
        hint="Write, for example, 'Acme', 2031, DATE '2031-01-31' or ('a', 'b'). "
        "Put any formula into the template's SQL.",
    )
