"""Encodes SQL in a client's character set."""

import codecs
import re
from functools import cache

from nl2sql_catalog.errors import Nl2sqlError

_CODECS = {
    "SQL_ASCII": "utf-8",
    "UNICODE": "utf-8",
    "SJIS": "cp932",
    "SHIFT_JIS_2004": "cp932",  # Python's own codec for it reads a backslash as a yen sign.
    "KOI8R": "koi8-r",
    "KOI8U": "koi8-u",
}
_AGREED = re.compile(r"utf-8|iso8859-|koi8-|cp125|cp866|cp874")


@cache
def codec_for(encoding: str) -> str:
    """Returns Python's codec for an encoding. If it has none, questions in ASCII still work."""
    try:
        return codecs.lookup(_CODECS.get(encoding, encoding.replace("WIN", "cp"))).name
    except LookupError:
        return "ascii"


def encode_sql(sql: str, codec: str) -> bytes:
    """Encodes SQL so that the server reads the very text that was guarded, or raises.

    Python and the servers disagree on some characters of the East Asian encodings, backslashes
    among them, so in those only ASCII is sent.
    """
    trusted = codec if _AGREED.match(codec) else "ascii"
    try:
        encoded = sql.encode(trusted, "surrogateescape" if trusted == codec else "strict")
        if b"\0" not in encoded:
            return encoded
    except UnicodeError:
        pass
    raise Nl2sqlError(
        f"the SQL has a character that cannot be sent safely in the client encoding ({codec})",
        hint="SET NAMES 'utf8'",
        sqlstate="22P05",
    )
