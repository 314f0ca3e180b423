"""The form of a knowledge file. docs/teaching.md explains each key."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_engine.memory.pins import EVERYONE, Pin
from nl2sql_engine.question import canonical, clean_question
from nl2sql_proxy.setting_values import checked, unknown_name
from nl2sql_proxy.toml_file import read_toml

VERSION = 1
HEADER = f"version = {VERSION}\n"

_DESCRIBED = {"description": str, "synonyms": tuple[str, ...]}
_REQUIRED: dict[str, dict[str, object]] = {
    "table": {"name": str},
    "column": {"name": str},
    "metric": {"name": str, "sql": str},
    "join": {"from": tuple[str, ...], "to": tuple[str, ...]},
    "example": {"question": str, "sql": str},
}
_OPTIONAL = {"join": {}, "example": {"roles": tuple[str, ...]}}


@dataclass(frozen=True)
class Written:
    """An entry as the file has it."""

    kind: str
    fields: dict[str, Any]
    number: int = 0

    def __str__(self) -> str:
        name = self.fields.get(next(iter(_REQUIRED[self.kind])), "")
        name = ", ".join(map(str, name)) if isinstance(name, list | tuple) else name
        return f"[[{self.kind}]] {self.number}" + f' "{name}"' * bool(name)

    def problem(self, error: Nl2sqlError) -> str:
        return f"{self}: {error.message}. {error.hint}".strip()


def read_file(file: Path) -> tuple[str, list[Written], list[str]]:
    """Its text, its well-formed entries, and what is wrong with each of the others."""
    text, content = read_toml(file)
    version = content.pop("version", None)
    if type(version) is not int or version != VERSION:
        is_newer = type(version) is int and version > VERSION
        raise BadInput(
            f"{file} is {'of a newer release' if is_newer else 'no knowledge file'}",
            hint="Upgrade nl2sql." if is_newer else f"Begin it with the line {HEADER.strip()}",
        )
    entries, problems = [], []
    for entry in _entries(file, content):
        try:
            entries.append(Written(entry.kind, _typed(entry), entry.number))
        except BadInput as error:
            problems.append(entry.problem(error))
    return text, entries, problems


def as_text(entries: Iterable[Written]) -> str:
    """To follow the header, or the last entry of a file."""
    return "".join(f"\n[[{entry.kind}]]\n{tomli_w.dumps(entry.fields)}" for entry in entries)


def with_examples(text: str, in_force: Sequence[Pin]) -> str:
    """The file, brought up to date. It keeps its comments unless one of its examples is not."""
    content = tomllib.loads(text)
    pins = {(canonical(pin.question), pin.published_to): pin for pin in in_force}
    examples, is_intact = [], True
    for example in content.get("example", []):
        roles = _typed(Written("example", example)).get("roles", [EVERYONE])
        question = canonical(clean_question(example["question"], len(example["question"])))
        left = [
            r for r in roles if (question, r) in pins and pins[question, r].origin == "knowledge"
        ]
        is_intact &= len(left) == len(roles)
        examples += [example | {"roles": left}] * bool(left)
    published = [
        {"question": pin.question, "sql": pin.sql, "roles": [pin.published_to]}
        for pin in in_force
        if pin.origin == "published"
    ]
    if is_intact and not (published and re.search(r"(?m)^\s*example\s*=", text)):
        return text + as_text(Written("example", example) for example in published)
    content |= {"example": examples + published}
    return HEADER + as_text(Written(kind, e) for kind in _REQUIRED for e in content.get(kind, ()))


def _entries(file: Path, content: dict[str, Any]) -> Iterator[Written]:
    for kind, entries in content.items():
        if kind not in _REQUIRED:
            known = [f"[[{name}]]" for name in _REQUIRED]
            raise unknown_name(f"{file}: {kind} is no kind of entry", kind, known)
        if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
            raise BadInput(f"{file}: {kind} is not a list of entries", hint=f"Write [[{kind}]].")
        yield from (Written(kind, entry, number) for number, entry in enumerate(entries, 1))


def _typed(entry: Written) -> dict[str, Any]:
    required = _REQUIRED[entry.kind]
    kinds = {**required, **_OPTIONAL.get(entry.kind, _DESCRIBED)}
    fields: dict[str, Any] = {}
    for key, value in entry.fields.items():
        if key not in kinds:
            raise unknown_name(f"it cannot have {key}", key, kinds)
        is_lone_item = kinds[key] is not str and isinstance(value, str)
        checked([value] if is_lone_item else value, kinds[key], key)
        texts = [text.strip() for text in ([value] if isinstance(value, str) else value)]
        if any("\0" in text for text in texts) or (key == "roles" and not (texts and all(texts))):
            raise BadInput(f"{key} has an unusable value", hint="Correct it, or leave it out.")
        fields[key] = texts[0] if kinds[key] is str else tuple(filter(None, texts))
    for key in (key for key in required if not fields.get(key)):
        raise BadInput(f"it has no {key}", hint=f'Add {key} = "..." to it.')
    return fields
