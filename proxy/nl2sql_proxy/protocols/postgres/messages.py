"""Encodes and decodes the messages that we write or look into."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from nl2sql_catalog.databases import withheld
from nl2sql_catalog.databases.postgres.errors import may_quote_value
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.postgres import tags
from nl2sql_proxy.protocols.postgres.framing import Frame

STATEMENT, PORTAL = b"S", b"P"
NO_PARAMETERS = bytes(6)
"""The end of a Bind with no formats, no values and text results."""


class Field:
    """The codes of the fields in an ErrorResponse or a NoticeResponse."""

    LOCAL_SEVERITY = b"S"
    SEVERITY = b"V"
    SQLSTATE = b"C"
    MESSAGE = b"M"
    HINT = b"H"
    POSITION = b"P"
    CONTEXT = b"W"
    ROUTINE = b"R"


def message(tag: bytes, *parts: bytes) -> bytes:
    return Frame(tag, b"".join(parts)).encode()


SYNC, FLUSH = message(tags.SYNC), message(tags.FLUSH)
PARSE_COMPLETE, BIND_COMPLETE, CLOSE_COMPLETE = (
    message(tags.PARSE_COMPLETE),
    message(tags.BIND_COMPLETE),
    message(tags.CLOSE_COMPLETE),
)
NO_DATA = message(tags.NO_DATA)


def startup(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def query(sql: bytes) -> bytes:
    return message(tags.QUERY, sql, b"\0")


def type_list(types: Sequence[int]) -> bytes:
    return struct.pack(f"!H{len(types)}I", len(types), *types)


def parse(name: bytes, sql: bytes, types: Sequence[int] = ()) -> bytes:
    return message(tags.PARSE, name, b"\0", sql, b"\0", type_list(types))


def bind(portal: bytes, statement: bytes, arguments: bytes = NO_PARAMETERS) -> bytes:
    return message(tags.BIND, portal, b"\0", statement, b"\0", arguments)


def describe(kind: bytes, name: bytes) -> bytes:
    return message(tags.DESCRIBE, kind, name, b"\0")


def execute(portal: bytes, max_rows: int = 0) -> bytes:
    return message(tags.EXECUTE, portal, b"\0", max_rows.to_bytes(4, signed=True))


def close(kind: bytes, name: bytes) -> bytes:
    return message(tags.CLOSE, kind, name, b"\0")


def command_complete(tag: bytes) -> bytes:
    return message(tags.COMMAND_COMPLETE, tag, b"\0")


def one_text(value: bytes) -> bytes:
    """Builds a whole result of one row with one text column."""
    column = b"value\0" + struct.pack("!IhIhih", 0, 0, 25, -1, -1, 0)
    row = message(tags.DATA_ROW, b"\0\1", len(value).to_bytes(4), value)
    return message(tags.ROW_DESCRIPTION, b"\0\1", column) + row + command_complete(b"SELECT 1")


def ready(status: bytes) -> bytes:
    return message(tags.READY_FOR_QUERY, status)


def report(tag: bytes, fields: Mapping[bytes, bytes]) -> bytes:
    """Builds an ErrorResponse or a NoticeResponse."""
    filled = (key + text.replace(b"\0", b" ") + b"\0" for key, text in fields.items() if text)
    return message(tag, *filled, b"\0")


def notice(text: bytes) -> bytes:
    return report(
        tags.NOTICE_RESPONSE,
        {
            Field.LOCAL_SEVERITY: b"NOTICE",
            Field.SEVERITY: b"NOTICE",
            Field.SQLSTATE: b"00000",
            Field.MESSAGE: text,
        },
    )


class ServerError(Nl2sqlError):
    """An error with all of the protocol's fields."""

    def __init__(self, fields: Mapping[bytes, bytes], codec: str) -> None:
        text = fields.get(Field.MESSAGE, b"").decode(codec, "replace")
        super().__init__(
            text, sqlstate=fields.get(Field.SQLSTATE, b"XX000").decode("ascii", "replace")
        )
        self.fields = fields


def error(failure: Nl2sqlError, codec: str = "utf-8", severity: bytes = b"ERROR") -> bytes:
    if isinstance(failure, ServerError):
        # The position would point into text that the client never wrote.
        return report(tags.ERROR_RESPONSE, {**failure.fields, Field.POSITION: b""})
    texts = {
        Field.SQLSTATE: failure.sqlstate,
        Field.MESSAGE: failure.message,
        Field.HINT: failure.hint,
    }
    fields = {key: text.encode(codec, "replace") for key, text in texts.items()}
    return report(
        tags.ERROR_RESPONSE, {Field.LOCAL_SEVERITY: severity, Field.SEVERITY: severity} | fields
    )


def without_values(fields: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Returns the fields of a server's error, with other texts if its own may quote a value."""
    sqlstate = fields.get(Field.SQLSTATE, b"").decode("ascii", "replace")
    if not may_quote_value(
        sqlstate, has_position=Field.POSITION in fields, has_context=Field.CONTEXT in fields
    ):
        return {key: text for key, text in fields.items() if key != Field.CONTEXT}
    kept = (Field.LOCAL_SEVERITY, Field.SEVERITY, Field.SQLSTATE, Field.ROUTINE)
    texts = {Field.MESSAGE: withheld.MESSAGE.encode(), Field.HINT: withheld.HINT.encode()}
    return {key: text for key, text in fields.items() if key in kept} | texts


def shape_changed(hint: str) -> ServerError:
    """Makes the error that drivers know by its routine, and on which they prepare again."""
    fields = {
        Field.LOCAL_SEVERITY: b"ERROR",
        Field.SEVERITY: b"ERROR",
        Field.SQLSTATE: b"0A000",
        Field.ROUTINE: b"RevalidateCachedQuery",
    }
    texts = {
        Field.MESSAGE: b"cached plan must not change result type",
        Field.HINT: hint.encode("ascii", "replace"),
    }
    return ServerError(fields | texts, "ascii")


def fatal(failure: Nl2sqlError) -> bytes:
    return error(failure, severity=b"FATAL")


class Reader:
    """A reader of the fields in one message."""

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
    """The content of a Bind message."""

    portal: bytes
    statement: bytes
    arguments: bytes
    """The formats, values and result formats, as they came."""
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
    """Reads parameters as the server does: up to an empty name, and the last value counts."""
    words = body[4:].split(b"\0")
    return dict(takewhile(lambda pair: pair[0], zip(words[::2], words[1::2], strict=False)))


def read_shape(body: bytes) -> list[tuple[bytes, int]]:
    """Returns the name and type of each column in a RowDescription."""
    reader = Reader(body)
    columns = ((reader.string(), reader.take(18)) for _ in range(reader.integer(2)))
    return [(name, int.from_bytes(details[6:10])) for name, details in columns]
