"""Finds the calls of our functions among one statement's tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from nl2sql_catalog.errors import NotReadOnly, NotSupported
from nl2sql_engine.databases.lexer import NOTHING, Lexer, Token
from nl2sql_proxy.statements.listings import LISTINGS
from nl2sql_proxy.statements.statement import Argument, Form, Placeholder
from nl2sql_proxy.statements.values import parameter_number, read_value, split_at

_FORMS = {form.value: form for form in (Form.SQL, Form.ROWS, Form.JSON)} | dict.fromkeys(
    LISTINGS, Form.ROWS
)
_READS = ("select", "with", "(", "table", "values")
_CLAUSES = frozenset(
    """select from where group having window order limit offset fetch union intersect except
    values for returning""".split()  # noqa: SIM905
)
_JOINS = (
    "join",
    "straight_join",
    "inner",
    "left",
    "right",
    "full",
    "cross",
    "natural",
    "on",
    "using",
)
_NO_ALIAS = _CLAUSES | {*_JOINS, "with", "to", "into", "tablesample"}
# Drivers dress a literal or parameter in brackets and casts.
DRESSING = frozenset("( ) :: . cast as pg_catalog text varchar character varying _utf8mb4".split())  # noqa: SIM905
_LONGEST_ARGUMENTS = 10_000
"""In tokens."""


def find_placeholders(
    lexer: Lexer, tokens: Sequence[Token]
) -> tuple[str | Placeholder, ...] | None:
    """Returns a statement's parts, or None if it calls none of our functions."""
    reads = _is_read([token.key for token in tokens])
    parts: list[str | Placeholder] = []
    copied = tokens[0].start
    for placeholder, first, last in _Finder(lexer, tokens, reads).calls():
        if not reads:
            raise NotReadOnly(
                f"{placeholder.function}() can stand only in a statement that reads",
                hint="Get the SQL with SELECT nl2sql('...'), check it, and use it in your own.",
            )
        if placeholder.alias is None and placeholder.form is not Form.SQL:
            return _as_table(placeholder, tokens[:first], tokens[last + 1 :])
        parts += [lexer.text[copied : tokens[first].start], placeholder]
        copied = tokens[last].end
    return (*parts, " " + lexer.text[copied : tokens[-1].end]) if parts else None


def _as_table(
    placeholder: Placeholder, before: Sequence[Token], after: Sequence[Token]
) -> tuple[str, Placeholder]:
    """Reads `SELECT nl2sql_ask('...')` as `SELECT * FROM nl2sql_ask('...')`."""
    name = placeholder.function
    if after or [token.key for token in before] != ["select"]:
        raise NotSupported(f"{name}() gives rows", hint=f"Write SELECT * FROM {name}('...').")
    return "SELECT * FROM ", replace(placeholder, alias=name, is_column=False)


def _is_read(keys: Sequence[str]) -> bool:
    """True if a statement only reads. Its run is rolled back, so any write would be lost."""
    pairs = set(pairwise(keys))
    writes = (
        any(word == "into" and before not in ("as", ".") for before, word in pairs)
        or ("delete", "from") in pairs
        or bool(pairs & {("(", "update"), (")", "update")} and "set" in keys)
    )
    if keys[0] == "copy":
        return not writes and {("copy", "("), ("to", "stdout")} <= pairs
    if keys[0] == "explain":
        return not writes and not {"create", "declare", "execute", "set"}.intersection(keys)
    return not writes and keys[0] in _READS


class _Finder:
    def __init__(self, lexer: Lexer, tokens: Sequence[Token], reads: bool) -> None:
        self._lexer = lexer
        self._tokens = tokens
        self._reads = reads

    def calls(self) -> Iterator[tuple[Placeholder, int, int]]:
        """Yields each call, with the positions of its first and last token."""
        clauses = [""]  # The clause in force at each depth of brackets.
        place = 0
        while place < len(self._tokens):
            token, before = self._tokens[place], self._at(place - 1).key
            name = token.name if token.kind == "name" else token.key
            if name in _FORMS and (call := self._call(name, place, clauses[-1])):
                yield call
                place = call[2]
            elif token.key in ("(", "["):
                clauses.append("from" if self._starts_table(place, clauses[-1] == "from") else "")
            elif token.key in (")", "]") and len(clauses) > 1:
                clauses.pop()
            elif token.key in _CLAUSES and before not in (".", "as", "distinct"):
                clauses[-1] = token.key
            place += 1

    def _at(self, place: int) -> Token:
        return self._tokens[place] if 0 <= place < len(self._tokens) else NOTHING

    def _starts_table(self, place: int, in_from: bool) -> bool:
        before = self._at(place - 1).key
        is_comparison = self._at(place - 2).key == "distinct"
        return in_from and before in ("from", "join", "lateral", ",", "(") and not is_comparison

    def _call(self, name: str, place: int, clause: str) -> tuple[Placeholder, int, int] | None:
        if self._at(place + 1).key != "(":
            return None
        first = place - 2 if self._at(place - 1).key == "." else place
        last = self._closing(place + 1, _LONGEST_ARGUMENTS)
        opening, *others = split_at(",", self._tokens[place + 2 : last])
        argument = [token for token in opening if token.key not in DRESSING]
        question: Argument
        if [token.kind for token in argument] == ["string"]:
            question = self._lexer.string_value(argument[0])
        elif [token.kind for token in argument] == ["parameter"]:
            question = parameter_number(self._lexer, argument[0])
        elif name in LISTINGS and self._reads and last == place + 2:
            question = None
        elif self._reads and not self._names_columns(first, last):
            raise NotSupported(
                f"the argument of {name}() must be one quoted question or one parameter",
                hint="Write the question itself, any apostrophe doubled: 'what''s the total?'",
            )
        else:
            return None
        values = tuple(read_value(self._lexer, tokens) for tokens in others)
        if name in LISTINGS and values:
            raise NotSupported(f"{name}() takes one text", hint=f"Write {name}('some words').")
        call = Placeholder(
            _FORMS[name], (question,), values=values, command=name if name in LISTINGS else ""
        )
        if not self._starts_table(first, clause == "from"):
            starts = clause == "select" and self._at(first - 1).key in ("select", ",")
            after = self._at(last + 1)
            ends = after is NOTHING or after.key in _CLAUSES | {",", ")"}
            return replace(call, is_column=starts and ends), first, last
        alias, columns, last = self._alias(last)
        return replace(call, alias=alias or name, columns=columns), first, last

    def _names_columns(self, first: int, last: int) -> bool:
        """True where our name is no call, as in `WITH nl2sql(a) AS` and `FROM t AS nl2sql(a)`."""
        before = self._at(first - 1)
        is_alias = before.key in ("as", ")") or before.kind == "name"
        is_cte = self._at(last + 1).key == "as"
        return is_alias or (is_cte and self._at(last + 2).key in ("(", "not", "materialized"))

    def _closing(self, opening: int, within: int) -> int:
        depth = 0
        for place in range(opening, min(opening + within, len(self._tokens))):
            depth += {"(": 1, ")": -1}.get(self._tokens[place].key, 0)
            if depth == 0:
                return place
        return opening

    def _alias(self, last: int) -> tuple[str | None, tuple[tuple[str, str], ...], int]:
        if (self._at(last + 1).key, self._at(last + 2).key) == ("with", "ordinality"):
            raise NotSupported("WITH ORDINALITY is not supported here", hint="Use row_number().")
        alias = None
        last += self._at(last + 1).key == "as"
        name = self._at(last + 1)
        if name.kind == "name" or (name.kind == "word" and name.key not in _NO_ALIAS):
            alias, last = name.text, last + 1
        if self._at(last + 1).key != "(":
            return alias, (), last
        end = self._closing(last + 1, len(self._tokens))
        return alias, tuple(self._columns(last + 2, end)), end

    def _columns(self, place: int, end: int) -> Iterator[tuple[str, str]]:
        while place < end:
            name = place
            while place < end and self._at(place).key != ",":
                bracket = self._at(place).key == "("
                place = (self._closing(place, end - place) if bracket else place) + 1
            kind = self._lexer.text[self._at(name).end : self._at(place - 1).end]
            yield self._at(name).text, kind.strip()
            place += 1
