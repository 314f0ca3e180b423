"""Reads and writes knowledge files."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_engine.memory.pins import EVERYONE, Pin
from nl2sql_engine.question import canonical, clean_question
from nl2sql_proxy.config.toml_file import read_toml
from nl2sql_proxy.config.validation import key_types, unknown_name, validate
from nl2sql_proxy.knowledge.entries import ENTRY_TYPES, ExampleEntry, FileEntry, Instructions

VERSION = 2
HEADER = f"version = {VERSION}\n"


@dataclass
class KnowledgeFile:
    """A knowledge file that has been read, but not yet checked against the database."""

    text: str
    entries: dict[str, FileEntry] = field(default_factory=dict)
    """The well-formed entries, by the label that messages use, such as `[[table]] 2 "orders"`."""
    problems: list[str] = field(default_factory=list)
    """What is wrong with each of the other entries."""


def read_file(path: Path) -> KnowledgeFile:
    return _read(path, *read_toml(path))


def read_stored(text: str) -> KnowledgeFile:
    return _read(Path("the file in force"), text, tomllib.loads(text))


def _read(path: Path, text: str, content: dict[str, Any]) -> KnowledgeFile:
    version = content.pop("version", None)
    if type(version) is not int or not 1 <= version <= VERSION:
        is_newer = type(version) is int and version > VERSION
        raise BadInput(
            f"{path} is {'of a newer release' if is_newer else 'no knowledge file'}",
            hint="Upgrade nl2sql." if is_newer else f"Begin it with the line {HEADER.strip()}",
        )
    file = KnowledgeFile(text)
    if "instructions" in content:
        given = {"instructions": content.pop("instructions")}
        file.entries["instructions"] = validate(Instructions, given, where=f"{path}: ")
    for kind, number, keys in _tables(path, content):
        label = _label(kind, number, keys)
        try:
            if "instructions" in keys:
                raise BadInput("it cannot have instructions", hint="Put them before any [[entry]].")
            file.entries[label] = validate(ENTRY_TYPES[kind], keys, unknown="it cannot have {}")
        except BadInput as error:
            file.problems.append(describe_problem(label, error))
    return file


def describe_problem(label: str, error: Nl2sqlError) -> str:
    return f"{label}: {error.message}. {error.hint}".strip()


def as_toml(entries: Iterable[FileEntry]) -> str:
    """Writes entries so that they can follow the header, or the last entry of a file."""
    return "".join(_table_text(entry.kind, keys_of(entry)) for entry in entries)


def with_examples(text: str, in_force: Sequence[Pin]) -> str:
    """Brings the examples of a file up to date with the pins that are in force.

    The file keeps its comments, unless one of its own examples has to be changed or removed.
    """
    content = tomllib.loads(text)
    from_file = {
        (canonical(pin.question), pin.published_to) for pin in in_force if pin.origin == "knowledge"
    }
    examples, is_intact = [], True
    for keys in content.get("example", []):
        roles = validate(ExampleEntry, keys).roles or [EVERYONE]
        question = canonical(clean_question(keys["question"], len(keys["question"])))
        left = [role for role in roles if (question, role) in from_file]
        is_intact &= len(left) == len(roles)
        if left:
            examples.append(keys | {"roles": left})
    published = [
        ExampleEntry(question=pin.question, sql=pin.sql, roles=(pin.published_to,))
        for pin in in_force
        if pin.origin == "published"
    ]
    has_inline_examples = re.search(r"(?m)^\s*example\s*=", text)  # No [[example]] may follow.
    if is_intact and not (published and has_inline_examples):
        return text + as_toml(published)
    return _rewritten(content | {"example": examples}) + as_toml(published)


def with_plain_entries(text: str) -> str:
    """Returns a file to which entries can be added, as none can to `table = [{...}]`."""
    has_inline_entries = re.search(rf"(?m)^\s*({'|'.join(ENTRY_TYPES)})\s*=", text)
    return _rewritten(tomllib.loads(text)) if has_inline_entries else f"{text.rstrip()}\n"


def _rewritten(content: Mapping[str, Any]) -> str:
    top = {key: value for key, value in content.items() if key not in ENTRY_TYPES}
    entries = (_table_text(kind, keys) for kind in ENTRY_TYPES for keys in content.get(kind, ()))
    return tomlkit.dumps(top) + "".join(entries)


def _tables(path: Path, content: dict[str, Any]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yields the kind, the number within that kind and the keys of each entry."""
    for kind, entries in content.items():
        if kind not in ENTRY_TYPES:
            known = ["instructions", *(f"[[{name}]]" for name in ENTRY_TYPES)]
            raise unknown_name(f"{path}: {kind} is no kind of entry", kind, known)
        if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
            raise BadInput(f"{path}: {kind} is not a list of entries", hint=f"Write [[{kind}]].")
        for number, keys in enumerate(entries, 1):
            yield kind, number, keys


def _label(kind: str, number: int, keys: Mapping[str, object]) -> str:
    first_key = next(iter(key_types(ENTRY_TYPES[kind])))
    value = keys.get(first_key, "")
    name = ", ".join(map(str, value)) if isinstance(value, list) else str(value).strip()
    return f'[[{kind}]] {number} "{name}"' if name else f"[[{kind}]] {number}"


def keys_of(entry: FileEntry) -> dict[str, Any]:
    given = {name: value for name, value in asdict(entry).items() if value is not None}
    return {name.removesuffix("_"): value for name, value in given.items()}


def toml_value(key: str, value: Any) -> Any:
    """Returns a key's value in the shortest form that reads back the same."""
    if key == "deprecated":
        return True if value == "" else value
    if isinstance(value, Mapping):
        inline = tomlkit.inline_table()
        inline.update(value)
        return inline if any(value.values()) else list(value)
    if isinstance(value, str) and "\n" in value and "\r" not in value:
        return tomlkit.string(value.strip(), multiline=True)
    return value


def _table_text(kind: str, keys: Mapping[str, object]) -> str:
    values = {key: toml_value(key, value) for key, value in keys.items()}
    return f"\n[[{kind}]]\n{tomlkit.dumps(values)}"
