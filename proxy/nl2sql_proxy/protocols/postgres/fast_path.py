"""The fast path, which forwards a chunk unparsed if its headers match those of an earlier one.

A loop over messages in Python costs a quarter of the relay's throughput. But applications repeat
themselves: most chunks have the same size and the same message headers, in the same places, as an
earlier one. Checking that is exact, and takes one call.
"""

import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from nl2sql_proxy.protocols.postgres import tags
from nl2sql_proxy.protocols.postgres.framing import HEADER_BYTES, read_header
from nl2sql_proxy.protocols.postgres.state import IDLE, IN_TRANSACTION


@dataclass(frozen=True, slots=True)
class Layout:
    """The places and contents of the message headers in a chunk that has been seen before."""

    read_headers: Callable[[bytes], tuple[Any, ...]]
    headers: tuple[Any, ...]
    has_sql: bool
    """True if the chunk begins with SQL, which must still be checked for a question."""


Layouts = Mapping[int, Layout]
"""The known layouts, by the size of the chunk."""

LARGEST_CHUNK = 2048
NONE: Layouts = MappingProxyType({})
REQUESTS: dict[int, Layout] = {}
"""The layouts of one Query, or of one batch with its Sync."""
REPLIES: dict[bytes, dict[int, Layout]] = {IDLE: {}, IN_TRANSACTION: {}}
"""A whole reply without errors, by the transaction status that it ends in."""

# The tags of a Query, or of an optional Parse with Binds, Describes and Executes, and a Sync.
_REQUEST_TAGS = re.compile(rb"Q|P?[BDE]*S").fullmatch
# The tags of acknowledgements, descriptions, rows and completions, and then a ReadyForQuery.
_REPLY_TAGS = re.compile(rb"[12CDTn]{0,20}Z").fullmatch

# SQL that begins as only SQL can, is one statement, and lacks the "2s" of "nl2sql".
has_plain_sql = re.compile(
    rb"(?:Q....|P....[^\0]*+\0)(?i:select|insert|update|delete|begin|commit|end|rollback|with|set)\b"
    rb"[^;2\0]*+(?:2(?![sS])[^;2\0]*+)*+;?\s*+\0",
    re.DOTALL,
).match


def learn_request(chunk: bytes) -> None:
    """Remembers the layout of a chunk that consists of whole messages."""
    if len(chunk) <= LARGEST_CHUNK:
        seen_tags, layout = _layout(chunk)
        if _REQUEST_TAGS(seen_tags):
            REQUESTS[len(chunk)] = layout


def learn_reply(chunk: bytes) -> None:
    if len(chunk) <= LARGEST_CHUNK and chunk[-1:] in REPLIES:
        seen_tags, layout = _layout(chunk)
        if _REPLY_TAGS(seen_tags):
            REPLIES[chunk[-1:]][len(chunk)] = layout


def _layout(chunk: bytes) -> tuple[bytes, Layout]:
    seen_tags, fields, position = bytearray(), [], 0
    while position < len(chunk):
        tag, length = read_header(chunk, position)
        seen_tags.append(tag)
        # ReadyForQuery is taken whole, with its status.
        fields.append(
            f"{length + 1}s" if tag in tags.READY_FOR_QUERY else f"{HEADER_BYTES}s{length - 4}x"
        )
        position += length + 1
    read_headers = struct.Struct("".join(fields)).unpack
    has_sql = chunk[:1] in (tags.QUERY, tags.PARSE)
    return bytes(seen_tags), Layout(read_headers, read_headers(chunk), has_sql)
