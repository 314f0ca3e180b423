"""Finds the slots in a template's question, and the placeholders in its SQL."""

import re
from functools import lru_cache
from itertools import pairwise

from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.token_rules import TOKEN_RULES
from nl2sql_engine.parameters import PERIOD_ENDS

SLOT = re.compile(r"\{([^\W\d]\w*)\}")


def slot_names(question: str) -> list[str]:
    return list(dict.fromkeys(SLOT.findall(question)))


@lru_cache(maxsize=2000)
def split_at_placeholders(sql: str, names: frozenset[str], dialect: str) -> tuple[str, ...]:
    """Returns SQL texts and the names between them in turn. Quoted text has no placeholders."""
    pieces, copied = [], 0
    for colon, word in pairwise(Lexer(sql, TOKEN_RULES[dialect]).tokens()):
        if colon.text == ":" and colon.end == word.start and word.text in names:
            pieces += [sql[copied : colon.start], word.text]
            copied = word.end
    return (*pieces, sql[copied:])


def placeholders_in(sql: str, question: str, dialect: str) -> set[str]:
    """Returns the SQL's placeholders that belong to the question's slots."""
    names = frozenset(name + end for name in slot_names(question) for end in ("", *PERIOD_ENDS))
    return set(split_at_placeholders(sql, names, dialect)[1::2]) if names else set()
