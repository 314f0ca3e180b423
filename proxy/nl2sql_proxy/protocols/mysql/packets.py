"""Cuts a byte stream into MySQL packets, and reads and writes their fields. Needs no socket."""

import struct
from enum import IntEnum
from typing import NamedTuple

from nl2sql_proxy.protocols.common.buffer import Buffer, ProtocolError

HEADER_BYTES = 4
FULL = 0xFFFFFF
"""A packet of this length is continued by the next."""
OK, MORE_DATA, UPLOAD, EOF, ERROR = 0x00, 0x01, 0xFB, 0xFE, 0xFF
IN_TRANSACTION, MORE_RESULTS, CURSOR_EXISTS, NO_BACKSLASH_ESCAPES = 0x1, 0x8, 0x40, 0x200
read_header = struct.Struct("<I").unpack_from
_LONG_FORMS = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_NULL = 0xFB


class Command(IntEnum):
    """The first byte of a client's packet, which says what it wants."""

    QUIT = 0x01
    INIT_DB = 0x02
    QUERY = 0x03
    FIELD_LIST = 0x04
    PROCESS_INFO = 0x0A
    PING = 0x0E
    CHANGE_USER = 0x11
    BINLOG_DUMP = 0x12
    PREPARE = 0x16
    EXECUTE = 0x17
    SEND_LONG_DATA = 0x18
    CLOSE = 0x19
    RESET = 0x1A
    SET_OPTION = 0x1B
    FETCH = 0x1C
    BINLOG_DUMP_GTID = 0x1E
    RESET_CONNECTION = 0x1F
    BINLOG_ACKNOWLEDGEMENT = 0xEF
    BULK_EXECUTE = 0xFA

    def of(self, *arguments: bytes) -> bytes:
        return b"".join([bytes([self]), *arguments])


class Packet(NamedTuple):
    """One packet of the MySQL protocol."""

    number: int
    body: bytes
    missing: int = 0
    """How much of an oversized packet is not in `body`, and follows in the stream."""

    @property
    def length(self) -> int:
        return len(self.body) + self.missing

    def encode(self) -> bytes:
        return (self.length | (self.number & 0xFF) << 24).to_bytes(4, "little") + self.body


class Framer(Buffer):
    """A buffer that hands out its bytes as MySQL packets."""

    def next_packet(self) -> Packet | None:
        """Returns the next packet once it is complete, or has filled `max_frame_bytes`."""
        if self.remainder or len(self._buffer) < HEADER_BYTES:
            return None
        number, length = divmod(read_header(self._buffer)[0], FULL + 1)
        kept = min(length, self.max_frame_bytes)
        if len(self._buffer) < HEADER_BYTES + kept:
            return None
        self.remainder = length - kept
        return Packet(number, self._take(HEADER_BYTES + kept)[HEADER_BYTES:], self.remainder)

    def next_remainder(self) -> bytes:
        taken = self._take(self.remainder)
        self.remainder -= len(taken)
        return taken


def in_packets(body: bytes) -> bytes:
    """Splits a command of any length into packets."""
    starts = range(0, len(body) + 1, FULL)
    return b"".join(
        Packet(n, body[start : start + FULL]).encode() for n, start in enumerate(starts)
    )


def integer(value: int, size: int) -> bytes:
    return value.to_bytes(size, "little")


def with_length(value: bytes) -> bytes:
    size = len(value)
    return (bytes([size]) if size < _NULL else b"\xfd" + integer(size, 3)) + value


class Reader:
    """A reader of the fields in one packet."""

    def __init__(self, body: bytes, position: int = 0) -> None:
        self._body = body
        self.position = position

    def __bool__(self) -> bool:
        return self.position < len(self._body)

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._body) - self.position:
            raise ProtocolError("a packet ends too early")
        self.position += count
        return self._body[self.position - count : self.position]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def length(self) -> int:
        first = self.integer(1)
        return self.integer(_LONG_FORMS[first]) if first in _LONG_FORMS else first

    def value(self) -> bytes | None:
        if self._body[self.position : self.position + 1] == bytes([_NULL]):
            self.position += 1
            return None
        return self.take(self.length())

    def string(self) -> bytes:
        """Reads up to a NUL, or to the end."""
        text = self._body[self.position :].partition(b"\0")[0]
        self.position += len(text) + 1
        return text
