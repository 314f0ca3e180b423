"""Runs steps on the client's session read-only, time-limited and rolled back.

This is the second defence against a write, after the guard.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.databases.postgres_limits import (
    impose_limits,
    impose_limits_silently,
    restore_limits,
)
from nl2sql_proxy.link.verdicts import Check
from nl2sql_proxy.protocols.postgres.backend import OURS, Backend, Replies, Sent, Stream, command
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.kept_statements import KeptStatements
from nl2sql_proxy.protocols.postgres.messages import (
    NO_PARAMETERS,
    Field,
    Reader,
    ServerError,
    execute,
)
from nl2sql_proxy.protocols.postgres.state import FAILED, IDLE

_RELEASE = command(b"RELEASE nl2sql_read_only")
_ENTER = {
    # It holds one query, and the checks before that must see the catalog as it is by then.
    True: [command(b"BEGIN READ ONLY ISOLATION LEVEL READ COMMITTED")],
    False: [command(b"SAVEPOINT nl2sql_read_only"), command(b"SET LOCAL transaction_read_only=on")],
}
_LEAVE = {
    True: [command(b"ROLLBACK")],
    False: [command(b"ROLLBACK TO nl2sql_read_only"), _RELEASE],
}
_CLEANUP_ATTEMPTS = 3
_EXECUTE = execute(OURS)
_HAS_WAITED = ("57014", "55P03")  # It was cancelled, or is out of time.
# The server's routines that find a statement gone, or its columns changed, before any row.
_OF_A_KEPT_STATEMENT = (b"FetchPreparedStatement", b"RevalidateCachedQuery")


def aborted_transaction() -> Nl2sqlError:
    return Nl2sqlError(
        "current transaction is aborted, commands ignored until end of transaction block",
        hint="Send ROLLBACK first.",
        sqlstate="25P02",
    )


class CheckFailed(Exception):
    """A verdict no longer holds, or could not be checked. Its query has not begun."""


class ReadOnly:
    """The wrapper that puts runs on a client's session in a read-only transaction or savepoint."""

    def __init__(self, backend: Backend, limits: LimitOptions) -> None:
        self._backend = backend
        self.kept = KeptStatements()
        self._limits = command(impose_limits(limits).encode())
        self._limits_check = Check(impose_limits_silently(limits).encode(), NO_PARAMETERS)
        self.seconds = limits.statement_timeout
        self._idles_out = False

    async def run(
        self,
        steps: Sequence[bytes],
        stream: Stream | None = None,
        *,
        checks: Sequence[Check] = (),
        before_wait: bool = False,
    ) -> Replies:
        """Runs the steps and rolls back. An error leaves the client's transaction as it was."""
        idle = self._backend.state.status == IDLE
        enter = self._enter(idle, checks)
        # Behind a pooler a Flush would hold on to a server, so it is sent only where needed.
        keep_awake = before_wait and (self._idles_out or not idle)
        try:
            replies = await self._backend.exchange(
                [*enter, *steps, *_LEAVE[idle]],
                stream and replace(stream, step=stream.step + len(enter)),
                keep_awake=keep_awake,
            )
        except Nl2sqlError as error:
            await self._recover(error, checks, idle=idle, keep_awake=keep_awake)
            raise
        self._idles_out = _settings(replies[len(_ENTER[idle])])[2] not in ("", "0")
        return replies[len(enter) : len(enter) + len(steps)]

    def send_checked(self, checks: Sequence[Check], step: bytes) -> Sent:
        """Begins what `run` does with one step, which the server skips if a check fails."""
        kept, idle = self.kept, self._backend.state.status == IDLE
        checking = [kept.bind(*check) + _EXECUTE for check in (self._limits_check, *checks)]
        # The way in and out is not kept prepared, since its loss would abort the client's work.
        steps = [*_ENTER[idle], *checking, step, *_LEAVE[idle]]
        return self._backend.send(steps, closing=kept.take_closing())

    async def receive_checked(self, sent: Sent, deliver: Callable[[Frame | bytes], None]) -> None:
        idle = self._backend.state.status == IDLE
        step = sent.steps - len(_LEAVE[idle]) - 1
        try:
            await self._backend.receive(sent, Stream(step, deliver))
        except Nl2sqlError as error:
            failed_step = self._backend.failed_step
            self.kept.failed(error.sqlstate)
            await self._clean_up(idle, keep_awake=False)
            if failed_step <= step and _is_to_be_checked_anew(error, is_before=failed_step < step):
                raise CheckFailed from error
            raise

    async def open(self, step: bytes, checks: Sequence[Check]) -> None:
        """Binds a portal or declares a cursor, which a rollback would destroy. No row is read."""
        if self._backend.state.status == IDLE:
            await self._backend.promote(has_work=False)
        enter = self._enter(False, checks)
        try:
            replies = await self._backend.exchange([*enter, step])
            restore = restore_limits(*_settings(replies[len(_ENTER[False])])[:2])
            await self._backend.exchange([command(restore.encode()), _RELEASE])
        except Nl2sqlError as error:
            await self._recover(error, checks, idle=False, keep_awake=False)
            raise

    async def _recover(
        self, error: Nl2sqlError, checks: Sequence[Check], *, idle: bool, keep_awake: bool
    ) -> None:
        """Rolls back after an error, and raises CheckFailed if that came from a check."""
        place = self._backend.failed_step - len(_ENTER[idle]) - 1
        await self._clean_up(idle, keep_awake=keep_awake)
        if 0 <= place < len(checks) and _is_to_be_checked_anew(error, is_before=True):
            raise CheckFailed from error

    def _enter(self, idle: bool, checks: Sequence[Check]) -> list[bytes]:
        if self._backend.state.status == FAILED:
            raise aborted_transaction()
        return [*_ENTER[idle], self._limits, *(command(*check) for check in checks)]

    async def _clean_up(self, idle: bool, *, keep_awake: bool) -> None:
        state = self._backend.state
        for _ in range(_CLEANUP_ATTEMPTS):  # A late cancel request may hit the rollback itself.
            if state.status == FAILED:
                with suppress(Nl2sqlError):
                    await self._backend.exchange(_LEAVE[idle], keep_awake=keep_awake)
        if idle and state.status != IDLE:
            raise ConnectionError("cannot end a read-only transaction")


def _is_to_be_checked_anew(error: Nl2sqlError, *, is_before: bool) -> bool:
    if not isinstance(error, ServerError) or error.sqlstate in _HAS_WAITED:
        return False
    return is_before or error.fields.get(Field.ROUTINE) in _OF_A_KEPT_STATEMENT


def _settings(replies: Sequence[Frame]) -> list[str]:
    return [(value or b"").decode("ascii", "replace") for value in Reader(replies[0].body).values()]
