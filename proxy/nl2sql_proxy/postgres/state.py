"""What the relay knows of a server session, from the messages that pass."""

from enum import IntEnum

from nl2sql_proxy.wire.encodings import codec_for

IDLE, IN_TRANSACTION, FAILED = b"I", b"T", b"E"
UNKNOWN = b"?"
"""After COMMIT or ROLLBACK, which may have been AND CHAIN or TO SAVEPOINT, until the next Sync."""

_STATUS_AFTER = {
    b"BEGIN\0": IN_TRANSACTION,
    b"START TRANSACTION\0": IN_TRANSACTION,
    b"COMMIT\0": UNKNOWN,
    b"ROLLBACK\0": UNKNOWN,
    b"PREPARE TRANSACTION\0": UNKNOWN,
}


class Batch(IntEnum):
    """What the client has sent since its last Sync or Query."""

    NOTHING = 0
    PREPARATION = 1
    WORK = 2


class SessionState:
    __slots__ = (
        "batch",
        "bound",
        "codec",
        "count_in_doubt",
        "failed",
        "requests",
        "standard_strings",
        "status",
        "transaction_commands",
        "transactions_ended",
        "unanswered",
    )

    def __init__(self) -> None:
        self.status = IDLE
        self.unanswered = 0
        """Syncs and Queries that still await their ReadyForQuery."""
        self.batch = Batch.NOTHING
        self.failed = False
        """An error has come since the last ReadyForQuery."""
        self.bound = False
        """So has a BindComplete."""
        self.count_in_doubt = False
        """The server ignores a Sync during COPY IN, and a Query after an error in a batch."""
        self.requests = 0
        """Grows with each message that may have changed a setting."""
        self.transaction_commands = 0
        self.transactions_ended = 0
        self.codec = "utf-8"
        self.standard_strings = True

    @property
    def at_rest(self) -> bool:
        """Outside a transaction, with nothing asked of the server."""
        return self.status == IDLE and not (self.unanswered or self.batch)

    def client_sent(self, tag: bytes) -> None:
        self.requests += tag in b"QFBE"
        if tag in b"QSF":
            self.unanswered += 1
            self.count_in_doubt |= tag != b"S" and self.batch is not Batch.NOTHING
            self.batch = Batch.NOTHING
        elif tag in b"BE":
            self.batch = Batch.WORK
        elif tag in b"PDC":
            self.batch = max(self.batch, Batch.PREPARATION)

    def server_sent(self, tag: bytes, body: bytes) -> None:
        if tag == b"Z":
            self.unanswered = max(0, self.unanswered - 1)
            self.status = body
            self.failed = self.bound = False
            self.transactions_ended += body == IDLE
        elif tag == b"C":
            if body in _STATUS_AFTER:
                self.status = _STATUS_AFTER[body]
                self.transaction_commands += 1
        elif tag == b"E":
            self.failed = True
        elif tag == b"2":
            self.bound = True
        elif tag == b"G" and self.bound:
            self.count_in_doubt, self.unanswered, self.batch = True, 0, Batch.WORK
        elif tag == b"S":
            name, _, value = body[:-1].partition(b"\0")
            if name == b"client_encoding":
                self.codec = codec_for(value.decode("ascii", "replace"))
            elif name == b"standard_conforming_strings":
                self.standard_strings = value == b"on"
