"""The rows of one query, set aside so that a slow client never keeps the file locked."""

import marshal
import struct
from collections.abc import Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol

from nl2sql_catalog.errors import Nl2sqlError, OverLimit
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.sqlite.pg_types import BY_VALUE, BYTEA, TEXT, PgType

IN_MEMORY_BYTES = 256 * 1024
LARGEST_RESULT_BYTES = 2**31
_NULL = struct.pack("!i", -1)

Formats = Sequence[int]
"""As in a Bind: none for text, one for all columns, or one for each."""


class Result(Protocol):
    """The rows of one query, which a client fetches as PostgreSQL messages."""

    def description(self, formats: Formats, codec: str) -> bytes: ...

    def next_row(self, formats: Formats, codec: str) -> bytes | None:
        """Returns the next row as a DataRow, or None after the last."""

    def close(self) -> None: ...


def is_binary(formats: Formats, place: int) -> bool:
    return bool(formats[place] if place < len(formats) else formats[:1] and formats[0])


def describe(names: Sequence[str], kinds: Sequence[PgType], formats: Formats, codec: str) -> bytes:
    columns = (
        name.encode(codec, "replace")
        + struct.pack("!xIhIhih", 0, 0, kind.oid, -1, -1, is_binary(formats, place))
        for place, (name, kind) in enumerate(zip(names, kinds, strict=True))
    )
    return messages.message(tags.ROW_DESCRIPTION, len(names).to_bytes(2), *columns)


class Spool:
    """A `Result` whose rows have been read from the file and set aside."""

    def __init__(self, names: Sequence[str], preferred: Sequence[PgType | None]) -> None:
        self.names = names
        self.count = 0
        self._preferred = preferred if len(preferred) == len(names) else [None] * len(names)
        self._fitting = [_candidates(kind) for kind in self._preferred]
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._rows = self._read()
        self.kinds = [kind or TEXT for kind in self._preferred]

    def add(self, rows: Sequence[Sequence[Any]]) -> None:
        for place, column in enumerate(zip(*rows, strict=True)):
            if values := [value for value in column if value is not None]:
                fitting = [k for k in self._fitting[place] if k is TEXT or all(map(k.fits, values))]
                self._fitting[place], self.kinds[place] = fitting, fitting[0]
        self.count += len(rows)
        chunk = marshal.dumps([*map(tuple, rows)])
        try:
            self._file.write(len(chunk).to_bytes(8) + chunk)
        except OSError as error:
            raise OverLimit(
                f"cannot keep the result: {error.strerror}", hint="Free TMPDIR."
            ) from None
        if self._file.tell() > LARGEST_RESULT_BYTES:
            raise OverLimit("the result has more than 2 GB", hint="Fetch it in parts.")

    def keep_to(self, promised: Sequence[PgType]) -> None:
        """Uses the types that the client was told of before the query ran."""
        if len(promised) != len(self.names):
            raise messages.shape_changed("The query now has other columns. Prepare it again.")
        for name, kind, fitting in zip(self.names, promised, self._fitting, strict=True):
            if kind not in fitting:
                raise messages.shape_changed(
                    f'Column "{name}" holds a value that is no {kind.name}. CAST it AS TEXT.'
                )
        self.kinds = list(promised)

    def description(self, formats: Formats, codec: str) -> bytes:
        return describe(self.names, self.kinds, formats, codec)

    def next_values(self) -> Sequence[Any] | None:
        return next(self._rows, None)

    def next_row(self, formats: Formats, codec: str) -> bytes | None:
        if (row := self.next_values()) is None:
            return None
        cells = [len(row).to_bytes(2)]
        for place, (kind, value) in enumerate(zip(self.kinds, row, strict=True)):
            if value is None:
                cells.append(_NULL)
                continue
            binary = kind.binary if formats and is_binary(formats, place) else None
            cell = binary(value) if binary else encode(kind.text(value), codec)
            cells.append(len(cell).to_bytes(4) + cell)
        return messages.message(tags.DATA_ROW, *cells)

    def close(self) -> None:
        self._file.close()

    def _read(self) -> Iterator[Sequence[Any]]:
        self._file.seek(0)
        while size := self._file.read(8):
            yield from marshal.loads(self._file.read(int.from_bytes(size)))


def _candidates(preferred: PgType | None) -> list[PgType]:
    """Returns a column's possible types, best first. Any value fits text, so numbers go first."""
    if preferred is TEXT:
        return [kind for kind in BY_VALUE if kind is not BYTEA]
    return [*filter(None, [preferred]), *BY_VALUE]


def encode(text: str, codec: str) -> bytes:
    """Encodes text for a client, most of which would take a NUL for its end."""
    try:
        return text.replace("\0", "\\0").encode(codec)
    except UnicodeError:
        raise Nl2sqlError(
            f"a value has a character that the client encoding ({codec}) lacks",
            hint="SET client_encoding = 'UTF8'",
            sqlstate="22P05",
        ) from None
