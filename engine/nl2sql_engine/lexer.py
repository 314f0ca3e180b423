"""Cuts text into the tokens that a database would see.

A parser cannot serve to find questions: they are not SQL, and need not balance their quotes.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

LETTER = r"A-Za-z_\x80-\U0010ffff"
PLAIN_STRING = r"'(?:[^']++|'')*+'"
ESCAPED_STRING = r"'(?:[^'\\]++|''|\\.)*+'"
QUOTED_NAME = r'"(?:[^"]++|"")*+"'
_FLAGS = re.VERBOSE | re.DOTALL | re.ASCII
_COMMENT_EDGE = re.compile(r"/\*|\*/")

Kind = Literal["word", "name", "string", "number", "unclosed", "parameter", "variable", "symbol"]


@dataclass(frozen=True)
class Grammar:
    """One dialect's tokens, as verbose regular expressions."""

    string: str
    name: str
    opening_quote: str
    word: str
    number: str
    parameter: str
    line_comment: str
    string_value: Callable[[str], str]
    variable: str = "(?!)"
    block_comment: str = r"/\*"
    comments_nest: bool = False
    has_cursors: bool = True

    @cached_property
    def space(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?:\s++|{self.line_comment})*+(?P<block>{self.block_comment})?", _FLAGS
        )

    @cached_property
    def token(self) -> re.Pattern[str]:
        return re.compile(
            rf"""(?P<string>{self.string}) | (?P<name>{self.name})
            | (?P<unclosed>(?:{self.opening_quote}|{self.block_comment}).*)
            | (?P<number>{self.number}) | (?P<word>{self.word}) | (?P<parameter>{self.parameter})
            | (?P<variable>{self.variable}) | (?P<symbol>::|:=|\|\||/\*|.)""",
            _FLAGS,
        )

    @cached_property
    def filler(self) -> re.Pattern[str]:
        """Many tokens at a time, up to a semicolon, a block comment or one of our names."""
        return re.compile(
            rf"""(?: [^;'"`\[$/\-\#{LETTER}]++ | {self.line_comment} | (?!["`]?(?i:nl2sql)|/\*)
            (?: {self.string} | {self.name} | (?:{self.opening_quote}).* | {self.word} | [^;] )
            ){{0,500}}""",
            _FLAGS,
        )


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    end: int

    @property
    def key(self) -> str:
        """For comparing with keywords and symbols."""
        return self.text.lower() if self.kind in ("word", "symbol") else ""

    @property
    def name(self) -> str:
        """What it would name, without its quotes. Empty unless it can be a name."""
        if self.kind == "name":
            quote = self.text[0]
            return self.text[1:-1].replace(quote * 2, quote) if quote != "[" else self.text[1:-1]
        return self.text if self.kind == "word" else ""


NOTHING = Token("symbol", "", 0, 0)


@dataclass(frozen=True)
class Lexer:
    text: str
    grammar: Grammar

    def skip_space(self, position: int) -> int:
        """Past blanks and comments. An unclosed comment is left for `tokens` to report."""
        while (space := self.grammar.space.match(self.text, position)) and space["block"]:
            if (end := self._comment_end(space.start("block"))) is None:
                return space.start("block")
            position = end
        return space.end() if space else position

    def _comment_end(self, start: int) -> int | None:
        if not self.grammar.comments_nest:
            end = self.text.find("*/", start + 2)
            return end + 2 if end >= 0 else None
        depth = 0
        for edge in _COMMENT_EDGE.finditer(self.text, start):
            depth += 1 if edge[0] == "/*" else -1
            if depth == 0:
                return edge.end()
        return None

    def tokens(self, position: int = 0) -> Iterator[Token]:
        while found := self.grammar.token.match(self.text, position := self.skip_space(position)):
            kind: Kind = found.lastgroup  # type: ignore[assignment]
            yield Token(kind, found[0], position, found.end())
            position = found.end()

    def statement_end(self, position: int) -> tuple[int, bool]:
        """Where the statement ends, and whether it holds a name that begins with nl2sql."""
        names_us = False
        while True:
            skipped = self.grammar.filler.match(self.text, position)
            token = next(self.tokens(skipped.end() if skipped else position), None)
            if token is None or token.key == ";":
                return token.start if token else len(self.text), names_us
            names_us = names_us or token.name[:6].lower() == "nl2sql"
            position = token.end

    def string_value(self, token: Token) -> str:
        return self.grammar.string_value(token.text)
