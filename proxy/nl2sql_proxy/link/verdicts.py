"""Keeps what the guard has made of PostgreSQL queries, so that a repeat needs no analysis.

A verdict follows from a query's text, the settings, and the answers to the guard's own queries.
So it is kept with those answers, and holds only while the server still gives them.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

MOST_BYTES = 32_000_000
OVERHEAD_BYTES = 500
MOST_LOGINS = 10_000
_PADDING = b" \t\r\n"
# With none of these, a pattern tells a number from text and names as the server does, and no
# number picks a type.
_is_hard_to_read = re.compile(rb"[\\$\x80-\xff]|--|/\*|(?i:float\s*\()").search
_QUOTED_OR_NUMBER = re.compile(rb"""('[^']*'|"[^"]*")|(?<=[ \n=<>(,])\d{1,9}(?![^ \n),])""")


class Check(NamedTuple):
    """A statement that fails if one of the guard's queries has another answer by now."""

    sql: bytes
    arguments: bytes
    """The end of its Bind message, which holds the old answer."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """The guard's consent to one statement."""

    sql: bytes
    """The query as it may run, or nothing if the guard has left it as it was."""
    checks: Sequence[Check]
    is_read: bool = True
    """False for a statement that steers the session, such as BEGIN."""


class Verdicts:
    """The verdicts of one worker process, which has one version of the settings.

    An `owner` stands for all else that a verdict is for: database, login, encoding and so on.
    """

    def __init__(self) -> None:
        self._kept: LRUCache[Hashable, tuple[Verdict, int]] = LRUCache(
            MOST_BYTES, getsizeof=lambda entry: entry[1]
        )
        self.usual_role_and_path: LRUCache[Hashable, str] = LRUCache(MOST_LOGINS)
        """What a new connection of a login is taken to have. A verdict's checks make sure."""

    def find(self, owner: Hashable, sql: bytes) -> Verdict | None:
        found = self._kept.get((owner, sql)) or self._kept.get((owner, _without_numbers(sql), 0))
        return found and found[0]

    def keep(self, owner: Hashable, sql: bytes, verdict: Verdict) -> None:
        """Keeps a verdict. If the query was left as it was, that goes for any numbers in it."""
        size = OVERHEAD_BYTES + len(sql) + len(verdict.sql)
        size += sum(len(check.sql) + len(check.arguments) for check in verdict.checks)
        self.drop(owner, sql)
        if size < MOST_BYTES // 10:
            shape = sql if verdict.sql else _without_numbers(sql)
            self._kept[(owner, sql) if shape == sql else (owner, shape, 0)] = verdict, size

    def drop(self, owner: Hashable, sql: bytes) -> None:
        self._kept.pop((owner, sql), None)
        self._kept.pop((owner, _without_numbers(sql), 0), None)


def trimmed(sql: bytes) -> bytes:
    return sql.strip(_PADDING).removesuffix(b";").rstrip(_PADDING)


def _without_numbers(sql: bytes) -> bytes:
    """Puts a NUL, which no query can hold, in the place of each whole number."""
    if _is_hard_to_read(sql):
        return sql
    return _QUOTED_OR_NUMBER.sub(lambda found: found[1] or b"\0", sql)
