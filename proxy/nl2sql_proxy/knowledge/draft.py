"""Merges what the sources give with the file in force, and writes the draft."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import tomlkit

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.knowledge.entries import stemmed
from nl2sql_engine.question import canonical
from nl2sql_proxy.knowledge.entries import (
    ENTRY_TYPES,
    ColumnEntry,
    ExampleEntry,
    FileEntry,
    Instructions,
    JoinEntry,
    MetricEntry,
    TableEntry,
    TermEntry,
)
from nl2sql_proxy.knowledge.file import (
    VERSION,
    as_toml,
    keys_of,
    read_stored,
    toml_value,
    with_plain_entries,
)
from nl2sql_proxy.knowledge.formulas import part_names
from nl2sql_proxy.knowledge.proposals import Proposal
from nl2sql_proxy.knowledge.sources.collection import Collection
from nl2sql_proxy.knowledge.sources.comments_and_views import COMMENTS

_NAMING_KEYS = ("name", "question", "from", "to")


@dataclass
class Item:
    """One entry of the draft."""

    origin: str
    entry: FileEntry
    in_force: FileEntry | None = None
    """The entry as the file in force has it."""
    comments: list[str] = field(default_factory=list)


class Draft:
    """A knowledge file in the making. What the file in force says is kept as it is."""

    def __init__(self, in_force: str, collection: Collection) -> None:
        self._text = with_plain_entries(in_force)
        self._collection = collection
        self._items: dict[Hashable, Item] = {}
        self._proposed = ""
        for label, entry in read_stored(self._text).entries.items():
            key = self._identity(entry)
            # A question may have an example for each role.
            self._items[label if key in self._items else key] = Item(label, entry, entry)

    async def merge(self) -> None:
        """Takes in the sources' entries that pass the check. An earlier source wins a conflict."""
        for origin, entry in self._collection.entries:
            if known := self._items.get(key := self._identity(entry)):
                self._complete(known, entry, origin)
            else:
                self._items[key] = Item(origin, entry)
        self._drop_metrics_on_other_parts()
        self._drop_shared_synonyms()
        reported: set[Hashable] = set()
        # A metric that is dropped takes with it those that build on it, so the check is repeated.
        while failed := [pair for pair in await self._failures() if pair[0] not in reported]:
            for key, reason in failed:
                item = self._items[key]
                if item.in_force:
                    reason = f"it is in force and has been kept, but {reason}"
                    item.entry = item.in_force
                    reported.add(key)
                else:
                    del self._items[key]
                self._collection.leave_out(item.origin, reason)

    async def propose(self, proposals: Iterable[Proposal]) -> None:
        """Adds rules as comments. Each passes the check if its comment signs are taken away."""
        taken = {
            (i.entry.kind, stemmed(p)) for i in self._items.values() for p in _phrases(i.entry)
        }
        for entry, evidence in proposals:
            known, claim = self._items.get(self._identity(entry)), None
            if isinstance(entry, MetricEntry):
                claim = entry.kind, stemmed(entry.name)
            if claim in taken or (await self._collection.checker.check({"": entry})).problems:
                continue
            lines = as_toml([entry]).strip().splitlines()
            if known:  # Only a filter or values can be added, and only within the entry.
                key = "filter" if isinstance(entry, TableEntry) else "values"
                if key in keys_of(known.entry) or key not in keys_of(entry):
                    continue
                lines = lines[2:]
            if all(f"# {line}" in self._text for line in lines):
                continue
            comments = [f"# Observed in {evidence}:", *lines]
            if known:
                known.comments += comments
            else:
                self._proposed += "\n" + "".join(f"# {line}\n" for line in comments)
            taken |= {claim} if claim else set()

    def text(self) -> str:
        document = tomlkit.parse(self._text)
        document["version"] = VERSION
        added = ""
        for kind in (Instructions.kind, *ENTRY_TYPES):
            items = [item for item in self._items.values() if item.entry.kind == kind]
            for number, item in enumerate(items):
                if isinstance(item.entry, Instructions):
                    if item.entry != item.in_force:
                        listed = tomlkit.item(list(item.entry.instructions))
                        document["instructions"] = listed.multiline(True)
                elif item.in_force:
                    _update(document[kind][number], item)
                else:
                    added += as_toml([item.entry])
                    added += "".join(f"# {line}\n" for line in item.comments)
        return document.as_string() + added + self._proposed

    def _identity(self, entry: FileEntry) -> Hashable:
        names = self._collection.checker.names
        try:
            match entry:
                case TableEntry():
                    return names.tables.find(entry.name)
                case ColumnEntry():
                    return names.columns.find(entry.name)
                case JoinEntry():
                    return tuple(map(names.columns.find, (*entry.from_, *entry.to)))
                case TermEntry() | MetricEntry():
                    return entry.kind, stemmed(entry.name)
                case ExampleEntry():
                    return entry.kind, canonical(entry.question)
                case Instructions():
                    return entry.kind
        except BadInput:  # It is in force, and names what is gone.
            return repr(entry)

    def _complete(self, known: Item, other: FileEntry, origin: str) -> None:
        """Gives an entry the keys that it lacks, and lists each that is already taken."""
        own, fixed = keys_of(known.entry), keys_of(known.in_force) if known.in_force else {}
        if own.get("sql") != keys_of(other).get("sql"):
            where = " of the file in force" if known.in_force else ""
            reason = f"{known.origin}{where} defines the same in another way, and has been kept"
            self._collection.leave_out(origin, reason)
            return
        changes: dict[str, Any] = {}
        for key, value in keys_of(other).items():
            if key in _NAMING_KEYS or (not value and key != "deprecated"):
                continue
            if key not in own or (not own[key] and key != "deprecated"):
                changes[key] = value
            elif key in ("synonyms", "instructions"):
                changes[key] = tuple(dict.fromkeys([*own[key], *value]))
            elif _is_within(value, own[key]):
                continue
            elif key == "description" and not fixed.get(key) and other.kind in ("table", "column"):
                changes[key] = f"{own[key].rstrip('.')}. {value}"
            elif origin != COMMENTS:
                self._collection.leave_out(origin, f"{known.origin} has another {key}")
        known.entry = replace(known.entry, **changes)

    def _drop_metrics_on_other_parts(self) -> None:
        """Drops each new metric that builds on a name which has gone to another definition."""
        given = [entry for _, entry in self._collection.entries if isinstance(entry, MetricEntry)]
        kept = {key: keys_of(item.entry).get("sql") for key, item in self._items.items()}
        lost = {stemmed(each.name) for each in given if kept[self._identity(each)] != each.sql}
        for key, item in list(self._items.items()):
            if isinstance(item.entry, MetricEntry) and not item.in_force:
                parts = [name for name in part_names(item.entry.sql) if stemmed(name) in lost]
                if parts:
                    self._collection.leave_out(item.origin, f"{parts[0]} means another metric here")
                    del self._items[key]

    def _drop_shared_synonyms(self) -> None:
        """Takes from terms and metrics the synonyms that would mean two of them."""
        items = [item for item in self._items.values() if _phrases(item.entry)]
        owners: dict[tuple[str, tuple[str, ...]], Item] = {}
        for item in items:
            for phrase in _phrases(item.in_force) if item.in_force else _phrases(item.entry)[:1]:
                owners.setdefault((item.entry.kind, stemmed(phrase)), item)
        for item in items:
            assert isinstance(item.entry, TermEntry | MetricEntry)
            for synonym in item.entry.synonyms or ():
                owner = owners.setdefault((item.entry.kind, stemmed(synonym)), item)
                if owner is not item:
                    reason = f'its synonym "{synonym}" already means {_phrases(owner.entry)[0]}'
                    self._collection.leave_out(item.origin, reason)
                    kept = tuple(each for each in item.entry.synonyms or () if each != synonym)
                    item.entry = replace(item.entry, synonyms=kept)

    async def _failures(self) -> list[tuple[Hashable, str]]:
        keys = {f"{item.origin} ({n})": key for n, (key, item) in enumerate(self._items.items())}
        entries = {label: self._items[key].entry for label, key in keys.items()}
        outcome = await self._collection.checker.check(entries)
        return [(keys[label], error.message) for label, error in outcome.problems.items()]


def _phrases(entry: FileEntry) -> list[str]:
    is_definition = isinstance(entry, TermEntry | MetricEntry)
    keys = keys_of(entry) if is_definition else {}
    return [keys["name"], *keys.get("synonyms", ())] if keys else []


def _is_within(value: Any, own: Any) -> bool:
    """True if a value says nothing that an entry's own does not."""
    if isinstance(value, dict):
        return all(code in own and meaning in ("", own[code]) for code, meaning in value.items())
    if isinstance(value, str):
        return " ".join(value.split()).rstrip(".") in " ".join(own.split())
    return bool(value == own)


def _update(table: Any, item: Item) -> None:
    assert item.in_force
    before = keys_of(item.in_force)
    for key, value in keys_of(item.entry).items():
        if before.get(key) != value:
            table[key] = toml_value(key, value)
    for line in item.comments:
        table.add(tomlkit.comment(line))
