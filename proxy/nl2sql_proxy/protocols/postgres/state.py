"""What the relay knows of a server session, from the messages that pass."""

from enum import IntEnum

from nl2sql_proxy.protocols.common.encodings import codec_for
from nl2sql_proxy.protocols.postgres import tags

IDLE, IN_TRANSACTION, FAILED = b"I", b"T", b"E"
UNKNOWN = b"?"
"""The status between a COMMIT or ROLLBACK and the next Sync. It may have been AND CHAIN."""

_STATUS_AFTER = {
    b"BEGIN\0": IN_TRANSACTION,
    b"START TRANSACTION\0": IN_TRANSACTION,
    b"COMMIT\0": UNKNOWN,
    b"ROLLBACK\0": UNKNOWN,
    b"PREPARE TRANSACTION\0": UNKNOWN,
}


class Batch(IntEnum):
    """The most that the client has sent since its last Sync or Query."""

    NOTHING = 0
    PREPARATION = 1
    WORK = 2


class SessionState:
    """The transaction status, encoding and pending replies of one server session."""

    __slots__ = (
        "application",
        "batch",
        "bound",
        "codec",
        "count_in_doubt",
        "failed",
        "login",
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
        """The number of Syncs and Queries that still await their ReadyForQuery."""
        self.batch = Batch.NOTHING
        self.failed = False
        """True if an error has arrived since the last ReadyForQuery."""
        self.bound = False
        """True if a BindComplete has arrived since the last ReadyForQuery."""
        self.count_in_doubt = False
        """True if the server may have ignored a Sync in COPY IN, or a Query after an error."""
        self.requests = 0
        """A count that grows with each message that may have changed a setting."""
        self.transaction_commands = 0
        self.transactions_ended = 0
        self.codec = "utf-8"
        self.standard_strings = True
        self.application = ""
        self.login = b""
        """The session's user, as the server last reported it."""

    @property
    def at_rest(self) -> bool:
        """True outside a transaction, with nothing asked of the server."""
        return self.status == IDLE and not (self.unanswered or self.batch)

    def client_sent(self, tag: bytes) -> None:
        self.requests += tag in (tags.QUERY, tags.FUNCTION_CALL, tags.BIND, tags.EXECUTE)
        if tag in (tags.QUERY, tags.SYNC, tags.FUNCTION_CALL):
            self.unanswered += 1
            self.count_in_doubt |= tag != tags.SYNC and self.batch is not Batch.NOTHING
            self.batch = Batch.NOTHING
        elif tag in (tags.BIND, tags.EXECUTE):
            self.batch = Batch.WORK
        elif tag in (tags.PARSE, tags.DESCRIBE, tags.CLOSE):
            self.batch = max(self.batch, Batch.PREPARATION)

    def server_sent(self, tag: bytes, body: bytes) -> None:
        if tag == tags.READY_FOR_QUERY:
            self.unanswered = max(0, self.unanswered - 1)
            self.status = body
            self.failed = self.bound = False
            self.transactions_ended += body == IDLE
        elif tag == tags.COMMAND_COMPLETE:
            if body in _STATUS_AFTER:
                self.status = _STATUS_AFTER[body]
                self.transaction_commands += 1
        elif tag == tags.ERROR_RESPONSE:
            self.failed = True
        elif tag == tags.BIND_COMPLETE:
            self.bound = True
        elif tag == tags.COPY_IN_RESPONSE and self.bound:
            self.count_in_doubt, self.unanswered, self.batch = True, 0, Batch.WORK
        elif tag == tags.PARAMETER_STATUS:
            name, _, value = body[:-1].partition(b"\0")
            if name == b"client_encoding":
                self.codec = codec_for(value.decode("ascii", "replace"))
            elif name == b"standard_conforming_strings":
                self.standard_strings = value == b"on"
            elif name == b"application_name":
                self.application = value.decode("ascii", "replace")
            elif name == b"session_authorization":
                self.login = value
