"""The statements that we keep prepared on a guarded client's session, to save their planning."""

import hashlib
import secrets
from collections.abc import Sequence

from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.backend import OURS

MOST_KEPT = 100
MOST_LOSSES = 3
_SECRET = secrets.token_bytes(16)


class KeptStatements:
    """Our named statements on one session. The client can drop them, but not use or replace them.

    A pooler may give each transaction another session, so after a few losses none is kept.
    """

    def __init__(self) -> None:
        self._names: dict[tuple[bytes, int], bytes] = {}
        self._new: list[tuple[bytes, int]] = []
        self._closing: list[bytes] = []
        self._losses = 0

    def bind(
        self, sql: bytes, arguments: bytes, types: Sequence[int] = (), serial: int = 0
    ) -> bytes:
        """Returns the messages that bind a statement to our portal, preparing it if need be.

        The server fixes literals and the types of parameters when it prepares a statement. So each
        statement of the client's has its own `serial`, even if another had the same text.
        """
        if name := self._names.get(key := (sql, serial)):
            return messages.bind(OURS, name, arguments)
        name = OURS
        if self._losses < MOST_LOSSES:
            digest = hashlib.sha256(b"%b %d %b" % (_SECRET, serial, sql)).hexdigest()
            name = self._names[key] = b"nl2sql_" + digest[:32].encode()
            self._new.append(key)
            self._closing.append(name)  # The session may have it from before.
        return messages.parse(name, sql, types) + messages.bind(OURS, name, arguments)

    def begin(self) -> None:
        """Starts an exchange, and makes room for its statements."""
        self._new.clear()
        if len(self._names) > MOST_KEPT:
            self.forget()

    def take_closing(self) -> list[bytes]:
        """Returns the names that must be closed before the exchange."""
        closing, self._closing = self._closing, []
        return closing

    def failed(self, sqlstate: str) -> None:
        """Takes note of an error, after which the server has skipped the rest of the exchange."""
        for key in self._new:
            self._closing.append(self._names.pop(key))
        self._losses += sqlstate == "26000"
        if sqlstate in ("26000", "0A000"):  # It is gone, or its columns have changed.
            self.forget()

    def forget(self) -> None:
        self._closing += self._names.values()
        self._names.clear()
