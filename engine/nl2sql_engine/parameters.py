"""A template's parameters and their values, as the engine and every way in pass them."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from nl2sql_catalog.schema import Place

Kind = Literal["text", "integer", "number", "date", "timestamp", "timestamptz", "boolean", "period"]
Value = str | tuple[str | None, ...] | None
"""What a caller gives for a parameter: a text, a list of them, or NULL."""

PERIOD_ENDS = ("_start", "_end")
_ARRAY_ITEM = re.compile(r'"((?:[^"\\]|\\.)*+)"|([^,"{}]++)', re.DOTALL)
_IS_ARRAY = re.compile(
    rf"\{{(?:(?:{_ARRAY_ITEM.pattern})(?:,(?:{_ARRAY_ITEM.pattern}))*+)?\}}", re.DOTALL
).fullmatch


@dataclass(frozen=True)
class Parameter:
    """One parameter of a template, with what its SQL says of it."""

    name: str
    kind: Kind = "text"
    is_list: bool = False
    column: Place | None = None
    """The column that a text is compared with, and whose stored values plain words may name."""

    @property
    def placeholders(self) -> list[str]:
        return [self.name + end for end in PERIOD_ENDS] if self.kind == "period" else [self.name]


def as_list(text: str) -> Value:
    """Reads an array as JSON or PostgreSQL writes it. Any other text is returned as it is."""
    if _IS_ARRAY(text):
        return tuple(
            re.sub(r"(?s)\\(.)", r"\1", item[1]) if item[2] is None else _bare(item[2].strip())
            for item in _ARRAY_ITEM.finditer(text)
        )
    with suppress(ValueError, RecursionError):
        return as_value(json.loads(text, parse_float=str)) if text.startswith("[") else text
    return text


def _bare(item: str) -> str | None:
    return None if item.upper() == "NULL" else item


def as_value(given: object) -> Value:
    """Converts a value of JSON. It raises ValueError for an object, or a list within a list."""
    if isinstance(given, list | tuple):
        return tuple(map(_as_text, given))
    return _as_text(given)


def _as_text(given: object) -> str | None:
    if isinstance(given, dict | list | tuple):
        raise ValueError(given)
    return given if given is None or isinstance(given, str) else json.dumps(given)
