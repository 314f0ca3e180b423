"""Prints rows as a table, as CSV or as JSON, each as they arrive."""

import csv
import json
import sys
import unicodedata
from collections.abc import AsyncIterable, Sequence

from nl2sql_proxy.api.spreadsheet import NUMBER, for_spreadsheet
from nl2sql_proxy.databases.base import Row
from nl2sql_proxy.logs import printable

ROWS_MEASURED = 1000


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def _cells(row: Row) -> list[str]:
    return [printable(cell or "") for cell in row]


def _print_row(row: Row, widths: Sequence[int]) -> None:
    padded = []
    for cell, width in zip(_cells(row), widths, strict=True):
        padding = " " * (width - _width(cell))
        padded.append(padding + cell if NUMBER.fullmatch(cell) else cell + padding)
    print(f" {' | '.join(padded)}".rstrip())


def print_rows(columns: Sequence[str], rows: Sequence[Row], *, pads_last: bool = True) -> list[int]:
    """Prints a table under its heading, and returns the widths for rows that follow."""
    widths = [max(map(_width, cells)) for cells in zip(*map(_cells, [columns, *rows]), strict=True)]
    if not pads_last:
        widths[-1] = _width(columns[-1])
    _print_row(columns, widths)
    print("+".join("-" * (width + 2) for width in widths))
    for row in rows:
        _print_row(row, widths)
    return widths


async def print_table(columns: Sequence[str], rows: AsyncIterable[Row]) -> None:
    head: list[Row] = []
    widths: list[int] = []
    count = 0
    async for row in rows:
        count += 1
        if widths:
            _print_row(row, widths)
        else:
            head.append(row)
            widths = print_rows(columns, head) if count == ROWS_MEASURED else []
    if not widths:
        print_rows(columns, head)
    print(f"({count} row{'s' if count != 1 else ''})")


async def print_csv(columns: Sequence[str], rows: AsyncIterable[Row]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(map(for_spreadsheet, columns))
    async for row in rows:
        writer.writerow(map(for_spreadsheet, row))


async def print_json(sql: str, columns: Sequence[str], rows: AsyncIterable[Row]) -> None:
    """Prints rows whose cells are JSON already, so that no number loses a digit."""
    print(f'{{"sql": {json.dumps(sql)}, "columns": {json.dumps(columns)}, "rows": [', end="")
    separator = ""
    async for row in rows:
        print(f"{separator}[{', '.join(cell or 'null' for cell in row)}]", end="")
        separator = ", "
    print("]}")
