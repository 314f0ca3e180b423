"""Patterns that vouch for a whole chunk of ordinary traffic in one call.

A loop over messages in Python costs a quarter of the relay's throughput. These patterns frame
short messages exactly, in C; whatever they do not match takes the loop.
"""

import re
from collections.abc import Callable

Matcher = Callable[[bytes], object]


def _low_byte(first: int, last: int, high: int) -> bytes:
    """The last byte of a length, and as many more as it says. Choices go 16 at a time."""
    if last - first > 16:
        ranges = [(max(first, start), start + 16) for start in range(0, last, 16)]
        groups = (
            rb"(?=[\x%02x-\x%02x])%b" % (start, end - 1, _low_byte(start, end, high))
            for start, end in ranges
        )
    else:
        groups = (rb"\x%02x.{%d}" % (low, 256 * high + low - 4) for low in range(first, last))
    return b"(?:%b)" % b"|".join(groups)


SHORT = 512
# A length below SHORT, and the body that it measures.
_SIZED = rb"\x00\x00(?:\x00%b|\x01%b)" % (_low_byte(4, 256, 0), _low_byte(0, 256, 1))
_SYNC = rb"S\x00\x00\x00\x04"
# Begins as only SQL can, is one statement, and lacks the 2 of "nl2sql" before an s.
_PLAIN_SQL = (
    rb"(?i:select|insert|update|delete|begin|commit|end|rollback|with|set)\b"
    rb"[^;2\x00]*+(?:2(?![sS])[^;2\x00]*+)*+;?\s*+\x00"
)


def _compile(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(pattern, re.DOTALL)


is_plain_request: Matcher = _compile(
    rb"(?:(?=Q.{4}%(sql)b|P.{4}[^\x00]*+\x00%(sql)b|B)"
    rb"(?:Q%(sized)b|[PB]%(sized)b(?:[BDE]%(sized)b)*+%(sync)b))"
    % {b"sql": _PLAIN_SQL, b"sized": _SIZED, b"sync": _SYNC}
).fullmatch
"""One Query, or one batch with its Sync, that cannot hold a question."""

_PLAIN_REPLIES: dict[bytes, Matcher] = {
    status: _compile(rb"(?:[12CDTn]%b)*+Z\x00\x00\x00\x05%b" % (_SIZED, status)).fullmatch
    for status in (b"I", b"T")
}
_ROWS = _compile(rb"(?:[Dd]%b)*+" % _SIZED).match


def plain_reply(status: bytes) -> Matcher:
    """A whole reply without errors that leaves the transaction status as it is."""
    return _PLAIN_REPLIES.get(status, never)


def end_of_rows(data: bytes | bytearray, position: int) -> int:
    """Past the short, whole rows that come next."""
    rows = _ROWS(data, position)
    return rows.end() if rows else position


def never(data: bytes) -> bool:
    return False
