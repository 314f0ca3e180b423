"""Validates what users write in TOML files and variables, and words pydantic's findings for them.

A message never repeats a value, since that may be a secret.
"""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import JsonValue, TypeAdapter, ValidationError

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.options import Amount, AmountOrZero, Count, Share, Switch

T = TypeVar("T")

_adapter_for: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_WANTED: dict[object, str] = {
    Switch: "true or false",
    Count: "a whole number above 0",
    Amount: "a number above 0",
    AmountOrZero: "a number, 0 or above",
    Mapping[str, JsonValue]: "a table, such as { top_p = 0.9 }, or in a variable a JSON object",
    Share: "a number from 0 to 1",
    str: "text in quotes",
    tuple[str, ...]: 'a list of texts, such as ["a", "b"]',
    Mapping[str, str]: 'a table of texts, such as { name = "value" }',
}


def validate(
    kind: type[T],
    given: Mapping[str, object],
    *,
    where: str = "",
    unknown: str = "{} is not a setting",
) -> T:
    """Makes a dataclass from a TOML table, or raises `BadInput` for the table's first mistake.

    The message begins with `where`. `unknown` words it for a key that the dataclass lacks.
    """
    adapter: TypeAdapter[T] = _adapter_for(kind)
    try:
        return adapter.validate_python(given, extra="forbid")
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the more useful news.
        problem = min(error.errors(), key=lambda problem: problem["type"] == "missing")
    key, types = str(problem["loc"][0]), key_types(kind)
    if key not in types:
        raise unknown_name(where + unknown.format(key), key, types)
    if problem["type"] == "missing":
        raise BadInput(f"{where}it has no {key}", hint=f'Add {key} = "..." to it.')
    if problem["type"] == "value_error":  # One of our own validators has said what to do.
        raise BadInput(f"{where}{key} has an unusable value", hint=str(problem["ctx"]["error"]))
    raise _unusable(where + key, types[key])


def read_variable(name: str, text: str, kind: Any) -> object:
    """Returns the value that an environment variable spells, for a setting of this type."""
    value: object = text
    items = [item.strip() for item in text.split(",") if item.strip()]
    if kind == Mapping[str, JsonValue]:
        with suppress(ValueError):
            value = json.loads(text)
    elif get_origin(kind) is tuple:
        value = items
    elif get_origin(kind) is Mapping and all("=" in item for item in items):
        value = dict(item.split("=", 1) for item in items)
    try:
        return TypeAdapter(kind).validate_python(value, strict=False)
    except ValidationError:
        raise _unusable(name, kind) from None


def key_types(kind: type[Any]) -> dict[str, Any]:
    """Returns the type of each key of a dataclass. A field named `from_` has the key `from`."""
    types = get_type_hints(kind, include_extras=True)
    return {field.name.removesuffix("_"): types[field.name] for field in fields(kind)}


def unknown_name(message: str, name: str, known: Collection[str]) -> BadInput:
    close = get_close_matches(name, known, n=1, cutoff=0.4)
    return BadInput(
        message, hint=f"Did you mean {close[0]}?" if close else f"Known are {', '.join(known)}."
    )


def _unusable(what: str, kind: Any) -> BadInput:
    return BadInput(f"{what} has an unusable value", hint=f"It must be {_wanted(kind)}.")


def _wanted(kind: Any) -> str:
    if kind in _WANTED:
        return _WANTED[kind]
    if get_origin(kind) is Literal:
        return " or ".join(f'"{choice}"' for choice in get_args(kind))
    if get_origin(kind) is Annotated or NoneType in get_args(kind):
        return _wanted(get_args(kind)[0])
    return "as the manual shows it"
