"""Settles what stands in double quotes.

MySQL reads it as text, and so does SQLite if no column has that name. A misspelled column would
then give wrong rows instead of an error.
"""

from nl2sql_catalog.databases.quoting import backticked
from nl2sql_engine.databases.lexer import NOTHING, Lexer, TokenRules
from nl2sql_engine.databases.mysql_sqlite.rules import word_set
from nl2sql_engine.databases.mysql_sqlite.scan import splice

_BEFORE_VALUE = word_set("= < > like glob regexp rlike between then else || escape separator is")
_VALUE_FIRST = word_set("in values strftime date datetime julianday printf concat concat_ws instr")
_NO_CALL = word_set("using over as select from join")


def as_names(sql: str, token_rules: TokenRules) -> str:
    """Replaces double quotes with backticks, except where a value is the likelier meaning."""
    tokens, edits = list(Lexer(sql, token_rules).tokens()), []
    callers = [""]  # The word before each open bracket, unless that holds a query.
    padded = [NOTHING] * 3 + tokens + [NOTHING]
    for place, token in enumerate(tokens):
        third, second, before, _, after = padded[place : place + 5]
        if token.key == "(":
            is_call = before.kind == "word" and before.key not in _NO_CALL and after.key != "select"
            callers.append(before.key if is_call else "")
        elif token.key == ")":
            callers = callers[:-1] or [""]
        elif token.text.startswith("'") and token.kind == "string":
            # SQLite takes a text for a table's name where only a name can stand.
            if before.key in ("from", "join") and second.key != "distinct" and not callers[-1]:
                edits.append(
                    (token.start, token.end, backticked(token_rules.string_value(token.text)))
                )
        elif token.text.startswith('"') and token.kind != "unclosed":
            is_value = "." not in (before.key, after.key) and (
                before.key in _BEFORE_VALUE
                or after.key == "||"
                or (third.key, before.key) == ("between", "and")
                or (before.key, after.key) == ("when", "then")
                or (before.key == "," and bool(callers[-1]))
                or (before.key == "(" and callers[-1] in _VALUE_FIRST)
            )
            if not is_value:
                edits.append(
                    (token.start, token.end, backticked(token.text[1:-1].replace('""', '"')))
                )
    return splice(sql, edits)
