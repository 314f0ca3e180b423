"""Encodes and decodes the messages that we write or look into."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.postgres.framing import Frame
from nl2sql_proxy.wire.buffer import ProtocolError

STATEMENT, PORTAL = b"S", b"P"
NO_PARAMETERS = bytes(6)
"""The end of a Bind with no formats, no values and text results."""


def message(tag: bytes, *parts: bytes) -> bytes:
    return Frame(tag, b"".join(parts)).encode()


SYNC, FLUSH = message(b"S"), message(b"H")
PARSE_COMPLETE, BIND_COMPLETE, CLOSE_COMPLETE = message(b"1"), message(b"2"), message(b"3")
NO_DATA = message(b"n")


def startup(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def query(sql: bytes) -> bytes:
    return message(b"Q", sql, b"\0")


def type_list(types: Sequence[int]) -> bytes:
    return struct.pack(f"!H{len(types)}I", len(types), *types)


def parse(name: bytes, sql: bytes, types: Sequence[int] = ()) -> bytes:
    return message(b"P", name, b"\0", sql, b"\0", type_list(types))


def bind(portal: bytes, statement: bytes, arguments: bytes = NO_PARAMETERS) -> bytes:
    return message(b"B", portal, b"\0", statement, b"\0", arguments)


def describe(kind: bytes, name: bytes) -> bytes:
    return message(b"D", kind, name, b"\0")


def execute(portal: bytes, max_rows: int = 0) -> bytes:
    return message(b"E", portal, b"\0", max_rows.to_bytes(4, signed=True))


def close(kind: bytes, name: bytes) -> bytes:
    return message(b"C", kind, name, b"\0")


def command_complete(tag: bytes) -> bytes:
    return message(b"C", tag, b"\0")


def one_text(value: bytes) -> bytes:
    """A whole result of one row with one text column."""
    column = b"value\0" + struct.pack("!IhIhih", 0, 0, 25, -1, -1, 0)
    row = message(b"D", b"\0\1", len(value).to_bytes(4), value)
    return message(b"T", b"\0\1", column) + row + command_complete(b"SELECT 1")


def ready(status: bytes) -> bytes:
    return message(b"Z", status)


def report(tag: bytes, fields: Mapping[bytes, bytes]) -> bytes:
    """An ErrorResponse or NoticeResponse."""
    filled = (key + text.replace(b"\0", b" ") + b"\0" for key, text in fields.items() if text)
    return message(tag, *filled, b"\0")


def notice(text: bytes) -> bytes:
    return report(b"N", {b"S": b"NOTICE", b"V": b"NOTICE", b"C": b"00000", b"M": text})


class ServerError(Nl2sqlError):
    """An error with all of the protocol's fields."""

    def __init__(self, fields: Mapping[bytes, bytes], codec: str) -> None:
        text = fields.get(b"M", b"").decode(codec, "replace")
        super().__init__(text, sqlstate=fields.get(b"C", b"XX000").decode("ascii", "replace"))
        self.fields = fields


def error(failure: Nl2sqlError, codec: str = "utf-8", severity: bytes = b"ERROR") -> bytes:
    if isinstance(failure, ServerError):
        # The position would point into text that the client never wrote.
        return report(b"E", {**failure.fields, b"P": b""})
    texts = {b"C": failure.sqlstate, b"M": failure.message, b"H": failure.hint}
    fields = {key: text.encode(codec, "replace") for key, text in texts.items()}
    return report(b"E", {b"S": severity, b"V": severity} | fields)


def shape_changed(hint: str) -> ServerError:
    """Drivers know this error by its routine, and prepare the statement again."""
    fields = {b"S": b"ERROR", b"V": b"ERROR", b"C": b"0A000", b"R": b"RevalidateCachedQuery"}
    texts = {
        b"M": b"cached plan must not change result type",
        b"H": hint.encode("ascii", "replace"),
    }
    return ServerError(fields | texts, "ascii")


def fatal(failure: Nl2sqlError) -> bytes:
    return error(failure, severity=b"FATAL")


class Reader:
    def __init__(self, body: bytes) -> None:
        self._body = body
        self._position = 0

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._body) - self._position:
            raise ProtocolError("a message ends too early")
        self._position += count
        return self._body[self._position - count : self._position]

    def rest(self) -> bytes:
        return self._body[self._position :]

    def string(self) -> bytes:
        end = self._body.find(b"\0", self._position)
        return self.take(end + 1 - self._position if end >= 0 else -1)[:-1]

    def integer(self, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), signed=signed)

    def formats(self) -> list[int]:
        return [self.integer(2) for _ in range(self.integer(2))]

    def values(self) -> list[bytes | None]:
        lengths = (self.integer(4, signed=True) for _ in range(self.integer(2)))
        return [None if length == -1 else self.take(length) for length in lengths]


@dataclass(frozen=True)
class Bind:
    portal: bytes
    statement: bytes
    arguments: bytes
    """Formats, values and result formats, as they came."""
    values: Sequence[bytes | None]
    formats: Sequence[int] = ()
    result_formats: Sequence[int] = ()


def read_bind(body: bytes) -> Bind:
    reader = Reader(body)
    portal, statement = reader.string(), reader.string()
    arguments = reader.rest()
    formats, values, result_formats = reader.formats(), reader.values(), reader.formats()
    return Bind(portal, statement, arguments, values, formats, result_formats)


def read_parse_types(body: bytes) -> list[int]:
    reader = Reader(body)
    reader.string(), reader.string()
    return [reader.integer(4) for _ in range(reader.integer(2))]


def read_execute(body: bytes) -> tuple[bytes, int]:
    reader = Reader(body)
    return reader.string(), reader.integer(4, signed=True)


def read_fields(body: bytes) -> dict[bytes, bytes]:
    return {field[:1]: field[1:] for field in body.split(b"\0") if field}


def read_startup(body: bytes) -> dict[bytes, bytes]:
    """As the server reads it: up to the first empty name, and the last of two values counts."""
    words = body[4:].split(b"\0")
    return dict(takewhile(lambda pair: pair[0], zip(words[::2], words[1::2], strict=False)))


def read_shape(body: bytes) -> list[tuple[bytes, int]]:
    """The name and type of each column in a RowDescription."""
    reader = Reader(body)
    columns = ((reader.string(), reader.take(18)) for _ in range(reader.integer(2)))
    return [(name, int.from_bytes(details[6:10])) for name, details in columns]
