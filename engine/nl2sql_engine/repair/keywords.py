"""Quotes a column whose name is a reserved word, such as `end` or `order`."""

from itertools import pairwise

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType

from nl2sql_engine.databases.mysql_sqlite.rules import word_set
from nl2sql_engine.databases.mysql_sqlite.scan import splice
from nl2sql_engine.databases.select_scope import QueryContext

_BEFORE_OPERAND = word_set(
    """select distinct where having on and or not when then else between by
    , ( = <> != < > <= >= + - * / % ||"""
) | {"order by", "group by", "partition by"}
# Each of these can stand where an operand does, and be meant as the keyword.
_OPENS_OPERAND = word_set(
    """select with values case cast not null true false distinct all any some exists array interval
    binary row rows range groups order partition leading trailing both in like between
    current_date current_time current_timestamp localtime localtimestamp"""
)
_ONLY_BEFORE_BY = ("order", "partition")


def quote_keywords(sql: str, context: QueryContext) -> str:
    """Works on tokens, since a parser fails on such a name or misreads it."""
    try:
        tokens = sqlglot.tokenize(sql, context.dialect)
    except sqlglot.TokenError:
        return sql
    names = [column.name for table in context.tables for column in table.columns]
    reserved = {name: context.spell(name) for name in names if context.spell(name) != name}
    edits = []
    for place, (before, token) in enumerate(pairwise(tokens), 1):
        word, after = token.text.lower(), tokens[place + 1 : place + 2]
        is_call = any(following.token_type is TokenType.L_PAREN for following in after)
        if word in reserved and _is_bare(token, sql) and not is_call:
            is_after_star = before.text == "*" and word == "from"
            is_keyword = word in _OPENS_OPERAND and word not in _ONLY_BEFORE_BY
            is_operand = before.text.lower() in _BEFORE_OPERAND and _is_bare(before, sql)
            if is_operand and not (is_keyword or is_after_star):
                edits.append((token.start, token.end + 1, reserved[word]))
    return splice(sql, edits)


def _is_bare(token: Token, sql: str) -> bool:
    return sql[token.start] not in "'\"`["
