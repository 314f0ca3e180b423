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
class TokenRules:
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
        """A pattern that skips many tokens, up to a semicolon, a comment or one of our names."""
        return re.compile(
            rf"""(?: [^;'"`\[$/\-\#{LETTER}]++ | {self.line_comment} | (?!["`]?(?i:nl2sql)|/\*)
            (?: {self.string} | {self.name} | (?:{self.opening_quote}).* | {self.word} | [^;] )
            ){{0,500}}""",
            _FLAGS,
        )


class Token(NamedTuple):
    """One word, name, literal or symbol, with its position in the text."""

    kind: Kind
    text: str
    start: int
    end: int

    @property
    def key(self) -> str:
        """The token in lower case, for comparing with keywords and symbols."""
        return self.text.lower() if self.kind in ("word", "symbol") else ""

    @property
    def name(self) -> str:
        """The name that the token would give, without its quotes, or "" if it cannot be one."""
        if self.kind == "name":
            quote = self.text[0]
            return self.text[1:-1].replace(quote * 2, quote) if quote != "[" else self.text[1:-1]
        return self.text if self.kind == "word" else ""


NOTHING = Token("symbol", "", 0, 0)


@dataclass(frozen=True)
class Lexer:
    """A text, read by the token rules of one dialect."""

    text: str
    token_rules: TokenRules

    def skip_space(self, position: int) -> int:
        """Returns the position after blanks and comments. It stops at an unclosed comment."""
        while (space := self.token_rules.space.match(self.text, position)) and space["block"]:
            if (end := self._comment_end(space.start("block"))) is None:
                return space.start("block")
            position = end
        return space.end() if space else position

    def _comment_end(self, start: int) -> int | None:
        if not self.token_rules.comments_nest:
            end = self.text.find("*/", start + 2)
            return end + 2 if end >= 0 else None
        depth = 0
        for edge in _COMMENT_EDGE.finditer(self.text, start):
            depth += 1 if edge[0] == "/*" else -1
            if depth == 0:
                return edge.end()
        return None

    def tokens(self, position: int = 0) -> Iterator[Token]:
        while found := self.token_rules.token.match(
            self.text, position := self.skip_space(position)
        ):
            kind: Kind = found.lastgroup  # type: ignore[assignment]
            yield Token(kind, found[0], position, found.end())
            position = found.end()

    def statement_end(self, position: int) -> tuple[int, bool]:
        """Returns where the statement ends, and whether a name in it begins with nl2sql."""
        names_us = False
        while True:
            skipped = self.token_rules.filler.match(self.text, position)
            token = next(self.tokens(skipped.end() if skipped else position), None)
            if token is None or token.key == ";":
                return token.start if token else len(self.text), names_us
            names_us = names_us or token.name[:6].lower() == "nl2sql"
            position = token.end

    def string_value(self, token: Token) -> str:
        return self.token_rules.string_value(token.text)
