"""Shows the sample of traffic the statements in a MySQL client's commands."""

import re

from nl2sql_proxy.link.traffic import LONGEST_STATEMENT, Tap
from nl2sql_proxy.protocols.mysql.packets import Command
from nl2sql_proxy.protocols.mysql.replies import Replies

_LAST_PREPARED = b"\xff\xff\xff\xff"
_CHOOSES_DATABASE = re.compile(
    rb"%c(.+)|%c\s*(?i:use)\s+`?([^`;\s]+)`?[\s;]*" % (Command.INIT_DB, Command.QUERY)
).fullmatch
_HAS_USE = re.compile(rb"use\s").search  # It is far quicker than the next.
_MAY_CHOOSE_DATABASE = re.compile(
    rb"(?is)%c(?:.*?[;/\n])??[ \t]*+use\s++(?!index|key)" % Command.QUERY
).match


class MysqlTap(Tap):
    """A `Tap` that follows the ids of prepared statements, and the database in use."""

    is_waiting = False
    """True if it has seen a command whose reply has not ended."""
    _preparing: tuple[bytes, ...] = ()
    _next_database = ""

    def show(self, command: bytes, replies: Replies) -> None:
        """Takes note of a command that the server gets. A USE counts without an allowance."""
        if not (chosen := _CHOOSES_DATABASE(command)):
            self._lose_track_at_use(command)
        if not (self.allowance or chosen):
            return
        if not self.is_waiting:
            self.is_waiting, replies.has_failed = True, False
        if chosen:
            self._next_database = (chosen[1] or chosen[2]).decode(errors="replace")
        elif command[0] == Command.QUERY:
            self.sent(command[1:])
        elif command[0] == Command.PREPARE:
            self.spend()
            self._preparing = (*self._preparing[-1:], command[1:])
        elif command[0] == Command.EXECUTE and command[1:5] == _LAST_PREPARED and self._preparing:
            self.sent(self._preparing[-1])
        elif command[0] == Command.EXECUTE:
            self.executed(command[1:5])

    def ended(self, replies: Replies) -> None:
        """Takes note that every command has been answered."""
        if not replies.has_failed:
            self.succeeded()
            self.database = self._next_database or self.database
            if len(self._preparing) == 1:  # Of several at once, we know only the last one's id.
                self.prepared(replies.statement_id, self._preparing[0])
        self._discard()

    def claimed(self, command: bytes) -> None:
        """Takes note of a command that we handle ourselves, whose reply the tap will not see."""
        chosen = _CHOOSES_DATABASE(command)
        if not (chosen and chosen[2] == self.database.encode()):
            self._lose_track_at_use(command)
        self.database = "" if self._next_database else self.database
        self._discard()

    def _lose_track_at_use(self, command: bytes) -> None:
        """Nothing is learnt while it is in doubt which database a statement is for."""
        text = command[:LONGEST_STATEMENT].lower()
        if _HAS_USE(text) and _MAY_CHOOSE_DATABASE(text):
            self.database = ""

    def _discard(self) -> None:
        self.pending.clear()
        self.is_waiting, self._preparing, self._next_database = False, (), ""
