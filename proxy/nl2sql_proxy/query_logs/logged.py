"""One statement from a file, and how statements are told apart."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nl2sql_engine.databases.lexer import Lexer, TokenRules
from nl2sql_engine.databases.parsing import LONGEST_STUDIED

RECORDS_UNTIL_ERROR = 200
UNREADABLE = "?"
"""What stands for a statement that is cut short, or a record that is damaged."""


class Logged(NamedTuple):
    """The text of one or more statements. A login or database that the file lacks is blank."""

    sql: str
    login: str = ""
    database: str = ""
    has_failed: bool = False
    """True for the record of an error, which repeats the statement."""


def without_failures(records: Iterable[Logged]) -> Iterator[Logged]:
    """Drops the statements whose error soon follows, such as those that were not permitted."""
    recent: deque[Logged] = deque()
    for record in records:
        if not record.has_failed:
            recent.append(record)
        elif (statement := record._replace(has_failed=False)) in recent:
            recent.remove(statement)
        if len(recent) > RECORDS_UNTIL_ERROR:
            yield recent.popleft()
    yield from recent


def statements_in(text: str, token_rules: TokenRules) -> Iterator[str]:
    if ";" not in text.rstrip("; \t\r\n"):
        yield text
        return
    lexer, start = Lexer(text, token_rules), 0
    while start < len(text):
        end, _ = lexer.statement_end(start)
        yield text[start:end]
        start = end + 1


def read_sql(lines: Iterable[str], token_rules: TokenRules) -> Iterator[Logged]:
    """Reads a script. A quote that is never closed costs only its own statement."""
    waiting: list[str] = []
    for piece in _pieces(lines):
        waiting.append(piece)
        while waiting:
            text = "".join(waiting)
            if piece and len(text) <= LONGEST_STUDIED and not _is_complete(text, token_rules):
                break
            # At the end of the file, or past the limit, the first piece is taken by itself.
            sizes = range(1, len(waiting) + 1)
            whole = (n for n in sizes if _is_complete("".join(waiting[:n]), token_rules))
            size = 1 if len(waiting) == 1 else next(whole, 1)
            yield Logged("".join(waiting[:size]))
            del waiting[:size]


def _pieces(lines: Iterable[str]) -> Iterator[str]:
    """Yields the text up to each line that ends in a semicolon, and at last a blank."""
    piece: list[str] = []
    size = 0
    for line in lines:
        if not line.startswith("\\") and size <= LONGEST_STUDIED:  # Not a command of psql.
            piece.append(line)
            size += len(line)
        if ";" in line and (
            line.rstrip().endswith(";") or line.partition("--")[0].rstrip()[-1:] == ";"
        ):
            yield "".join(piece)
            piece, size = [], 0
    yield "".join(piece) + "\n;"
    yield ""


def _is_complete(text: str, token_rules: TokenRules) -> bool:
    lexer, end = Lexer(text, token_rules), -1
    while lexer.skip_space(end + 1) < len(text):
        end, _ = lexer.statement_end(end + 1)
    return end < len(text)
