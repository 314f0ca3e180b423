"""Vouches for a whole chunk of ordinary traffic at one stroke.

A loop over messages in Python costs a quarter of the relay's throughput. But applications repeat
themselves: most chunks have the same size and the same message headers, in the same places, as an
earlier one. Checking that is exact, and takes one call.
"""

import re
import struct
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from nl2sql_proxy.postgres.framing import HEADER_BYTES, read_header

Layout = tuple[Callable[[bytes], tuple[Any, ...]], tuple[Any, ...], bool]
"""Picks the headers out of a chunk; what they must be; whether the chunk has SQL to check."""
Layouts = Mapping[int, Layout]
"""By the size of the chunk."""

LARGEST_CHUNK = 2048
NONE: Layouts = MappingProxyType({})
REQUESTS: dict[int, Layout] = {}
"""One Query, or one batch with its Sync."""
REPLIES: dict[bytes, dict[int, Layout]] = {b"I": {}, b"T": {}}
"""A whole reply without errors, by the transaction status that it ends in."""

_REQUEST_TAGS = re.compile(rb"Q|P?[BDE]*S").fullmatch
_REPLY_TAGS = re.compile(rb"[12CDTn]{0,20}Z").fullmatch

# SQL that begins as only SQL can, is one statement, and lacks the "2s" of "nl2sql".
has_plain_sql = re.compile(
    rb"(?:Q....|P....[^\0]*+\0)(?i:select|insert|update|delete|begin|commit|end|rollback|with|set)\b"
    rb"[^;2\0]*+(?:2(?![sS])[^;2\0]*+)*+;?\s*+\0",
    re.DOTALL,
).match


def learn_request(chunk: bytes) -> None:
    """The chunk must consist of whole messages."""
    if len(chunk) <= LARGEST_CHUNK:
        tags, layout = _layout(chunk)
        if _REQUEST_TAGS(tags):
            REQUESTS[len(chunk)] = layout


def learn_reply(chunk: bytes) -> None:
    if len(chunk) <= LARGEST_CHUNK and chunk[-1:] in REPLIES:
        tags, layout = _layout(chunk)
        if _REPLY_TAGS(tags):
            REPLIES[chunk[-1:]][len(chunk)] = layout


def _layout(chunk: bytes) -> tuple[bytes, Layout]:
    tags, fields, position = bytearray(), [], 0
    while position < len(chunk):
        tag, length = read_header(chunk, position)
        tags.append(tag)
        # ReadyForQuery is taken whole, with its status.
        fields.append(f"{length + 1}s" if tag == ord("Z") else f"{HEADER_BYTES}s{length - 4}x")
        position += length + 1
    pick = struct.Struct("".join(fields)).unpack
    return bytes(tags), (pick, pick(chunk), chunk[:1] in b"QP")
