"""Checks the value of a setting against its type."""

import math
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.options import Share

_SWITCH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def unknown_name(message: str, name: str, known: Collection[str]) -> BadInput:
    close = get_close_matches(name, known, n=1, cutoff=0.4)
    return BadInput(
        message, hint=f"Did you mean {close[0]}?" if close else f"Known are {', '.join(known)}."
    )


def _required(kind: Any) -> Any:
    if get_origin(kind) is UnionType:
        return next(member for member in get_args(kind) if member is not NoneType)
    return kind


def from_text(text: str, kind: Any) -> object:
    """The value that a variable spells, or the text itself for `checked` to refuse."""
    kind = float if kind == Share else _required(kind)
    items = [item.strip() for item in text.split(",") if item.strip()]
    if get_origin(kind) is tuple:
        return items
    if get_origin(kind) is Mapping and all("=" in item for item in items):
        return dict(item.split("=", 1) for item in items)
    if kind is bool:
        return _SWITCH.get(text.lower(), text)
    try:
        return kind(text) if kind in (int, float) else text
    except ValueError:
        return text


def checked(value: Any, kind: Any, where: str) -> object:
    kind = _required(kind)
    shape = get_origin(kind)
    if shape is tuple:
        valid = isinstance(value, list) and all(isinstance(item, str) for item in value)
        wanted = 'a list of texts, such as ["a", "b"]'
    elif shape is Mapping:
        valid = isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
        wanted = 'a table of texts, such as { name = "value" }'
    elif shape is Literal:
        valid, wanted = value in get_args(kind), " or ".join(f'"{o}"' for o in get_args(kind))
    elif kind == Share:
        valid, wanted = type(value) in (int, float) and 0 <= value <= 1, "a number from 0 to 1"
    elif kind in (int, float):
        valid = type(value) in (int, kind) and 0 < value < math.inf
        wanted = "a whole number above 0" if kind is int else "a number above 0"
    else:
        valid, wanted = type(value) is kind, "true or false" if kind is bool else "text in quotes"
    if not valid:  # The value is not repeated, since it may be a secret.
        raise BadInput(f"{where} has an unusable value", hint=f"It must be {wanted}.")
    return tuple(value) if shape is tuple else value
