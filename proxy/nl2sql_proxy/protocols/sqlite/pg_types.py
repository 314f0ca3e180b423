"""The PostgreSQL types under which SQLite's values travel, in text and in binary."""

import math
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from nl2sql_proxy.databases.values import as_text

EPOCH = datetime(2000, 1, 1)
NUMERIC_BASE, NEGATIVE = 10_000, 0x4000
_DATE = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True, eq=False)
class PgType:
    """A PostgreSQL type, with the functions that write SQLite's values as it."""

    name: str
    oid: int
    fits: Callable[[Any], bool]
    text: Callable[[Any], str]
    binary: Callable[[Any], bytes] | None
    """The function for the binary format, or None if that is the same as the text."""


def _is_moment(pattern: str) -> Callable[[object], bool]:
    matches = re.compile(pattern, re.ASCII).fullmatch

    def fits(value: object) -> bool:
        with suppress(ValueError):
            return bool(type(value) is str and matches(value) and datetime.fromisoformat(value))
        return False

    return fits


def _decimal(value: float) -> Decimal:
    """Rounds to the 15 digits that SQLite keeps. The rest is the noise of binary fractions."""
    return Decimal(value if type(value) is int else f"{value:.15g}")


def _numeric(value: float) -> bytes:
    whole, _, fraction = f"{abs(_decimal(value)):f}".partition(".")
    digits = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
    groups = [int(digits[start : start + 4]) for start in range(0, len(digits), 4)]
    weight = (len(whole) - 1) // 4
    while groups and not groups[0]:
        groups, weight = groups[1:], weight - 1
    head = len(groups), weight * bool(groups), NEGATIVE * (value < 0), len(fraction)
    return struct.pack(f"!4h{len(groups)}h", *head, *groups)


def _float(value: float) -> str:
    return repr(float(value)).replace("inf", "Infinity").removesuffix(".0")


def _since_epoch(value: str, unit: timedelta) -> int:
    return (datetime.fromisoformat(value) - EPOCH) // unit


TEXT = PgType("text", 25, lambda _: True, lambda value: as_text(value) or "", None)
BIGINT = PgType("bigint", 20, lambda value: type(value) is int, str, struct.Struct("!q").pack)
DOUBLE = PgType(
    "double precision",
    701,
    lambda value: type(value) is float or (type(value) is int and float(value) == value),
    _float,
    struct.Struct("!d").pack,
)
NUMERIC = PgType(
    "numeric",
    1700,
    lambda value: type(value) in (int, float) and math.isfinite(value),
    lambda value: f"{_decimal(value):f}",
    _numeric,
)
BOOLEAN = PgType(
    "boolean",
    16,
    lambda value: type(value) is int and value in (0, 1),
    "ft".__getitem__,
    lambda value: bytes([value]),
)
BYTEA = PgType("bytea", 17, lambda value: type(value) is bytes, TEXT.text, bytes)
DATE = PgType(
    "date",
    1082,
    _is_moment(rf"{_DATE}([ T]00:00:00(\.0+)?)?"),
    lambda value: str(date.fromisoformat(value[:10])),
    lambda value: struct.pack("!i", _since_epoch(value, timedelta(days=1))),
)
TIMESTAMP = PgType(
    "timestamp",
    1114,
    _is_moment(rf"{_DATE}([ T]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?)?"),
    lambda value: str(datetime.fromisoformat(value)),
    lambda value: struct.pack("!q", _since_epoch(value, timedelta(microseconds=1))),
)
BY_VALUE = (BIGINT, DOUBLE, NUMERIC, BYTEA, TEXT)
"""A column whose values do not all fit its own kind gets the first of these that they do."""

_DECLARED = {
    "BOOL": BOOLEAN,
    "DATETIME|TIMESTAMP": TIMESTAMP,
    "DATE": DATE,
    "INT": BIGINT,
    "CHAR|CLOB|TEXT": TEXT,
    "BLOB|BINARY|BYTEA": BYTEA,
    "REAL|FLOA|DOUB": DOUBLE,
    "DEC|NUM|MONEY": NUMERIC,
}


def declared_kind(type: str) -> PgType | None:
    return next((kind for name, kind in _DECLARED.items() if re.search(name, type.upper())), None)
