"""Cuts a byte stream into PostgreSQL messages. Needs no socket."""

import re
import struct
from collections.abc import Container
from typing import NamedTuple

from nl2sql_proxy.protocols.common.buffer import Buffer, ProtocolError
from nl2sql_proxy.protocols.postgres import tags

HEADER_BYTES = 5
_ACKNOWLEDGEMENTS = re.compile(rb"(?:[123]\0\0\0\x04)+").match
MAX_STARTUP_BYTES = 10_000
read_header = struct.Struct("!Bi").unpack_from


class Frame(NamedTuple):
    """One message of the PostgreSQL protocol."""

    tag: bytes
    body: bytes
    missing: int = 0
    """How much of an oversized message is not in `body`, and follows in the stream."""

    def encode(self) -> bytes:
        return self.tag + (len(self.body) + self.missing + 4).to_bytes(4) + self.body


class Framer(Buffer):
    """A buffer that hands out its bytes as PostgreSQL messages."""

    def next_startup(self) -> bytes | None:
        """Returns the body of a connection's first packet, which has no tag."""
        if len(self._buffer) < 4:
            return None
        length = int.from_bytes(self._buffer[:4])
        if not 8 <= length <= MAX_STARTUP_BYTES:
            raise ProtocolError(
                "this is not the PostgreSQL protocol", hint="Connect with a PostgreSQL client."
            )
        return self._take(length)[4:] if len(self._buffer) >= length else None

    def peek_frame(self) -> Frame | None:
        """Returns the next message once it is complete, or has filled `max_frame_bytes`."""
        if self.remainder or len(self._buffer) < HEADER_BYTES:
            return None
        size = self._body_size(0)
        kept = min(size, self.max_frame_bytes)
        if len(self._buffer) < HEADER_BYTES + kept:
            return None
        body = bytes(self._buffer[HEADER_BYTES : HEADER_BYTES + kept])
        return Frame(bytes(self._buffer[:1]), body, size - kept)

    def next_frame(self) -> Frame | None:
        if frame := self.peek_frame():
            del self._buffer[: HEADER_BYTES + len(frame.body)]
            self.remainder = frame.missing
        return frame

    def next_run(self, tags: Container[int] = b"") -> bytes:
        """Takes any remainder, and then the next messages with these tags, even in part."""
        buffer, position = self._buffer, self.remainder
        last_header = len(buffer) - HEADER_BYTES
        while position <= last_header:
            tag, length = read_header(buffer, position)
            if tag not in tags or length < 4:
                break
            position += length + 1
        self.remainder = max(0, position - len(buffer))
        return self._take(position)

    def has_at(self, position: int, expected: bytes) -> bool:
        return self._buffer.startswith(expected, position)

    def skip(self, count: int) -> None:
        del self._buffer[:count]

    def skip_acknowledgements(self) -> int:
        """Drops the next Parse-, Bind- and CloseCompletes, and counts the CloseCompletes."""
        found = None if self.remainder else _ACKNOWLEDGEMENTS(self._buffer)
        if found is None:
            return 0
        closes = self._buffer.count(tags.CLOSE_COMPLETE, 0, end := found.end())
        del self._buffer[:end]
        return closes

    def _body_size(self, position: int) -> int:
        length: int = read_header(self._buffer, position)[1]
        if length < 4:
            raise ProtocolError(f"a message claims a length of {length}")
        return length - 4
