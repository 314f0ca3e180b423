"""Reads and writes knowledge files."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_engine.memory.pins import EVERYONE, Pin
from nl2sql_engine.question import canonical, clean_question
from nl2sql_proxy.config.toml_file import read_toml
from nl2sql_proxy.config.validation import key_types, unknown_name, validate
from nl2sql_proxy.knowledge.entries import ENTRY_TYPES, ExampleEntry, FileEntry

VERSION = 1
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
    text, content = read_toml(path)
    version = content.pop("version", None)
    if type(version) is not int or version != VERSION:
        is_newer = type(version) is int and version > VERSION
        raise BadInput(
            f"{path} is {'of a newer release' if is_newer else 'no knowledge file'}",
            hint="Upgrade nl2sql." if is_newer else f"Begin it with the line {HEADER.strip()}",
        )
    file = KnowledgeFile(text)
    for kind, number, keys in _tables(path, content):
        label = _label(kind, number, keys)
        try:
            file.entries[label] = validate(ENTRY_TYPES[kind], keys, unknown="it cannot have {}")
        except BadInput as error:
            file.problems.append(describe_problem(label, error))
    return file


def describe_problem(label: str, error: Nl2sqlError) -> str:
    return f"{label}: {error.message}. {error.hint}".strip()


def as_toml(entries: Iterable[FileEntry]) -> str:
    """Writes entries so that they can follow the header, or the last entry of a file."""
    return "".join(_table_text(entry.kind, _keys(entry)) for entry in entries)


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
    content["example"] = examples
    kept = [_table_text(kind, keys) for kind in ENTRY_TYPES for keys in content.get(kind, ())]
    return HEADER + "".join(kept) + as_toml(published)


def _tables(path: Path, content: dict[str, Any]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yields the kind, the number within that kind and the keys of each entry."""
    for kind, entries in content.items():
        if kind not in ENTRY_TYPES:
            known = [f"[[{name}]]" for name in ENTRY_TYPES]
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


def _keys(entry: FileEntry) -> dict[str, object]:
    given = {name: value for name, value in asdict(entry).items() if value is not None}
    return {name.removesuffix("_"): value for name, value in given.items()}


def _table_text(kind: str, keys: Mapping[str, object]) -> str:
    return f"\n[[{kind}]]\n{tomli_w.dumps(keys)}"
