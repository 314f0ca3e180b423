"""Serves COPY ... TO STDOUT from an SQLite file, as text or CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nl2sql_catalog.errors import NotSupported
from nl2sql_engine.databases.lexer import Token
from nl2sql_engine.databases.sqlite.tokens import FROM_POSTGRES_CLIENTS
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.sqlite.result import Spool, encode

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_FILLERS = ("with", "(", ")", ",", "format", "text", "true", "on", "as")


@dataclass(frozen=True)
class Copy:
    """One COPY statement: its query, and the format of its output."""

    query: str
    csv: bool
    header: bool
    delimiter: str

    def messages(self, spool: Spool, codec: str) -> Iterator[bytes]:
        count = len(spool.names)
        yield messages.message(tags.COPY_OUT_RESPONSE, b"\0", count.to_bytes(2), bytes(2 * count))
        if self.header:
            yield self._line(spool.names, codec)
        while (row := spool.next_values()) is not None:
            pairs = zip(spool.kinds, row, strict=True)
            yield self._line([None if v is None else kind.text(v) for kind, v in pairs], codec)

    def _line(self, cells: Sequence[str | None], codec: str) -> bytes:
        return messages.message(
            tags.COPY_DATA, encode(self.delimiter.join(map(self._cell, cells)) + "\n", codec)
        )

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
    if not (
        to and re.fullmatch("( ?(csv|header|delimiter '))*", words) and len("".join(texts)) < 2
    ):
        raise NotSupported(
            "for an SQLite file, COPY can only write text or CSV to STDOUT",
            hint="Its options are FORMAT, HEADER and DELIMITER.",
        )
    if keys[1] == "(":
        query = sql[tokens[1].end : tokens[to - 1].start]
    else:
        table, _, columns = sql[tokens[1].start : tokens[to].start].partition("(")
        query = f"SELECT {columns.rstrip().removesuffix(')') or '*'} FROM {table}"
    is_csv = "csv" in words
    return Copy(query, is_csv, "header" in words, "".join(texts) or ("," if is_csv else "\t"))
