"""Our own exchanges with a client's server session, which the client never sees.

They use a named statement and portal, since a simple Query would destroy the client's unnamed
statement, and would accept several statements.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.messages import PORTAL, STATEMENT, ServerError
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.state import FAILED, IDLE, UNKNOWN, Batch

OURS = b"nl2sql_internal"

_CLEAR = messages.close(PORTAL, OURS) + messages.close(STATEMENT, OURS)
_ALREADY_IN_TRANSACTION = b"25001"
_SHOW_WARNINGS = b"SELECT pg_catalog.set_config('client_min_messages', 'warning', true)"
_NOTICE_LEVEL = b"SELECT pg_catalog.current_setting('client_min_messages')"

Replies = list[list[Frame]]


def command(sql: bytes, arguments: bytes = messages.NO_PARAMETERS) -> bytes:
    """Returns the messages that run one statement, as one step of an exchange."""
    return messages.parse(OURS, sql) + messages.bind(OURS, OURS, arguments) + messages.execute(OURS)


@dataclass(frozen=True)
class Stream:
    """The step whose replies go to `deliver`, which gets rows as bytes that are cut anywhere."""

    step: int
    deliver: Callable[[Frame | bytes], None]


class Sent(NamedTuple):
    """An exchange that is on its way."""

    steps: int
    closed_first: int
    """The number of statements that were closed before its first step."""


@dataclass
class PromotedTransaction:
    """A client's implicit transaction that we made explicit, and must end at its Sync.

    Savepoints need a transaction block, and ending one early would commit or lose the client's
    earlier statements.
    """

    transaction_commands: int
    has_work: bool
    doomed: bool = False


class Backend:
    """A client's server session, as we use it for statements of our own."""

    def __init__(self, relay: Relay, *, shows_notices: bool, withholds_values: bool) -> None:
        self._withholds_values = withholds_values
        self._shows_notices = shows_notices
        self._relay = relay
        self.state = relay.state
        self.promoted: PromotedTransaction | None = None
        self.is_working = False
        """The server is busy on our behalf, so a cancel request should reach it."""
        self.unnamed_is_stale = False
        """The client takes its unnamed statement for replaced."""
        self.failed_step = 0
        """The step at which the last exchange that failed did so."""
        self._kept_awake = False
        self._was_in_block = False

    async def exchange(
        self, steps: Sequence[bytes], stream: Stream | None = None, *, keep_awake: bool = False
    ) -> Replies:
        """Sends the steps, and returns the replies by step or raises the first error."""
        return await self.receive(self.send(steps, keep_awake=keep_awake), stream)

    def send(
        self, steps: Sequence[bytes], *, keep_awake: bool = False, closing: Sequence[bytes] = ()
    ) -> Sent:
        """Sends the steps and a Sync.

        A Flush after the Sync stops the server's idle timers until the next Sync. The statements
        named in `closing` are closed first.
        """
        # An error skips all that follows, so each step first clears what another may have left.
        request = _CLEAR + _CLEAR.join([*steps, messages.SYNC]) if steps else messages.SYNC
        if self.unnamed_is_stale:
            closing, self.unnamed_is_stale = [*closing, b""], False
        if closing:
            request = b"".join(messages.close(STATEMENT, name) for name in closing) + request
        self._relay.server.send(request + (messages.FLUSH if keep_awake else b""))
        self._kept_awake = keep_awake
        self.is_working = True
        return Sent(len(steps), len(closing))

    async def receive(self, sent: Sent, stream: Stream | None) -> Replies:
        closes = -sent.closed_first
        replies: Replies = [[] for _ in range(sent.steps + 1)]
        failure: Nl2sqlError | None = None
        while True:
            closes += self._relay.server.framer.skip_acknowledgements()
            step = max(0, closes // 2 - 1)
            deliver = stream.deliver if stream and stream.step == step and not failure else None
            frame = await self._relay.read(tags.ROWS if deliver else b"", deliver)
            if frame.tag == tags.READY_FOR_QUERY:
                break
            if frame.tag == tags.CLOSE_COMPLETE:
                closes += 1
            elif frame.tag == tags.ERROR_RESPONSE:
                if not failure:
                    failure, self.failed_step = self._error(frame), step
            elif frame.tag in (tags.NOTIFICATION_RESPONSE, tags.PARAMETER_STATUS) or (
                frame.tag == tags.NOTICE_RESPONSE and deliver and self._shows_notices
            ):
                self._show(frame)
            elif frame.tag == tags.NOTICE_RESPONSE:
                self._was_in_block |= _sqlstate(frame) == _ALREADY_IN_TRANSACTION
            elif frame.tag not in (tags.PARSE_COMPLETE, tags.BIND_COMPLETE) and not failure:
                try:
                    (deliver or replies[step].append)(frame)
                except Nl2sqlError as error:
                    failure, self.failed_step = error, step
        self.note_ready(frame.body)
        if failure:
            raise failure
        return replies

    async def pass_query(self, sql: bytes) -> bytes | None:
        """Runs one of the client's own statements. Its CommandComplete is returned, not sent."""
        completion = None
        self.state.requests += 1
        self._relay.server.send(messages.query(sql))
        self._kept_awake, self.unnamed_is_stale, self.is_working = False, False, True
        while (frame := await self._relay.read(tags.ROWS)).tag != tags.READY_FOR_QUERY:
            warns_of_our_begin = self.promoted and frame.tag == tags.NOTICE_RESPONSE
            if frame.tag == tags.COMMAND_COMPLETE:
                self.state.server_sent(frame.tag, frame.body)
                completion = frame.encode()
            elif not (warns_of_our_begin and _sqlstate(frame) == _ALREADY_IN_TRANSACTION):
                self._show(frame)
        self.note_ready(frame.body)
        self._notice_client_work(worked=True)
        return completion

    async def settle(self) -> bool:
        """Waits for the replies to all that the client sent before, and closes its open batch.

        It returns False if that batch has failed, so that everything up to its Sync must be
        skipped.
        """
        state = self.state
        behind = state.unanswered or state.count_in_doubt or self._relay.server.framer.remainder
        if not (behind or state.batch):
            return True
        caught_up = await self._catch_up()
        self._notice_client_work(worked=state.batch is Batch.WORK)
        if not caught_up:
            return False
        if state.batch is Batch.WORK and state.status == UNKNOWN:
            await self._promote_unless_in_block()
        elif state.batch is Batch.WORK and state.status == IDLE:
            await self.promote(has_work=True)
        else:
            await self.exchange([])
        return True

    async def promote(self, *, has_work: bool) -> None:
        await self.exchange([command(b"BEGIN")])
        self.promoted = PromotedTransaction(self.state.transaction_commands, has_work)

    async def end_promoted(self) -> None:
        """Commits or rolls back, as the server would have at this point."""
        if self.promoted is None:
            return
        if self.state.batch or self.state.unanswered:
            await self._catch_up()
            self._notice_client_work(worked=self.state.batch is Batch.WORK)
            await self.exchange([])
        promoted, self.promoted = self.promoted, None
        if promoted and self.state.status != IDLE:
            keep = promoted.has_work and not promoted.doomed and self.state.status != FAILED
            await self.exchange([command(b"COMMIT" if keep else b"ROLLBACK")])

    async def release(self) -> None:
        """Lets the server's idle timers run again."""
        if self._kept_awake or self.unnamed_is_stale:
            await self.exchange([])

    def _notice_client_work(self, *, worked: bool) -> None:
        if self.promoted:
            self.promoted.has_work |= worked
            if self.promoted.transaction_commands != self.state.transaction_commands:
                self.promoted = None  # The client's own BEGIN or COMMIT has taken over.

    async def _catch_up(self) -> bool:
        """Relays replies up to a marker: an empty statement whose parameter types echo back.

        Counting replies is not enough, since a miscount would let a client forge ours.
        """
        state, client = self.state, self._relay.client
        if self._batch_has_failed():
            return False
        nonce = [secrets.randbits(31) | 1 << 31 for _ in range(3)]
        forget = messages.close(STATEMENT, OURS)
        marker = messages.parse(OURS, b"", nonce) + messages.describe(STATEMENT, OURS)
        self._relay.server.send(forget + marker + forget + messages.FLUSH)
        self.is_working = True
        held: list[bytes] = []  # The marker's own two acknowledgements come just before it.
        while True:
            frame = await self._relay.read(b"" if held else tags.ROWS)
            if frame.tag == tags.PARAMETER_DESCRIPTION and frame.body == messages.type_list(nonce):
                break
            if frame.tag in (tags.PARSE_COMPLETE, tags.CLOSE_COMPLETE):
                held.append(frame.encode())
                continue
            client.send(b"".join(held))
            held.clear()
            self._show(frame)
            if self._batch_has_failed():
                self.is_working = False
                return False
        client.send(b"".join(held[:-2]))
        while (await self._relay.read(tags.ASYNCHRONOUS)).tag != tags.CLOSE_COMPLETE:
            pass
        state.unanswered, state.count_in_doubt, self.is_working = 0, False, False
        return True

    def _batch_has_failed(self) -> bool:
        """True if the server is skipping to the batch's Sync, and would never answer a marker."""
        state = self.state
        if not (state.batch and state.failed):
            return False
        if state.count_in_doubt:
            raise ProtocolError(
                "nl2sql cannot tell which batch of this pipeline has failed",
                hint="Send a Sync before each simple Query, and before a question after COPY.",
            )
        return not state.unanswered

    async def _promote_unless_in_block(self) -> None:
        """Sends BEGIN, since only its warning tells a transaction block from an implicit one."""
        self._was_in_block = False
        steps = [_NOTICE_LEVEL, _SHOW_WARNINGS, b"BEGIN"]
        replies = await self.exchange([command(step) for step in steps])
        if not self._was_in_block:
            self.promoted = PromotedTransaction(self.state.transaction_commands, has_work=True)
        (level,) = messages.Reader(replies[0][0].body).values()
        await self.exchange([command(b"SET LOCAL client_min_messages = %b" % (level or b"notice"))])

    def note_ready(self, status: bytes) -> None:
        state = self.state
        state.status, state.failed, state.unanswered, state.batch = status, False, 0, Batch.NOTHING
        self.is_working = state.bound = False

    def _show(self, frame: Frame) -> None:
        self.state.server_sent(frame.tag, frame.body)
        self._relay.client.send(frame.encode())

    def _error(self, frame: Frame) -> ServerError:
        fields = messages.read_fields(frame.body)
        if fields.get(messages.Field.SEVERITY) in (b"FATAL", b"PANIC"):
            self._relay.client.send(frame.encode())
        if self._withholds_values:
            fields = messages.without_values(fields)
        return ServerError(fields, self.state.codec)


def _sqlstate(frame: Frame) -> bytes | None:
    return messages.read_fields(frame.body).get(messages.Field.SQLSTATE)
