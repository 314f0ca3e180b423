"""Client encodings."""

import codecs
from functools import cache

from nl2sql_catalog.errors import Nl2sqlError

_CODECS = {
    "SQL_ASCII": "utf-8",
    "UNICODE": "utf-8",
    "SJIS": "cp932",
    "KOI8R": "koi8-r",
    "KOI8U": "koi8-u",
}


@cache
def codec_for(encoding: str) -> str:
    """Where Python has no such codec, questions in ASCII still work."""
    try:
        return codecs.lookup(_CODECS.get(encoding, encoding.replace("WIN", "cp"))).name
    except LookupError:
        return "ascii"


def encode_sql(sql: str, codec: str) -> bytes:
    """Exactly, or not at all: some codecs turn a yen sign into a backslash."""
    try:
        encoded = sql.encode(codec, "surrogateescape")
        if encoded.decode(codec, "surrogateescape") == sql and b"\0" not in encoded:
            return encoded
    except UnicodeError:
        pass
    raise Nl2sqlError(
        f"the SQL has a character that the client encoding ({codec}) lacks",
        hint="SET client_encoding = 'UTF8'",
        sqlstate="22P05",
    )
