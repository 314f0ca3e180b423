"""Describes what JSON documents, arrays and composite values hold, from a sample of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic_core import from_json

from nl2sql_catalog.profiling.personal_data import (
    has_personal_content,
    has_personal_names,
    is_personal_name,
    is_value_name,
    names_people,
)
from nl2sql_catalog.schema import ANY_KEY, EACH_ELEMENT, Column, Part

DOCUMENT_CHARACTERS = 2000
MOST_PARTS = 60
DEEPEST = 6
MOST_ELEMENTS = 20_000
MOST_KEYS = 100
FEW_VALUES, MOST_VALUES = 8, 60
LONGEST_VALUE = 60

_IS_FIELD_NAME = re.compile(r"(?!.*\d{3})[@$]?[^\W\d][\w .:-]{0,39}").fullmatch
_IS_MAP_NAME = re.compile(r"(?i:(^|_)(by|per)_)|[a-z](By|Per)[A-Z]|(?i:[^s]s|people|staff)$").search
_MAY_NAME_A_PERSON = re.compile(
    r"(?!.*\b(Name|Date|Time|Id|Type|Code|Number|Status|Amount|Count)$)([A-Z]\S*[a-z.] )+[A-Z]\S+"
).fullmatch
_TYPES = {str: "text", bool: "boolean", int: "number", float: "number"}

Path = tuple[str, ...]


def document(cell: str, characters: int) -> Any:
    """Returns a cell's JSON, or None. A cell that was cut at `characters` gives its start."""
    try:
        return from_json(cell, allow_partial=len(cell) >= characters)
    except ValueError:
        return None


def parts_of(table: str, column: Column, cells: Iterable[str | None]) -> tuple[Part, ...]:
    """Describes the cells of one column, each of which is JSON text."""
    documents = [document(cell, DOCUMENT_CHARACTERS) for cell in cells if cell]
    return tuple(islice(_Describer(table, column).parts((), documents), MOST_PARTS))


@dataclass(frozen=True)
class _Describer:
    table: str
    column: Column

    def parts(self, path: Path, values: Sequence[Any]) -> Iterator[Part]:
        if scalars := [value for value in values if type(value) in _TYPES]:
            yield self._part(path, scalars)
        if len(path) == DEEPEST:
            return
        elements = (element for value in values if isinstance(value, list) for element in value)
        if listed := list(islice(elements, MOST_ELEMENTS)):
            yield from self.parts((*path, EACH_ELEMENT), listed)
        objects = [value for value in values if isinstance(value, dict) and value]
        grouped = self._by_key(path, objects)
        for key, below in grouped.items():
            if is_value_name(key) and not self.column.is_cleared and _names_personal_data(grouped):
                yield Part((*path, key), "text", personal=True)
            else:
                yield from self.parts((*path, key), below)

    def _by_key(self, path: Path, objects: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
        """Groups the objects' values by key, commonest first. Keys that are data count as one."""
        counts = Counter(key for each in objects for key in each)
        is_declared = self.column.nesting == "composite" and not path
        fields = counts.keys() if is_declared else self._fields(path, counts, len(objects))
        grouped = defaultdict(list)
        for each in objects:
            for key, value in each.items():
                grouped[key if key in fields else ANY_KEY].append(value)
        return dict(sorted(grouped.items(), key=lambda item: (-len(item[1]), item[0])))

    def _fields(self, path: Path, counts: Counter[str], objects: int) -> set[str]:
        """Returns the keys that are names of fields, unlike ids, dates or people's names."""
        name = path[-1] if path else self.column.name
        is_map_of_people = names_people(name) and _IS_MAP_NAME(name)
        if len(counts) > MOST_KEYS or is_map_of_people or self._is_personal(path[:-1]):
            return set()
        named = set(filter(_may_name_a_field, counts))
        recurring = {key for key in named if counts[key] > 1}
        if 2 * len(named) < len(counts):
            return {key for key in named if 2 * counts[key] > objects}
        # Among keys that recur, one that is seen once is a rare field. Otherwise it is data.
        return named if objects < 3 or 2 * len(recurring) >= len(counts) else recurring

    def _is_personal(self, path: Path) -> bool:
        names = [
            self.table,
            self.column.name,
            *(k for k in path if k not in (EACH_ELEMENT, ANY_KEY)),
        ]
        return not self.column.is_cleared and any(
            is_personal_name(" ".join(names[:place]), names[place])
            for place in range(2, len(names))
        )

    def _part(self, path: Path, scalars: Sequence[Any]) -> Part:
        kind = " or ".join(sorted({_TYPES[type(value)] for value in scalars}))
        counts = Counter(str(value) for value in scalars if not isinstance(value, bool))
        if self._is_personal(path) or (not self.column.is_cleared and has_personal_content(counts)):
            return Part(path, kind, personal=True)
        most = max(FEW_VALUES, min(MOST_VALUES, counts.total() // 2))
        is_listed = len(counts) <= most and not any(isinstance(value, float) for value in scalars)
        if not is_listed or not all(map(_may_be_listed, counts)):
            return Part(path, kind)
        return Part(path, kind, tuple(sorted(counts, key=lambda value: (-counts[value], value))))


def _may_name_a_field(key: str) -> bool:
    return bool(_IS_FIELD_NAME(key)) and not (
        _MAY_NAME_A_PERSON(key) or has_personal_content([key])
    )


def _may_be_listed(value: str) -> bool:
    """False also for JSON within a text, whose own keys have not been tested."""
    return (
        len(value) <= LONGEST_VALUE and value.isprintable() and value.lstrip()[:1] not in ("{", "[")
    )


def _names_personal_data(grouped: Mapping[str, Sequence[Any]]) -> bool:
    """True for objects such as {"name": "password", "value": ...}."""
    others = (values for key, values in grouped.items() if not is_value_name(key))
    return has_personal_names(
        {value for values in others for value in values if type(value) is str}
    )
