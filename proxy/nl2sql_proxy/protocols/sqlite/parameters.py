"""Converts a client's bound parameters into the values that SQLite stores."""

import re
import struct
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from nl2sql_catalog.errors import BadInput, NotSupported
from nl2sql_proxy.protocols.sqlite.pg_types import EPOCH, NEGATIVE, NUMERIC_BASE

Value = int | float | str | bytes | None

_TRUTHS = {
    **dict.fromkeys(["t", "true", "on", "yes", "y", "1"], 1),
    **dict.fromkeys(["f", "false", "off", "no", "n", "0"], 0),
}
_TEXTS = (18, 19, 25, 114, 705, 1042, 1043)


def _number(text: str) -> int | float:
    return int(text) if re.fullmatch(r"\s*[-+]?\d{1,19}\s*", text) else float(text)


def _moment(text: str) -> str:
    """Converts a date or time. JDBC adds its time zone even to a date."""
    return re.sub(r"(?<=[ :]\d\d)(\.0+)?[-+]00(:00)?$| [-+]\d\d(:\d\d)?$", "", text)


def _date_and_time(text: str) -> str:
    return re.sub(r"^\d{4}-\d\d-\d\d$", r"\g<0> 00:00:00", _moment(text))


def _bytes(text: str) -> bytes:
    return bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode()


def _signed(raw: bytes) -> int:
    return int.from_bytes(raw, signed=True)


def _numeric(raw: bytes) -> int | float:
    count, weight, sign, _ = struct.unpack_from("!hhHh", raw)
    if sign not in (0, NEGATIVE):
        raise ValueError(sign)
    groups = enumerate(struct.unpack_from(f"!{count}h", raw, 8))
    size = sum(group * Decimal(NUMERIC_BASE) ** (weight - place) for place, group in groups)
    return _number(f"{'-' if sign else ''}{Decimal(size).normalize():f}")


def _timestamp(raw: bytes) -> str:
    return str(EPOCH + timedelta(microseconds=_signed(raw)))


# By type, how to read its text and its binary form.
_READERS: dict[int, tuple[Callable[[str], Value], Callable[[bytes], Value]]] = {
    16: (lambda text: _TRUTHS[text.lower()], _signed),
    17: (_bytes, bytes),
    **dict.fromkeys([20, 21, 23, 26], (int, _signed)),
    700: (float, lambda raw: struct.unpack("!f", raw)[0]),
    701: (float, lambda raw: struct.unpack("!d", raw)[0]),
    1700: (_number, _numeric),
    1082: (_moment, lambda raw: str(EPOCH.date() + timedelta(_signed(raw)))),
    **dict.fromkeys([1114, 1184], (_date_and_time, _timestamp)),
    2950: (str, lambda raw: str(UUID(bytes=raw))),
}


def read_parameter(raw: bytes | None, oid: int, codec: str, *, binary: bool) -> Value:
    if raw is None:
        return None
    if binary and oid not in _READERS and oid not in _TEXTS:
        raise NotSupported(f"SQLite has no type for a parameter of type {oid}", hint="Send text.")
    try:
        if oid not in _READERS:
            return raw.decode(codec)
        value = _READERS[oid][1](raw) if binary else _READERS[oid][0](raw.decode(codec))
        if value != value:  # SQLite has no NaN.
            raise ValueError(value)
    except (ValueError, LookupError, ArithmeticError, struct.error):
        raise BadInput(
            f"a parameter or cast text is not a valid value of its type ({oid})",
            hint="Write $1::text to send it as it is.",
            sqlstate="22P02",
        ) from None
    return float(value) if isinstance(value, int) and value.bit_length() > 63 else value
