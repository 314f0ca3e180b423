"""Runs steps on the client's session read-only, time-limited and rolled back.

This is the second defence against a write, after the guard.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.databases.postgres_limits import impose_limits, restore_limits
from nl2sql_proxy.protocols.postgres.backend import Backend, Replies, Stream, command
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.messages import Reader
from nl2sql_proxy.protocols.postgres.state import FAILED, IDLE

_RELEASE = command(b"RELEASE nl2sql_read_only")
_ENTER = {
    True: [command(b"BEGIN READ ONLY")],
    False: [command(b"SAVEPOINT nl2sql_read_only"), command(b"SET LOCAL transaction_read_only=on")],
}
_LEAVE = {
    True: [command(b"ROLLBACK")],
    False: [command(b"ROLLBACK TO nl2sql_read_only"), _RELEASE],
}
_CLEANUP_ATTEMPTS = 3


def aborted_transaction() -> Nl2sqlError:
    return Nl2sqlError(
        "current transaction is aborted, commands ignored until end of transaction block",
        hint="Send ROLLBACK first.",
        sqlstate="25P02",
    )


class ReadOnly:
    """The wrapper that puts runs on a client's session in a read-only transaction or savepoint."""

    def __init__(self, backend: Backend, limits: LimitOptions) -> None:
        self._backend = backend
        self._limits = command(impose_limits(limits).encode())
        self.seconds = limits.statement_timeout
        self._idles_out = False

    async def run(
        self, steps: Sequence[bytes], stream: Stream | None = None, *, before_wait: bool = False
    ) -> Replies:
        """Runs the steps and rolls back. An error leaves the client's transaction as it was."""
        idle = self._backend.state.status == IDLE
        enter = self._enter(idle)
        # Behind a pooler a Flush would hold on to a server, so it is sent only where needed.
        keep_awake = before_wait and (self._idles_out or not idle)
        try:
            replies = await self._backend.exchange(
                [*enter, *steps, *_LEAVE[idle]],
                stream and replace(stream, step=stream.step + len(enter)),
                keep_awake=keep_awake,
            )
        except Nl2sqlError:
            await self._clean_up(idle, keep_awake=keep_awake)
            raise
        self._idles_out = _settings(replies[len(enter) - 1])[2] not in ("", "0")
        return replies[len(enter) : len(enter) + len(steps)]

    async def open(self, step: bytes) -> None:
        """Binds a portal or declares a cursor, which a rollback would destroy. No row is read."""
        if self._backend.state.status == IDLE:
            await self._backend.promote(has_work=False)
        enter = self._enter(idle=False)
        try:
            replies = await self._backend.exchange([*enter, step])
            restore = restore_limits(*_settings(replies[len(enter) - 1])[:2])
            await self._backend.exchange([command(restore.encode()), _RELEASE])
        except Nl2sqlError:
            await self._clean_up(idle=False, keep_awake=False)
            raise

    def _enter(self, idle: bool) -> list[bytes]:
        if self._backend.state.status == FAILED:
            raise aborted_transaction()
        return [*_ENTER[idle], self._limits]

    async def _clean_up(self, idle: bool, *, keep_awake: bool) -> None:
        state = self._backend.state
        for _ in range(_CLEANUP_ATTEMPTS):  # A late cancel request may hit the rollback itself.
            if state.status == FAILED:
                with suppress(Nl2sqlError):
                    await self._backend.exchange(_LEAVE[idle], keep_awake=keep_awake)
        if idle and state.status != IDLE:
            raise ConnectionError("cannot end a read-only transaction")


def _settings(replies: Sequence[Frame]) -> list[str]:
    return [(value or b"").decode("ascii", "replace") for value in Reader(replies[0].body).values()]
