"""The functions that make the engine do something, such as `nl2sql_teach`, and their parser.

A call of one must be all that its statement does. Anywhere else it would take effect whether or
not the statement came to call it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from nl2sql_catalog.errors import NotSupported
from nl2sql_engine.databases.lexer import Lexer, Token
from nl2sql_proxy.link.requests import Flag, Forget, Request, Teach
from nl2sql_proxy.statements.calls import DRESSING
from nl2sql_proxy.statements.statement import Argument, Form, Placeholder
from nl2sql_proxy.statements.values import parameter_number


@dataclass(frozen=True)
class Command:
    """A function that a client calls as `SELECT name(...)`, and that returns one line of text."""

    request: Callable[..., Request[str]]
    """Makes the engine's request from the arguments, each of which is a text or None."""
    argument_counts: tuple[int, ...]
    example_arguments: str


COMMANDS = {
    "nl2sql_teach": Command(Teach, (0, 1, 2), "'question', 'SQL'"),
    "nl2sql_forget": Command(Forget, (1,), "'question'"),
    "nl2sql_flag": Command(Flag, (2,), "'question', 'reason'"),
}

_BEFORE_NAME = ("into", "insert", "replace", "copy", "call", "with", "recursive", "as", "analyze")
_OPENS = re.compile(r"select (\* from )?(\S* \. )?").fullmatch


def find_command(lexer: Lexer, tokens: Sequence[Token]) -> tuple[str, Placeholder] | None:
    """Returns the parts of a statement that calls a command, or None if it calls none."""
    for place, (token, following) in enumerate(pairwise(tokens)):
        name = token.name if token.kind == "name" else token.key
        if name in COMMANDS and following.key == "(":
            is_query = _OPENS("".join(f"{before.key} " for before in tokens[:place]))
            if is_query and (placeholder := _call(lexer, name, tokens[place + 1 :])):
                return "SELECT * FROM ", placeholder
            if _is_call(tokens, place):
                example = COMMANDS[name].example_arguments
                raise NotSupported(
                    f"{name}() must stand by itself, with the right number of quoted texts "
                    "or parameters",
                    hint=f"Write SELECT {name}({example}), any apostrophe doubled.",
                )
    return None


def _is_call(tokens: Sequence[Token], place: int) -> bool:
    """False where the name is only that of a function or a table, as in a restored dump."""
    if tokens[0].key in ("grant", "revoke", "comment", "alter", "drop", "security"):
        return False
    while place > 1 and tokens[place - 1].key == ".":
        place -= 2
    if tokens[0].key == "create":  # The body of a view would ask whenever it is read.
        return tokens[place - 1].key in ("select", "from", ",") and any(
            token.kind == "string" for token in tokens[place : place + 5]
        )
    return tokens[place - 1].key not in _BEFORE_NAME


def _call(lexer: Lexer, name: str, tokens: Sequence[Token]) -> Placeholder | None:
    """Reads a call from its opening bracket on. Returns None if anything else stands there."""
    alias = name
    if tokens[-1].kind in ("word", "name"):
        alias, tokens = tokens[-1].text, tokens[: -2 if tokens[-2].key == "as" else -1]
    keys = [token.key for token in tokens]
    inner = [token for token in tokens if token.key not in DRESSING]
    values, commas = inner[::2], [token.key for token in inner[1::2]]
    depths = list(accumulate({"(": 1, ")": -1}.get(key, 0) for key in keys))
    is_whole = all(depths[:-1]) and not depths[-1]
    has_right_count = len(values) in COMMANDS[name].argument_counts
    if not (is_whole and has_right_count) or commas != [","] * len(values[1:]):
        return None
    if not all(token.kind in ("string", "parameter") or token.key == "null" for token in values):
        return None
    arguments = tuple(_argument(lexer, token) for token in values)
    return Placeholder(Form.COMMAND, arguments, alias, command=name)


def _argument(lexer: Lexer, token: Token) -> Argument:
    if token.kind == "parameter":
        return parameter_number(lexer, token)
    return lexer.string_value(token) if token.kind == "string" else None
