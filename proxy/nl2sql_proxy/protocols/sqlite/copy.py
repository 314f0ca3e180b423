"""Serves COPY ... TO STDOUT from an SQLite file, as text, CSV or binary."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nl2sql_catalog.errors import NotSupported
from nl2sql_engine.databases.lexer import Token
from nl2sql_engine.databases.sqlite.tokens import FROM_POSTGRES_CLIENTS
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.sqlite.result import Spool, encode

_BINARY_HEADER, _BINARY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_ROW_HEADER_BYTES = 5
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_FILLERS = ("with", "(", ")", ",", "format", "text", "true", "on", "as")


@dataclass(frozen=True)
class Copy:
    """One COPY statement: its query, and the format of its output."""

    query: str
    binary: bool
    csv: bool
    header: bool
    delimiter: str

    def messages(self, spool: Spool, codec: str) -> Iterator[bytes]:
        """Yields the whole reply, up to its CommandComplete."""
        width, count = len(spool.names), 0
        formats = self.binary.to_bytes(1), width.to_bytes(2), self.binary.to_bytes(2) * width
        yield messages.message(tags.COPY_OUT_RESPONSE, *formats)
        if self.header:
            yield messages.message(tags.COPY_DATA, self._line(spool.names, codec))
        # Drivers expect the binary header in one message with the first row.
        opening = _BINARY_HEADER if self.binary else b""
        for row in self._rows(spool, codec):
            yield messages.message(tags.COPY_DATA, opening, row)
            opening, count = b"", count + 1
        spool.close()
        if self.binary:
            yield messages.message(tags.COPY_DATA, opening, _BINARY_TRAILER)
        yield messages.message(tags.COPY_DONE) + messages.command_complete(b"COPY %d" % count)

    def _rows(self, spool: Spool, codec: str) -> Iterator[bytes]:
        if self.binary:  # Such a row has the form of a DataRow's body.
            while message := spool.next_row([1], codec):
                yield message[_ROW_HEADER_BYTES:]
            return
        while (row := spool.next_values()) is not None:
            pairs = zip(spool.kinds, row, strict=True)
            yield self._line([None if v is None else kind.text(v) for kind, v in pairs], codec)

    def _line(self, cells: Sequence[str | None], codec: str) -> bytes:
        return encode(self.delimiter.join(map(self._cell, cells)) + "\n", codec)

    def _cell(self, text: str | None) -> str:
        special = re.escape(self.delimiter)
        if text is None:
            return "" if self.csv else "\\N"
        if not self.csv:
            return re.sub(rf"[\\\n\r\t{special}]", lambda m: _ESCAPES.get(m[0], "\\" + m[0]), text)
        is_plain = text not in ("", "\\.") and not re.search(rf'["\n\r{special}]', text)
        return text if is_plain else '"' + text.replace('"', '""') + '"'


def read_copy(sql: str, tokens: Sequence[Token]) -> Copy:
    keys = [token.key for token in tokens]
    to = next((n for n in range(len(keys) - 1, 1, -1) if keys[n : n + 2] == ["to", "stdout"]), 0)
    options = [token for token in tokens[to + 2 :] if token.key not in _FILLERS]
    words = " ".join("'" if token.kind == "string" else token.key for token in options)
    texts = [FROM_POSTGRES_CLIENTS.string_value(t.text) for t in options if t.kind == "string"]
    are_known = re.fullmatch("binary|( ?(csv|header|delimiter '))*", words)
    if not (to and are_known and len("".join(texts)) < 2):
        raise NotSupported(
            "for an SQLite file, COPY can only write text, CSV or binary to STDOUT",
            hint="Its options are FORMAT, HEADER and DELIMITER.",
        )
    if keys[1] == "(":
        query = sql[tokens[1].end : tokens[to - 1].start]
    else:
        table, _, columns = sql[tokens[1].start : tokens[to].start].partition("(")
        query = f"SELECT {columns.rstrip().removesuffix(')') or '*'} FROM {table}"
    is_csv = "csv" in words
    return Copy(
        query=query,
        binary=words == "binary",
        csv=is_csv,
        header="header" in words,
        delimiter="".join(texts) or ("," if is_csv else "\t"),
    )
