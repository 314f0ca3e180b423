"""The guard's first reading: works on tokens alone, so that it sees what the server will see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nl2sql_catalog.databases.quoting import backticked
from nl2sql_catalog.errors import NotPermitted, QueryError
from nl2sql_engine.databases.lexer import NOTHING, Lexer, Token, TokenRules
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules, word_set
from nl2sql_engine.databases.refusals import FunctionNotAllowed, not_a_read, too_deep

MOST_BRACKETS = 100
MOST_TOKENS = 20_000
_SYMBOLS = frozenset([*"()+-*/%=<>!~&|^,.", "||", ":="])
_WRITES = word_set("into update delete lock procedure")
_OTHER_STATEMENTS = word_set(
    """alter analyze attach begin call change check checksum commit create deallocate desc describe
    detach do drop end execute explain flush grant handler insert install kill load optimize pragma
    prepare purge reindex release rename repair replace reset revoke rollback savepoint set show
    shutdown start stop truncate uninstall unlock use vacuum xa"""
)
# Each is reserved, so that none can pass for an alias.
_ENDS_TABLES = word_set("select where group having order limit union")
_BEFORE_BRACKET = word_set(
    """select distinct all from join on using where by having as and or not xor in exists any some
    union except intersect case when then else between like regexp rlike is div over filter
    values row lateral interval limit offset materialized index key both leading trailing for"""
)

_PAIRS_BEFORE_BRACKET = {("within", "group"), ("member", "of")}


class Reference(NamedTuple):
    """The name of a table or function as it is written, with its position."""

    schema: str | None
    name: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass
class Scan:
    """The names that one pass over a query's tokens has found."""

    tables: list[Reference] = field(default_factory=list)
    """The names that stand where a table can, CTEs among them."""
    calls: list[Reference] = field(default_factory=list)
    """Each name that stands before a bracket, keywords aside."""
    words_before_brackets: set[str] = field(default_factory=set)
    long_columns: list[Reference] = field(default_factory=list)
    """The schema and table of each `schema.table.column`."""


def splice(sql: str, edits: Sequence[tuple[int, int, str]]) -> str:
    pieces, copied = [], 0
    for start, end, text in sorted(edits):
        pieces += [sql[copied:start], text]
        copied = end
    return "".join([*pieces, sql[copied:]])


def normalise(
    sql: str,
    token_rules: TokenRules,
    literal: Callable[[str], str],
    *,
    only_backticks: bool = False,
) -> str:
    """Rewrites SQL so that it can be nested, and reads alike under any mode and character set.

    Comments and final semicolons are dropped, and quotes become those that mean one thing only.
    """
    if "\0" in sql:
        raise QueryError("the SQL holds a NUL character")
    lexer, previous = Lexer(sql, token_rules), NOTHING
    pieces: list[str] = []
    for token in lexer.tokens():
        gap, text = sql[previous.end : token.start], token.text
        if gap.strip(" \t\r\n") or (not gap and previous.text + text == "--"):
            gap = " "
        if token.kind == "unclosed":
            raise QueryError("the SQL has a quote or comment that is not closed")
        if token.kind == "string":
            text = literal(lexer.string_value(token))
            if previous.key.startswith("_") or (previous.key == "n" and not gap):
                pieces[-1] = "_utf8mb4" if previous.key == "n" and text[0] == "_" else pieces[-1]
                text = text.removeprefix("_utf8mb4 ")  # It has its character set already.
        elif token.kind == "word" and (text[0].isdigit() or not text.isascii()):
            text = backticked(text)
        elif token.kind == "name" and (only_backticks or text[0] != '"'):
            text = backticked(token.name)
        if not gap and previous.kind != "symbol" and token.kind != "symbol" and text != token.text:
            gap = " "
        if not gap and pieces and pieces[-1][-1] == text[0] in "`'":
            gap = " "
        pieces += [gap, text]
        previous = token
    return "".join(pieces).strip().rstrip("; \t\r\n")


def check_tokens(tokens: Sequence[Token], *, hand_written: bool) -> None:
    """Refuses whatever writes, locks or assigns, and all that we might misread."""
    if len(tokens) > MOST_TOKENS:
        raise too_deep()
    for before, token, after in _in_threes(tokens):
        key = "" if before.key == "." else token.key
        starts_write = key in ("insert", "replace") and after.key != "("
        if key in _WRITES or (starts_write and before.key == ")" and after.kind == "word"):
            raise not_a_read(key.upper(), hand_written)
        if before.key in ("", ";") and before.kind == "symbol" and key in _OTHER_STATEMENTS:
            raise not_a_read(key.upper(), hand_written)
        if (key == ":=" and not hand_written) or (key, after.key) == ("next", "value"):
            raise not_a_read("an assignment", hand_written)
        if key == "/*":
            raise NotPermitted("an executable comment is not allowed", hint="Write plain SQL.")
    for before, token, after in _in_threes(tokens):
        if token.key == ";":
            raise QueryError("the SQL has several statements instead of one")
        if token.kind in ("parameter", "variable") and not hand_written:
            raise QueryError(f"the SQL has a {token.kind}", hint="Write the value itself.")
        is_stray_dot = token.key == "." and not (before.name and (after.name or after.key == "*"))
        if is_stray_dot or (token.kind == "symbol" and token.text not in _SYMBOLS):
            raise QueryError(f'syntax error at or near "{token.text}"')


def scan(tokens: Sequence[Token], rules: SqlRules, *, hand_written: bool) -> Scan:
    check_tokens(tokens, hand_written=hand_written)
    found = Scan()
    for place in _table_places(tokens, rules, hand_written):
        table, after = _reference(tokens, place)
        if after.key == "(" and str(table).lower() not in rules.table_functions:
            raise FunctionNotAllowed(
                f"the function {table} is not allowed in FROM", hint="Use tables."
            )
        if after.key != "(" and not (tokens[place].key == "dual" and rules.has_dual):
            found.tables.append(table)
    for place, (before, token, _) in enumerate(_in_threes(tokens)):
        if token.name and before.key != ".":
            reference, after = _reference(tokens, place)
            is_word = token.kind == "word" and not reference.schema
            if after.key == "(" and not (is_word and _is_keyword(before, token)):
                found.calls.append(reference)
            if after.key == "(":
                found.words_before_brackets.add(reference.name)
            elif after.key == "." and reference.schema:
                found.long_columns.append(reference)
    if any(column.start == table.start for column in found.long_columns for table in found.tables):
        raise QueryError("a table's name has too many qualifiers")
    return found


def _is_keyword(before: Token, word: Token) -> bool:
    """True if a word before a bracket is no function, as in WITHIN GROUP (...)."""
    if word.key == "columns":  # In JSON_TABLE, after the path.
        return before.kind == "string"
    return word.key in _BEFORE_BRACKET or (before.key, word.key) in _PAIRS_BEFORE_BRACKET


def _in_threes(tokens: Sequence[Token]) -> Iterator[tuple[Token, Token, Token]]:
    return zip([NOTHING, *tokens], tokens, [*tokens[1:], NOTHING], strict=False)


def _reference(tokens: Sequence[Token], place: int) -> tuple[Reference, Token]:
    """Returns the name of one or two parts that starts here, and the token after it."""
    first, dot, second, after = [*tokens[place : place + 4], *[NOTHING] * 3][:4]
    if not first.name:
        raise QueryError(f'syntax error at or near "{first.text}"', hint="A name must stand there.")
    if dot.key == "." and second.name:
        if after.key == "." and tokens[place + 5 : place + 6] and tokens[place + 5].key == "(":
            raise QueryError("a function's name has too many qualifiers")
        return Reference(first.name, second.name, first.start, second.end), after
    return Reference(None, first.name, first.start, first.end), dot


def _table_places(tokens: Sequence[Token], rules: SqlRules, hand_written: bool) -> Iterator[int]:
    clauses = [""]  # For each open bracket: "" outside any query, "select", or "from".
    expects_table = False
    for place, (before, token, after) in enumerate(_in_threes(tokens)):
        key = "" if before.key == "." else token.key
        if key == "table" or (key == "in" and after.key != "(" and rules.reads_table_after_in):
            raise NotPermitted("a table can be read only by SELECT ... FROM", hint="Write that.")
        if key == "for" and clauses[-1]:
            raise not_a_read("a FOR clause", hand_written)
        if key == "(":
            clauses.append("from" if expects_table else "")
            if len(clauses) > MOST_BRACKETS:
                raise too_deep()
        elif key in ("select", "with", "values") and (expects_table or key == "select"):
            clauses[-1], expects_table = "select", False
        elif expects_table:
            expects_table = key == "lateral" and after.key == "("
            if not expects_table:
                yield place
        elif key == ")":
            clauses = clauses[:-1] or [""]
        elif key == "from" and clauses[-1] and before.key != "distinct":
            clauses[-1], expects_table = "from", True
        elif key in _ENDS_TABLES and clauses[-1]:
            clauses[-1] = "select"
        else:
            expects_table = clauses[-1] == "from" and key in (",", "join", "straight_join")
