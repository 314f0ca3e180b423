"""Reads a file of records as people save it: JSON lines, JSON or CSV."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nl2sql_catalog.errors import BadInput

_DELIMITERS = ",;\t|"
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Record:
    """One row or object of a file."""

    place: str
    """Where it stands in the file, for an error's message."""
    fields: dict[str, Any]

    def get(self, *names: str) -> Any:
        """Returns the first of these fields that has a value."""
        return next((self.fields[n] for n in names if self.fields.get(n) not in (None, "")), None)

    def text(self, *names: str) -> str:
        values = (self.fields.get(name) for name in names)
        found = next((v for v in values if type(v) in (str, int, float) and str(v).strip()), "")
        return str(int(found) if isinstance(found, float) and found.is_integer() else found).strip()


def read_text(file: Path) -> str:
    try:
        raw = file.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}", hint="Check the path.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise BadInput(f"{file} is not text in UTF-8", hint="Save it as JSON or CSV, in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_records(file: Path, required: Collection[str]) -> list[Record]:
    """Reads a file. A CSV file's header is the first row with one of the `required` names."""
    text = read_text(file)
    if text.lstrip()[:1] in ("{", "[") or file.suffix.lower() in (".json", ".jsonl"):
        found = _from_json(text, file)
    else:
        found = _from_csv(text, file, required)
    return [Record(at, {field_name(key): v for key, v in fields.items()}) for at, fields in found]


def field_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _from_json(text: str, file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    values, position = [], 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = json.JSONDecoder().raw_decode(text, position)
        except json.JSONDecodeError as error:
            message = f"{file}, line {error.lineno}: not valid JSON ({error.msg})"
            raise BadInput(
                message, hint="Give one object a line, or one list of objects."
            ) from None
        values.append(value)
    for number, value in enumerate(_unwrapped(values[0]) if len(values) == 1 else values, 1):
        if not isinstance(value, dict):
            raise BadInput(
                f"{file}, record {number} is not an object", hint='Write {"question": ...}.'
            )
        yield f"{file}, record {number}", value


def _unwrapped(whole: Any) -> list[Any]:
    if isinstance(whole, list):
        return whole
    if whole and all(isinstance(v, str) and "\t----- bird -----" in v for v in whole.values()):
        by_place = list(whole) == [str(place) for place in range(len(whole))]  # Not by their ids.
        ids = [None if by_place else id for id in whole]
        return [
            {"id": id, "sql": sql.partition("\t----- bird")[0]}
            for id, sql in zip(ids, whole.values(), strict=True)
        ]
    lists = [
        whole[key] for key in ("items", "questions", "data") if isinstance(whole.get(key), list)
    ]
    return lists[0] if lists else [whole]


def _from_csv(
    text: str, file: Path, required: Collection[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _header(lines, file, required)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            place = f"{file}, line {start + 1 + reader.line_num}"
            if any(cell.strip() for cell in row[len(header) :]):
                raise BadInput(
                    f"{place} has more cells than the header",
                    hint=f"Put double quotes around a cell that holds {delimiter!r}.",
                )
            if any(cell.strip() for cell in row) and list(map(field_name, row)) != header:
                yield place, dict(zip(header, row, strict=False))
    except csv.Error as error:
        place = f"{file}, line {start + 1 + reader.line_num}"
        raise BadInput(
            f"{place}: {error}", hint="Inside a quoted cell, double each quote."
        ) from None


def _header(lines: list[str], file: Path, required: Collection[str]) -> tuple[int, str, list[str]]:
    for start, line in enumerate(lines[:50]):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            header = list(
                map(
                    field_name,
                    next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []),
                )
            )
            if set(header).intersection(required):
                if twice := next((n for n in header if n and header.count(n) > 1), None):
                    raise BadInput(f"{file} has two columns named {twice}", hint="Drop one.")
                return start, delimiter, header
    raise BadInput(
        f"{file} has no column named {next(iter(required))}",
        hint="Give JSON, JSON lines, or CSV with a header row.",
    )
