"""Reads a call of nl2sql_teach or nl2sql_forget, which must be all that its statement does."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from nl2sql_catalog.errors import NotSupported
from nl2sql_engine.lexer import Lexer, Token
from nl2sql_proxy.statements.calls import DRESSING, parameter_number
from nl2sql_proxy.statements.statement import Argument, Form, Hole

_FORMS = {form.value: form for form in (Form.TEACH, Form.FORGET)}
_COUNTS = {Form.TEACH: (0, 1, 2), Form.FORGET: (1,)}
_EXAMPLES = {Form.TEACH: "'question', 'SQL'", Form.FORGET: "'question'"}
_OPENS = re.compile(r"select (\* from )?(\S* \. )?").fullmatch


def find_teaching(lexer: Lexer, tokens: Sequence[Token]) -> tuple[str, Hole] | None:
    """Anywhere else, it would take effect whether or not the statement came to call it."""
    for place, (token, following) in enumerate(pairwise(tokens)):
        form = _FORMS.get(token.name if token.kind == "name" else token.key)
        if form and following.key == "(":
            is_query = _OPENS("".join(f"{before.key} " for before in tokens[:place]))
            if hole := is_query and _call(lexer, form, tokens[place + 1 :]):
                return "SELECT * FROM ", hole
            if tokens[0].key not in ("grant", "revoke", "comment", "alter", "drop"):
                raise NotSupported(
                    f"{form.value}() must stand by itself, with quoted texts or parameters",
                    hint=f"Write SELECT {form.value}({_EXAMPLES[form]}), any apostrophe doubled.",
                )
    return None


def _call(lexer: Lexer, form: Form, tokens: Sequence[Token]) -> Hole | None:
    """From its opening bracket on."""
    alias = str(form.value)
    if tokens[-1].kind in ("word", "name"):
        alias, tokens = tokens[-1].text, tokens[: -2 if tokens[-2].key == "as" else -1]
    keys = [token.key for token in tokens]
    inner = [token for token in tokens if token.key not in DRESSING]
    values, commas = inner[::2], [token.key for token in inner[1::2]]
    depths = list(accumulate({"(": 1, ")": -1}.get(key, 0) for key in keys))
    is_whole = all(depths[:-1]) and not depths[-1]
    if not is_whole or len(values) not in _COUNTS[form] or commas != [","] * len(values[1:]):
        return None
    if not all(token.kind in ("string", "parameter") or token.key == "null" for token in values):
        return None
    question, sql, *_ = [*(_argument(lexer, token) for token in values), None, None]
    return Hole(form, question, alias, sql=sql)


def _argument(lexer: Lexer, token: Token) -> Argument:
    if token.kind == "parameter":
        return parameter_number(lexer, token)
    return lexer.string_value(token) if token.kind == "string" else None
