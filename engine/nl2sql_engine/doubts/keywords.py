"""Finds a keyword, such as `user`, that stands where a column of that name may be meant."""

from collections.abc import Iterator

import sqlglot

from nl2sql_engine.databases.mysql_sqlite.rules import word_set
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.doubts.doubt import Doubt

_EVERYWHERE = word_set("current_date current_time current_timestamp")
_VALUE_KEYWORDS = {
    "sqlite": _EVERYWHERE,
    "mysql": _EVERYWHERE
    | word_set(
        "current_user current_role localtime localtimestamp utc_date utc_time utc_timestamp"
    ),
    "postgres": _EVERYWHERE
    | word_set(
        """user current_user session_user system_user current_role current_catalog current_schema
        localtime localtimestamp"""
    ),
}


def shadowed_columns(sql: str, context: QueryContext) -> Iterator[Doubt]:
    shadowed = _VALUE_KEYWORDS[context.dialect] & context.column_names
    try:
        tokens = sqlglot.tokenize(sql, context.dialect) if shadowed else []
    except sqlglot.TokenError:
        return
    words = ["", *(sql[token.start : token.end + 1].lower() for token in tokens), ""]
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        if word in shadowed and before not in (".", "as") and after != "(":
            yield Doubt(
                f"{word} without quotes is SQL's keyword, and not the column of that name",
                "For the column, put the table's name before it.",
            )
