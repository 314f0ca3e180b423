"""Just enough of PostgreSQL's lexer to find statements and calls.

The server's parser cannot serve: questions are not SQL, and need not balance their quotes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_PLAIN_BODY = r"(?:[^']++|'')*+"
_ESCAPED_BODY = r"(?:[^'\\]++|''|\\.)*+"
_SPACE = re.compile(r"(?:\s++|--[^\n\r]*+)*+", re.ASCII)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(
    r"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U(00(?:0\w|10)\w{4})|(.))", re.S
)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}

Kind = Literal["word", "name", "string", "unclosed", "parameter", "symbol"]


def _patterns(body: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    string = rf"""[eE]'{_ESCAPED_BODY}' | '{body}'
        | (?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$).*?(?P=tag)"""
    name = r'"(?:[^"]++|"")*+"'
    word = rf"[{_LETTER}][{_LETTER}0-9$]*+"
    unclosed = rf"""(?:[eE]?'|"|\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$).*"""
    token = rf"""(?P<string>{string}) | (?P<name>{name}) | (?P<unclosed>{unclosed})
        | (?P<word>{word}) | (?P<parameter>\$[0-9]{{1,5}}) | (?P<symbol>[0-9]++|::|.)"""
    # The same tokens, many at a time, up to a semicolon, a block comment or one of our names.
    filler = rf"""(?: [^;'"$/\-{_LETTER}]++ | --[^\n\r]*+ | (?!"?(?i:nl2sql)|/\*)
        (?: {string} | {name} | {unclosed} | {word} | [$/\-] ) )"""
    return re.compile(token, re.VERBOSE | re.S), re.compile(filler + "{0,500}", re.VERBOSE | re.S)


_PATTERNS = {True: _patterns(_PLAIN_BODY), False: _patterns(_ESCAPED_BODY)}


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    end: int

    @property
    def key(self) -> str:
        """For comparing with keywords and symbols."""
        return self.text.lower() if self.kind in ("word", "symbol") else ""


@dataclass(frozen=True)
class Lexer:
    text: str
    standard_strings: bool = True

    def skip_space(self, position: int) -> int:
        """Past blanks and comments, which may nest."""
        while True:
            space = _SPACE.match(self.text, position)
            position = space.end() if space else position
            if not self.text.startswith("/*", position):
                return position
            depth = 0
            for edge in _COMMENT_EDGE.finditer(self.text, position):
                depth += 1 if edge[0] == "/*" else -1
                if depth == 0:
                    position = edge.end()
                    break
            else:
                return position  # Unclosed: `tokens` reports it.

    def tokens(self, position: int = 0) -> Iterator[Token]:
        pattern = _PATTERNS[self.standard_strings][0]
        while found := pattern.match(self.text, position := self.skip_space(position)):
            if self.text.startswith("/*", position):
                yield Token("unclosed", self.text[position:], position, len(self.text))
                return
            kind: Kind = found.lastgroup  # type: ignore[assignment]
            yield Token(kind, found[0], position, found.end())
            position = found.end()

    def statement_end(self, position: int) -> tuple[int, bool]:
        """Where the statement ends, and whether it holds a name that begins with nl2sql."""
        filler = _PATTERNS[self.standard_strings][1]
        names_us = False
        while True:
            skipped = filler.match(self.text, position)
            token = next(self.tokens(skipped.end() if skipped else position), None)
            if token is None or token.key == ";":
                return token.start if token else len(self.text), names_us
            names_us = names_us or token.text[:7].lstrip('"').lower().startswith("nl2sql")
            position = token.end

    def string_value(self, token: Token) -> str:
        if token.text.startswith("$"):
            tag = token.text.index("$", 1) + 1
            return token.text[tag:-tag]
        body = token.text[token.text.index("'") + 1 : -1]
        if self.standard_strings and token.text.startswith("'"):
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
