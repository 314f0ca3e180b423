"""Decides whether a query string holds questions, and if so cuts it into statements."""

import re
from functools import partial
from itertools import islice, takewhile

from nl2sql_catalog.errors import Nl2sqlError, NotSupported
from nl2sql_engine.databases.lexer import Lexer, TokenRules
from nl2sql_proxy.statements.bare_questions import STATEMENT_WORDS, BareQuestions, looks_like_sql
from nl2sql_proxy.statements.calls import find_placeholders
from nl2sql_proxy.statements.commands import find_command
from nl2sql_proxy.statements.statement import Cursor, Form, Placeholder, Statement
from nl2sql_proxy.statements.values import parameter_number

_CURSOR_WORDS = ("binary", "asensitive", "insensitive", "no", "scroll", "cursor", "with", "without")
_ASK = re.compile(
    r"""(?P<explain> explain (?: \s++ | (?=\() )
        (?P<verbose> verbose\s++ | \(\s*+verbose\s*+\)\s*+ )? )?
    (?: ask | (?P<then>then) ) (?! [\w$] | \s*+:(=|\s*(loop|begin|while|repeat)\b) )""",
    re.IGNORECASE | re.VERBOSE,
)
# An unquoted question may hold semicolons, so only what drivers append ends it.
_UNQUOTED_END = re.compile(
    r";\s*(select|ask|then(?=\s*')|commit|rollback|release|fetch\s+\w+\s+in)\b", re.IGNORECASE
)
_ENDS_BLOCK = re.compile(
    r";(\s++|--[^\n;]*+|\#[^\n;]*+|/\*[^*;]*+\*/)*+(end|until)\b", re.IGNORECASE
)
_MAY_BE_SQL = re.compile(rf";\s*(--|/\*|\(|({'|'.join(STATEMENT_WORDS)})\b)", re.IGNORECASE)


class Recogniser:
    """The parser that finds questions in a client's query strings."""

    def __init__(self, openers: BareQuestions) -> None:
        self._openers = openers
        words = ["ask", "then", "explain", "declare", *openers.first_words]
        # Only ASCII has the same bytes in every encoding, and is lowered by `bytes.lower`.
        heads = "|".join(re.escape(re.sub(r"[^\0-\x7f].*", "", word)) for word in words).encode()
        self._opens = re.compile(
            rb"(?:\s|(?:--|#)[^\n\r]*+(?!\r[^\n])|/\*(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/)*+"
            rb"(?:%b|/\*|--|#)" % heads
        ).match
        self._continues = re.compile(rb";\s*+(?:%b|--|#|/\*)" % heads).search

    def is_suspect(self, text: bytes) -> bool:
        """True if the text may hold a question. It is cheap, and nearly all SQL fails it."""
        text = text.lower()
        return bool(b"nl2sql" in text or self._opens(text) or self._continues(text))

    def recognise(self, text: str, token_rules: TokenRules) -> list[Statement] | None:
        """Returns the statements of a string, or None if it is all SQL."""
        statements = self.split(text, token_rules)
        return statements if any(s.placeholders or s.refusal for s in statements) else None

    def split(self, text: str, token_rules: TokenRules) -> list[Statement]:
        lexer = Lexer(text, token_rules)
        statements: list[Statement] = []
        position = 0
        # In the body of a stored program, `; WHEN has IS NULL THEN ...` is no question.
        blocks_end = max((found.start() for found in _ENDS_BLOCK.finditer(text)), default=0)
        while (position := lexer.skip_space(position)) < len(text):
            try:
                in_block = bool(statements) and position < blocks_end
                statement, end = self._statement(lexer, position, in_block=in_block)
            except Nl2sqlError as refusal:
                return [Statement((), refusal=refusal)]
            if end > position:
                statements.append(statement)
            position = end + 1
        return statements

    def _statement(self, lexer: Lexer, start: int, *, in_block: bool) -> tuple[Statement, int]:
        cursor, query = _cursor(lexer, start)
        may_ask = not in_block or _ASK.match(lexer.text, query)
        if may_ask and (asked := self._question(lexer, query)):
            return Statement((asked[0],), cursor), asked[1]
        end, names_us = lexer.statement_end(query)
        parts = None
        if names_us:
            tokens = list(takewhile(lambda token: token.start < end, lexer.tokens(query)))
            parts = find_command(lexer, tokens) or find_placeholders(lexer, tokens)
        return Statement(parts or (lexer.text[query:end],), cursor, lexer.text[start:end]), end

    def _question(self, lexer: Lexer, start: int) -> tuple[Placeholder, int] | None:
        text = lexer.text
        ask = _ASK.match(text, start)
        if not ask and not self._openers.opens_question(text, start):
            return None
        form = Form.EXPLAIN if ask and ask["explain"] else Form.ASK
        opening = "THEN " if ask and ask["then"] else ""
        asking = partial(
            Placeholder, form, opening=opening, is_verbose=bool(ask and ask["verbose"])
        )
        if ask:
            start = ask.end()
            tokens = lexer.tokens(start)
            first, rest = next(tokens, None), list(islice(tokens, 1))
            if first and first.kind in ("string", "parameter") and all(t.key == ";" for t in rest):
                quoted = first.kind == "string"
                question = lexer.string_value(first) if quoted else parameter_number(lexer, first)
                end = rest[0].start if rest else len(text)
                return asking((question,)), end
        found = _UNQUOTED_END.search(text, start)
        end = found.start() if found else len(text)
        words = text[start:end].strip().rstrip("; \t\r\n")
        if not ask and looks_like_sql(words):
            return None
        if _MAY_BE_SQL.search(words):
            raise NotSupported(
                "what follows the semicolon could be part of the question, or SQL to run",
                hint="Quote the question: ASK '...'",
            )
        if words[:1] in "'\"" and words[:1] == words[-1:] and f"{words[:1]} " not in words:
            words = words[1:-1]
        return asking((words,)), end


def _cursor(lexer: Lexer, start: int) -> tuple[Cursor | None, int]:
    """Returns the cursor that a DECLARE makes, and where its query starts."""
    if not (lexer.token_rules.has_cursors and lexer.text[start : start + 7].lower() == "declare"):
        return None, start
    tokens = list(islice(lexer.tokens(start), 10))
    options = [t.key for t in takewhile(lambda t: t.key in (*_CURSOR_WORDS, "hold"), tokens[2:])]
    rest = tokens[2 + len(options) :]
    if tokens[0].key != "declare" or "cursor" not in options or not rest or rest[0].key != "for":
        return None, start
    cursor = Cursor(tokens[1].text, binary="binary" in options, hold="with" in options)
    return cursor, lexer.skip_space(rest[0].end)
