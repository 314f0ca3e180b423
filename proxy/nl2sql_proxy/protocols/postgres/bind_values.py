"""The types of the bind parameters that bring a template's values, and those values as text."""

import re
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.parameters import Parameter, as_list
from nl2sql_proxy.protocols.postgres.messages import Bind
from nl2sql_proxy.statements.statement import Bound

UNSPECIFIED = (0, 705)
_EPOCH = datetime(2000, 1, 1)
_TEXTS = (0, 18, 19, 25, 114, 705, 1042, 1043)
_TYPES = {
    "integer": 20,
    "number": 1700,
    "date": 1082,
    "timestamp": 1114,
    "timestamptz": 1184,
    "boolean": 16,
}
_ARRAYS = {
    16: 1000, 20: 1016, 21: 1005, 23: 1007, 25: 1009, 700: 1021, 701: 1022, 1042: 1014,
    1043: 1015, 1082: 1182, 1114: 1115, 1184: 1185, 1700: 1231, 2950: 2951,
}  # fmt: skip


def _signed(raw: bytes) -> int:
    return int.from_bytes(raw, signed=True)


def _numeric(raw: bytes) -> str:
    count, weight, sign, _ = struct.unpack_from("!hhHh", raw)
    digits = "".join(f"{group:04}" for group in struct.unpack_from(f"!{count}h", raw, 8))
    number = Decimal(f"{({0: '', 0x4000: '-'})[sign]}{digits or 0}e{4 * (weight + 1 - count)}")
    return re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", f"{number:f}")


def _timestamp(raw: bytes) -> str:
    return str(_EPOCH + timedelta(microseconds=_signed(raw)))


_FROM_BINARY: Mapping[int, Callable[[bytes], object]] = {
    16: lambda raw: "true" if _signed(raw) else "false",
    **dict.fromkeys([20, 21, 23, 26], _signed),
    700: lambda raw: f"{struct.unpack('!f', raw)[0]:.7g}",
    701: lambda raw: struct.unpack("!d", raw)[0],
    1700: _numeric,
    1082: lambda raw: _EPOCH.date() + timedelta(_signed(raw)),
    1114: _timestamp,
    1184: lambda raw: f"{_timestamp(raw)}+00",
    2950: lambda raw: UUID(bytes=raw),
}


def with_inferred(declared: Sequence[int], parameters: Mapping[int, Parameter]) -> list[int]:
    """Returns the types, with that of its template for each which the client left open."""
    types = [*declared, *[0] * (max(parameters, default=0) - len(declared))]
    for number, parameter in parameters.items():
        if number > 0 and types[number - 1] in UNSPECIFIED:
            oid = _TYPES.get(parameter.kind, 25)
            types[number - 1] = _ARRAYS[oid] if parameter.is_list else oid
    return types


def read_bound(
    bind: Bind, types: Sequence[int], numbers: Collection[int], codec: str
) -> list[Bound]:
    """Returns the values, with those of these numbers as text or as a list."""
    bound: list[Bound] = list(bind.values)
    for place, (raw, oid) in enumerate(zip(bind.values, types, strict=False)):
        formats = bind.formats
        is_binary = formats[place] if place < len(formats) else formats[:1] and formats[0]
        if raw is None or place + 1 not in numbers or oid in _TEXTS:
            continue
        try:
            if oid in _ARRAYS.values() and is_binary:
                bound[place] = _binary_array(raw, codec)
            elif oid in _ARRAYS.values() and isinstance(items := as_list(raw.decode(codec)), tuple):
                bound[place] = items
            elif is_binary:
                bound[place] = str(_FROM_BINARY[oid](raw)).encode()
        except (ArithmeticError, LookupError, ValueError, struct.error):
            raise BadInput(
                f"parameter ${place + 1} cannot be read as its type ({oid})",
                hint="Send it as text.",
            ) from None
    return bound


def _binary_array(raw: bytes, codec: str) -> Bound:
    dimensions, _, oid = struct.unpack_from("!iii", raw)
    if dimensions > 1:
        raise ValueError(dimensions)
    items: list[str | None] = []
    position = 12 + 8 * dimensions
    while position < len(raw):
        (size,) = struct.unpack_from("!i", raw, position)
        item = raw[position + 4 : (position := position + 4 + max(size, 0))]
        if size < 0:
            items.append(None)
        else:
            items.append(item.decode(codec) if oid in _TEXTS else str(_FROM_BINARY[oid](item)))
    return tuple(items)
