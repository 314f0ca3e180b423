"""A prepared statement whose SQL is found anew at each run. Needs no socket."""

import struct
from dataclasses import dataclass, field

from nl2sql_catalog.errors import OverLimit
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.mysql.packets import FULL, Command, Reader, integer
from nl2sql_proxy.statements.statement import Statement

_FIXED_SIZES = {0x01: 1, 0x02: 2, 0x03: 4, 0x04: 4, 0x05: 8, 0x06: 0, 0x08: 8, 0x09: 4, 0x0D: 2}
_FLOAT, _DOUBLE, _MOMENTS = 0x04, 0x05, (0x07, 0x0A, 0x0C)
_VALUES_START = 10  # After the command, the statement's number, the flags and a count.


@dataclass(frozen=True)
class Binding:
    """The parameters of one run."""

    values: list[bytes | None]
    """Each as text."""
    arguments: bytes
    long_data: dict[int, bytes]

    def commands(self, statement_id: bytes) -> list[bytes]:
        """Returns the commands that run it. They open no cursor, which would outlive the run."""
        sent_ahead = [
            Command.SEND_LONG_DATA.of(statement_id, integer(number, 2), data)
            for number, data in self.long_data.items()
        ]
        return [*sent_ahead, Command.EXECUTE.of(statement_id, b"\0", integer(1, 4), self.arguments)]


@dataclass
class Prepared:
    """A prepared statement that holds questions or is guarded, with its parameters so far."""

    statement: Statement
    count: int
    types: bytes = b""
    """A client sends them only when they change."""
    long_data: dict[int, bytes] = field(default_factory=dict)

    def add_long_data(self, command: bytes) -> None:
        number = Reader(command, 5).integer(2)
        if sum(map(len, self.long_data.values())) <= FULL:
            self.long_data[number] = self.long_data.get(number, b"") + command[7:]

    def bind(self, command: bytes) -> Binding:
        long_data, self.long_data = self.long_data, {}
        if sum(map(len, long_data.values())) > FULL:
            raise OverLimit("the parameters have more than 16 MB", hint="Shorten them.")
        if not self.count:
            return Binding([], b"", {})
        reader = Reader(command, _VALUES_START)
        nulls = reader.take((self.count + 7) // 8)
        if reader.integer(1):
            self.types = reader.take(2 * self.count)
        if not self.types:
            raise ProtocolError("a statement was run without its parameters' types")
        arguments = nulls + b"\1" + self.types + command[reader.position :]
        values: list[bytes | None] = []
        for number, kind in enumerate(self.types[::2]):
            if number in long_data or nulls[number // 8] >> number % 8 & 1:
                values.append(long_data.get(number))
            else:
                raw = reader.take(_FIXED_SIZES[kind] if kind in _FIXED_SIZES else reader.length())
                values.append(_as_text(raw, kind, is_unsigned=bool(self.types[2 * number + 1])))
        return Binding(values, arguments, long_data)


def _as_text(raw: bytes, kind: int, *, is_unsigned: bool) -> bytes:
    if kind == _FLOAT:
        return b"%.7g" % struct.unpack("<f", raw)[0]
    if kind == _DOUBLE:
        return b"%r" % struct.unpack("<d", raw)[0]
    if kind in _FIXED_SIZES:
        return b"%d" % int.from_bytes(raw, "little", signed=not is_unsigned)
    if kind in _MOMENTS:  # Parts that are zero are left off its end.
        parts = struct.unpack_from("<HBBBBBI", raw.ljust(11, b"\0"))
        text = b"%04d-%02d-%02d %02d:%02d:%02d.%06d" % parts
        return text[: 10 if len(raw) <= 4 else 19 if len(raw) <= 7 else None]
    return raw
