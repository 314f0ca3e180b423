"""Encodes and decodes the replies that we write or look into."""

from collections.abc import Sequence
from typing import NamedTuple

from nl2sql_catalog.databases import withheld
from nl2sql_catalog.databases.mysql.errors import may_quote_value, server_error
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.mysql.packets import EOF, ERROR, Reader, integer, with_length

_SIGNAL = 1644  # What a stored program's own errors have: the SQLSTATE tells them apart.
_NUMBERS = {
    "08001": 1158,
    "08P01": 1043,
    "0A000": 1235,
    "25006": 1792,
    "28000": 1045,
    "42501": 1142,
    "42601": 1064,
    "42P01": 1146,
    "53300": 1040,
    "57014": 1317,
    "57P01": 1053,
}
_TIMEOUTS = (1969, 3024)
_UTF8, _BINARY, _LONG, _STRING = 45, 63, 3, 0xFD


class Notice(NamedTuple):
    """A row of SHOW WARNINGS."""

    level: bytes
    code: bytes
    message: bytes


class ServerError(Nl2sqlError):
    """An error as the server sent it. For the engine, it has the SQLSTATE that PostgreSQL would."""

    def __init__(self, body: bytes, codec: str) -> None:
        self.number = Reader(body, 1).integer(2)
        message = body[9 if body[3:4] == b"#" else 3 :].decode(codec, "replace")
        super().__init__(message, sqlstate=server_error(self.number, message).sqlstate)
        self.body = body[:3] + b"#57014" + body[9:] if self.number in _TIMEOUTS else body


def error(failure: Nl2sqlError, codec: str = "utf-8") -> bytes:
    if isinstance(failure, ServerError):
        return failure.body
    text = f"{failure.message}. Hint: {failure.hint}" if failure.hint else failure.message
    number = integer(_NUMBERS.get(failure.sqlstate, _SIGNAL), 2)
    return bytes([ERROR]) + number + f"#{failure.sqlstate}{text}".encode(codec, "replace")


def without_values(error_body: bytes) -> bytes:
    """Returns a server's error, with another text if its own may quote a value."""
    if not may_quote_value(Reader(error_body, 1).integer(2)):
        return error_body
    number_and_sqlstate = error_body[: 9 if error_body[3:4] == b"#" else 3]
    return number_and_sqlstate + f"{withheld.MESSAGE}. Hint: {withheld.HINT}".encode()


def as_notice(error_body: bytes) -> Notice:
    return Notice(b"Error", b"%d" % Reader(error_body, 1).integer(2), error_body[9:])


def _status_at(body: bytes) -> int:
    if body[0] == EOF:
        return 3
    reader = Reader(body, 1)
    reader.length(), reader.length()
    return reader.position


def status_in(body: bytes) -> int:
    """Returns the status flags of an OK or EOF packet."""
    at = _status_at(body)
    return int.from_bytes(body[at : at + 2], "little")


def warnings_in(body: bytes) -> int:
    return Reader(body, 1 if body[0] == EOF else _status_at(body) + 2).integer(2)


def with_status(body: bytes, status: int) -> bytes:
    at = _status_at(body)
    return body[:at] + integer(status, 2) + body[at + 2 :]


def eof(status: int, warnings: int = 0) -> bytes:
    return bytes([EOF]) + integer(min(warnings, 0xFFFF), 2) + integer(status, 2)


def read_row(body: bytes) -> list[bytes | None]:
    reader, row = Reader(body), []
    while reader:
        row.append(reader.value())
    return row


def column_name(definition: bytes) -> bytes:
    reader = Reader(definition)
    return [reader.value() for _ in range(5)][-1] or b""


def warnings_result(notices: Sequence[Notice], status: int, *, extended: bool) -> list[bytes]:
    """Builds the result of SHOW WARNINGS, with MariaDB's longer columns if `extended`."""
    definitions = [
        b"".join(
            [
                b"\3def\0\0\0" + with_length(name) + b"\0" * (1 + extended) + b"\x0c",
                integer(charset, 2) + integer(size, 4) + bytes([kind]) + b"\1\0\0\0\0",
            ]
        )
        for name, charset, size, kind in (
            (b"Level", _UTF8, 28, _STRING),
            (b"Code", _BINARY, 4, _LONG),
            (b"Message", _UTF8, 65535, _STRING),
        )
    ]
    rows = [b"".join(map(with_length, notice)) for notice in notices]
    return [b"\3", *definitions, eof(status), *rows, eof(status)]
