"""Settings: defaults, overridden by nl2sql.toml, then by the environment, then by flags."""

import math
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.options import EmbeddingOptions, IndexOptions, SourceOptions, StoreOptions
from nl2sql_engine.options import (
    AnswerOptions,
    GuardOptions,
    LimitOptions,
    ModelOptions,
    TenancyOptions,
)

DEFAULT_FILE = Path("nl2sql.toml")
PREFIX = "NL2SQL_"
_SWITCH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


@dataclass(frozen=True)
class ProxyOptions:
    listen: str = "127.0.0.1:6543"
    bare_questions: bool = True
    openers: tuple[str, ...] = ()
    allow_passwordless: bool = False


@dataclass(frozen=True)
class Settings:
    proxy: ProxyOptions = field(default_factory=ProxyOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    answer: AnswerOptions = field(default_factory=AnswerOptions)
    limits: LimitOptions = field(default_factory=LimitOptions)
    guard: GuardOptions = field(default_factory=GuardOptions)
    tenancy: TenancyOptions = field(default_factory=TenancyOptions)
    source: SourceOptions = field(default_factory=SourceOptions)
    index: IndexOptions = field(default_factory=IndexOptions)
    embedding: EmbeddingOptions = field(default_factory=EmbeddingOptions)
    store: StoreOptions = field(default_factory=StoreOptions)


SECTIONS: Mapping[str, Any] = get_type_hints(Settings)


def load_settings(file: Path | None, environment: Mapping[str, str] = os.environ) -> Settings:
    given: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    if file or DEFAULT_FILE.exists():
        _apply_file(file or DEFAULT_FILE, given)
    _apply_environment(environment, given)
    return Settings(**{name: kind(**given[name]) for name, kind in SECTIONS.items()})


def _apply_file(file: Path, given: dict[str, dict[str, Any]]) -> None:
    for section, keys in _read_toml(file).items():
        if section not in SECTIONS or not isinstance(keys, dict):
            raise _unknown(f"{file}: {section} is not a [section]", section, _sections_and_keys())
        kinds = get_type_hints(SECTIONS[section])
        for key, value in keys.items():
            where = f"{file}: [{section}] {key}"
            if key not in kinds:
                raise _unknown(f"{where} is not a setting", key, kinds)
            given[section][key] = _checked(value, kinds[key], where)


def _sections_and_keys() -> list[str]:
    keys = [f"[{name}] {key}" for name, kind in SECTIONS.items() for key in get_type_hints(kind)]
    return [f"[{name}]" for name in SECTIONS] + keys


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        raw = file.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}", hint="Check --config.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not in UTF-8", hint="Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(
            f"{file} is not valid TOML: {error}",
            hint='Under a [section] line, write key = "text", key = 5 or key = true.',
        ) from None


def _apply_environment(environment: Mapping[str, str], given: dict[str, dict[str, Any]]) -> None:
    variables = {
        f"{PREFIX}{section}_{key}".upper(): (section, key, kind)
        for section, options in SECTIONS.items()
        for key, kind in get_type_hints(options).items()
    }
    # Other names, such as those that Kubernetes sets for a service named nl2sql, are not ours.
    ours = tuple(f"{PREFIX}{section.upper()}_" for section in SECTIONS)
    for variable, text in environment.items():
        if variable in variables:
            section, key, kind = variables[variable]
            given[section][key] = _checked(_from_text(text, kind), kind, variable)
        elif variable.startswith(ours) and not ("_PORT" in variable or "_SERVICE_" in variable):
            raise _unknown(f"{variable} is not a setting", variable, variables)


def _unknown(message: str, name: str, known: Collection[str]) -> BadInput:
    close = get_close_matches(name, known, n=1, cutoff=0.4)
    return BadInput(
        message, hint=f"Did you mean {close[0]}?" if close else f"Known are {', '.join(known)}."
    )


def _required(kind: Any) -> Any:
    if get_origin(kind) is UnionType:
        return next(member for member in get_args(kind) if member is not NoneType)
    return kind


def _from_text(text: str, kind: Any) -> object:
    """The value that a variable spells, or the text itself for `_checked` to refuse."""
    kind = _required(kind)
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


def _checked(value: Any, kind: Any, where: str) -> object:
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
    elif kind in (int, float):
        valid = type(value) in (int, kind) and 0 < value < math.inf
        wanted = "a whole number above 0" if kind is int else "a number above 0"
    else:
        valid, wanted = type(value) is kind, "true or false" if kind is bool else "text in quotes"
    if not valid:  # The value is not repeated, since it may be a secret.
        raise BadInput(f"{where} has an unusable value", hint=f"It must be {wanted}.")
    return tuple(value) if shape is tuple else value
