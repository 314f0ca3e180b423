"""Follows the server's replies, which do not say where they end. Needs no socket."""

from collections import deque
from enum import Enum, auto

from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.packets import (
    CURSOR_EXISTS,
    EOF,
    ERROR,
    FULL,
    MORE_RESULTS,
    OK,
    UPLOAD,
    Command,
)

HEAD_BYTES = 24
"""Enough of a packet to tell what it is."""


class Stage(Enum):
    """The part of a reply that the server is sending."""

    ONE_PACKET = auto()
    RESULT = auto()
    PREPARED = auto()
    COLUMNS = auto()
    ROWS = auto()
    TWO_LISTS = auto()
    ONE_LIST = auto()


LISTING = frozenset([Stage.COLUMNS, Stage.ROWS, Stage.TWO_LISTS, Stage.ONE_LIST])
_UNANSWERED = (Command.QUIT, Command.SEND_LONG_DATA, Command.CLOSE, Command.BINLOG_ACKNOWLEDGEMENT)
_RESULTS = (Command.QUERY, Command.EXECUTE, Command.BULK_EXECUTE, Command.PROCESS_INFO)
_LISTS = (Command.FIELD_LIST, Command.FETCH, Command.BINLOG_DUMP, Command.BINLOG_DUMP_GTID)
_FIRST_STAGE: dict[int, Stage | None] = {
    **dict.fromkeys(range(256), Stage.ONE_PACKET),
    **dict.fromkeys(_UNANSWERED),
    **dict.fromkeys(_RESULTS, Stage.RESULT),
    **dict.fromkeys(_LISTS, Stage.ONE_LIST),
    Command.PREPARE: Stage.PREPARED,
}
_AFTER_EOF = {Stage.COLUMNS: Stage.ROWS, Stage.TWO_LISTS: Stage.ONE_LIST}


class Replies:
    """The state machine that follows a server's replies, to tell where each ends."""

    __slots__ = (
        "_waiting",
        "continues",
        "has_failed",
        "in_list",
        "stage",
        "statement_id",
        "status",
        "uploading",
    )

    def __init__(self, status: int = 0) -> None:
        self.status = status
        self.stage: Stage | None = None
        """The present stage, or None when every command has been answered."""
        self.in_list = False
        """Only a packet that begins with EOF or ERROR, or is full, needs to be seen."""
        self.continues = False
        self.uploading = False
        """The server has asked for a local file, so the client's packets are no commands."""
        self.has_failed = False
        """True if an error has arrived since this was last reset."""
        self.statement_id = b""
        """The id of the statement that was last prepared."""
        self._waiting: deque[Stage] = deque()

    def expect(self, command: int) -> None:
        if first := _FIRST_STAGE[command]:
            if self.stage:
                self._waiting.append(first)
            else:
                self.stage, self.in_list = first, first is Stage.ONE_LIST

    def see(self, length: int, head: bytes) -> bool:
        """Takes note of a packet, and returns whether it ends a whole reply."""
        continued, self.continues = self.continues, length == FULL
        stage = self.stage if continued or not head else self._after(length, head)
        ended = self.stage is not None and stage is None
        self.stage = stage or (self._waiting.popleft() if self._waiting else None)
        self.in_list = not self.continues and self.stage in LISTING
        return ended

    def _after(self, length: int, head: bytes) -> Stage | None:
        stage, first = self.stage, head[0]
        if first == ERROR or stage is None:
            self.has_failed = True
            return None
        if stage is Stage.PREPARED:
            self.statement_id = head[1:5]
            lists = any(head[5:7]) + any(head[7:9])
            return (None, Stage.ONE_LIST, Stage.TWO_LISTS)[lists]
        if stage is Stage.RESULT and first != OK:
            self.uploading = first == UPLOAD
            return stage if self.uploading else Stage.COLUMNS
        if not ((first == EOF and length < 9) or (first == OK and stage not in LISTING)):
            return None if stage is Stage.ONE_PACKET else stage
        self.status = status = messages.status_in(head)
        if stage is Stage.RESULT or stage is Stage.ROWS:
            return Stage.RESULT if status & MORE_RESULTS else None
        return None if stage is Stage.COLUMNS and status & CURSOR_EXISTS else _AFTER_EOF.get(stage)
