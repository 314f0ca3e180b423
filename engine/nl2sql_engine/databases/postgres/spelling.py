"""Names as PostgreSQL itself would print them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pglast import keywords

from nl2sql_catalog.databases.postgres.quoting import identifier, literal

_PLAIN = re.compile(r"[a-z_][a-z0-9_]*")
_KEYWORDS = keywords.RESERVED_KEYWORDS | keywords.TYPE_FUNC_NAME_KEYWORDS
_SHORT_TYPES = {
    "character varying": "varchar",
    "character": "char",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
    "time without time zone": "time",
}


def spell_name(name: str) -> str:
    return name if _PLAIN.fullmatch(name) and name not in _KEYWORDS else identifier(name)


@lru_cache(maxsize=1000)
def spell_type(name: str) -> str:
    """Shortens a type's name, since lengths and long forms tell a model nothing."""
    bare = re.sub(r"\([\d,]+\)", "", name)
    return _SHORT_TYPES.get(bare, bare)


def name_array(names: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, sorted(names)))}]::pg_catalog.name[]"
