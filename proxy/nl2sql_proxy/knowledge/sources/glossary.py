"""Drafts terms from a glossary in CSV or xlsx."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile

import openpyxl

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.words import split_words
from nl2sql_lab.evaluation.records import Record, field_name, read_records
from nl2sql_proxy.knowledge.entries import TermEntry
from nl2sql_proxy.knowledge.sources.collection import Collection

NAMES = ("term", "business_term", "term_name", "name", "metric", "kpi", "concept", "word")
DEFINITIONS = ("definition", "business_definition", "description", "meaning", "explanation")
SYNONYMS = ("synonyms", "synonym", "aliases", "alias", "also_known_as", "aka", "abbreviation")
_HEADER_HINT = 'Give it a header row with "term" and "definition", and a row for each term.'
_WITH_BRACKETS = re.compile(r"(.+?)\s*\((.+)\)").fullmatch


def add_glossary(file: Path, collection: Collection) -> None:
    is_workbook = file.suffix.lower() in (".xlsx", ".xlsm")
    try:
        lists = (
            list(_sheets(file, collection)) if is_workbook else [read_records(file, DEFINITIONS)]
        )
    except BadInput as error:
        error.hint = _HEADER_HINT if "no column" in error.message else error.hint
        raise
    if not sum(_add_terms(records, file, collection) for records in lists):
        raise BadInput(f"{file} has no terms with definitions", hint=_HEADER_HINT)


def _add_terms(records: Sequence[Record], file: Path, collection: Collection) -> bool:
    """Adds the rows under one header. Returns False if they are no terms."""
    filled = {name for record in records for name in record.fields if record.text(name)}
    if filled.isdisjoint(NAMES) or filled.isdisjoint(DEFINITIONS):
        return False
    # Of two columns that could hold the same, such as "term" and "name", the first counts.
    name, definition = (next(filter(filled.__contains__, own)) for own in (NAMES, DEFINITIONS))
    for other in sorted(filled - {name, definition, *SYNONYMS}):
        collection.leave_out(str(file), f'the column "{other}" has no place in a term')
    for record in records:
        if not (record.text(name) and record.text(definition)):
            collection.leave_out(record.place, "the row lacks a term or a definition")
            continue
        term, *synonyms = _with_abbreviation(" ".join(record.text(name).split()))
        for column in SYNONYMS:
            synonyms += filter(None, map(str.strip, re.split(r"[,;|\n]", record.text(column))))
        description = " ".join(record.text(definition).split())
        entry = TermEntry(name=term, description=description, synonyms=tuple(synonyms) or None)
        collection.add(record.place, entry)
    return True


def _with_abbreviation(term: str) -> list[str]:
    """Splits "Net promoter score (NPS)", but not "Revenue (net)"."""
    if found := _WITH_BRACKETS(term):
        long, short = sorted(found.groups(), key=len, reverse=True)
        if "".join(word[0] for word in split_words(long)) == short.lower():
            return list(found.groups())
    return [term]


def _sheets(file: Path, collection: Collection) -> Iterator[list[Record]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which we ignore.
            workbook = openpyxl.load_workbook(file, data_only=True)
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError):
        raise BadInput(
            f"cannot read {file} as a workbook", hint="Save it as xlsx with no password, or as CSV."
        ) from None
    for sheet in workbook.worksheets:
        header: list[str] = []
        records = []
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = ["" if cell is None else str(cell).strip() for cell in row]
            names = list(map(field_name, cells))
            if not (set(names).isdisjoint(DEFINITIONS) or set(names).isdisjoint(NAMES)):
                header = names
            elif header and any(cells):
                place = f"{file}, sheet {sheet.title}, row {number}"
                records.append(Record(place, dict(zip(header, cells, strict=False))))
        if header and sheet.sheet_state == "visible":
            yield records
        else:
            reason = "it is hidden" if header else "it has no header of a glossary"
            collection.leave_out(f"{file}, sheet {sheet.title}", reason)
