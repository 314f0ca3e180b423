"""Runs a statement that holds questions on the client's PostgreSQL session, and relays its rows."""

import itertools
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from nl2sql_catalog.errors import Nl2sqlError, QueryError
from nl2sql_proxy.link.result_cache import NOT_CACHED
from nl2sql_proxy.link.verdicts import Check
from nl2sql_proxy.protocols.common.encodings import encode_sql
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.backend import OURS, Backend, Stream, command
from nl2sql_proxy.protocols.postgres.bind_values import UNSPECIFIED, with_inferred
from nl2sql_proxy.protocols.postgres.engine_client import Consent, PostgresEngineClient
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.messages import (
    NO_PARAMETERS,
    PORTAL,
    STATEMENT,
    ServerError,
    read_shape,
)
from nl2sql_proxy.protocols.postgres.read_only import CheckFailed, ReadOnly
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.state import IDLE
from nl2sql_proxy.statements.answering import Answering, Runnable
from nl2sql_proxy.statements.postgres_substitution import in_cursor, substitute
from nl2sql_proxy.statements.statement import Bound, Statement

T = TypeVar("T")
MOST_VERDICTS = 3
_TEXT = 25
_SERIALS = itertools.count(1)


@dataclass
class Prepared:
    """A statement that holds questions. Each Bind answers them anew, as the role may change."""

    statement: Statement
    declared_types: Sequence[int] = ()
    description: bytes | None = None
    """The RowDescription that the client was last sent."""
    plain_sql: bytes = b""
    """Its text, if it is one query that holds no question."""
    serial: int = field(default_factory=_SERIALS.__next__)
    """It changes whenever the client is told anew of the parameters' types."""
    is_confirmed: bool = True
    """False once the client may have dropped it, until the server has been asked."""

    def has_shape(self, description: bytes) -> bool:
        """True if these are the columns that the client was last told of."""
        told = self.description
        return told is None or told == description or read_shape(told) == read_shape(description)

    def require_shape(self, description: bytes) -> None:
        if not self.has_shape(description):
            raise messages.shape_changed("The question now has other columns. Prepare it again.")

    @property
    def types(self) -> list[int]:
        """The types of its parameters. The server cannot infer those that bring a question."""
        numbers = self.statement.parameters
        types = [*self.declared_types, *[0] * (max(numbers, default=0) - len(self.declared_types))]
        return [_TEXT if n in numbers and t in UNSPECIFIED else t for n, t in enumerate(types, 1)]


@dataclass
class Portal:
    """A prepared statement whose questions have been answered, and which is ready to run."""

    prepared: Prepared
    runnable: Runnable
    sql: bytes
    """The runnable's SQL as the server gets it: labelled, encoded, and inside any DECLARE."""
    notices: list[str]
    values: Sequence[Bound]
    arguments: bytes
    checked_at: int
    """The session's count of requests when `sql` was guarded and encoded."""
    consent: Consent | None
    """None if the connection is not guarded."""
    describe_first: bool = False
    server_name: bytes | None = None
    """Its name on the server, which holds it only if the client fetches in batches."""
    finished: bool = False

    def bind_as(self, name: bytes) -> bytes:
        parse = messages.parse(OURS, self.sql, self.prepared.types)
        return parse + messages.bind(name, OURS, self.arguments)


class Executor:
    """The sender of answered statements to a PostgreSQL server, and of their rows to the client."""

    def __init__(
        self,
        relay: Relay,
        backend: Backend,
        read_only: ReadOnly,
        engine: PostgresEngineClient,
        *,
        is_guarded: bool,
    ) -> None:
        self._send = relay.client.send_soon
        self._time_limit = relay.time_limit
        self._state = relay.state
        self._backend = backend
        self._read_only = read_only
        self._engine = engine
        self._answering = Answering(engine, substitute, is_guarded=is_guarded)

    async def bind(
        self,
        prepared: Prepared,
        values: Sequence[Bound] = (),
        arguments: bytes = NO_PARAMETERS,
    ) -> Portal:
        """Has the statement's questions answered. Nothing is run yet."""
        statement = prepared.statement
        notices: list[str] = []
        self._engine.last_consent = None
        runnable = await self._answering.answer(
            statement, values, self._state.codec, notices.append
        )
        with runnable.auditing_failure():
            sql = self._labelled(statement, runnable)
        return Portal(
            prepared=prepared,
            runnable=runnable,
            sql=sql,
            notices=notices,
            values=values,
            arguments=arguments,
            checked_at=self._state.requests,
            consent=self._engine.last_consent,
        )

    async def _check_again(self, portal: Portal) -> None:
        """Answers anew if the client has since sent something that may change a setting."""
        if portal.checked_at != self._state.requests and not (
            portal.server_name or portal.finished
        ):
            fresh = await self.bind(portal.prepared, portal.values, portal.arguments)
            portal.runnable, portal.sql, portal.consent = fresh.runnable, fresh.sql, fresh.consent
            portal.notices, portal.checked_at = fresh.notices, fresh.checked_at

    async def _checked(
        self,
        portal: Portal,
        run: Callable[[Sequence[Check]], Awaitable[T]],
        *,
        is_new: bool = False,
    ) -> T:
        """Runs a portal with the checks of the guard's verdict, since Bind may be long past."""
        if not portal.consent or portal.server_name or portal.finished:
            return await run(())
        for _ in range(MOST_VERDICTS):
            if portal.consent.checks is not None or is_new:
                with suppress(CheckFailed):
                    return await run(portal.consent.checks or ())
            sql = (await self._engine.guard_statement(portal.consent.sql)).sql
            assert self._engine.last_consent
            portal.consent, is_new = self._engine.last_consent, True
            portal.runnable = replace(portal.runnable, sql=sql)
            portal.sql = self._labelled(portal.prepared.statement, portal.runnable)
        raise QueryError(
            "the tables or functions of this query keep changing",
            hint="Run it again.",
            sqlstate="40001",
        )

    def _labelled(self, statement: Statement, runnable: Runnable) -> bytes:
        return runnable.label.encode() + self._encode(statement, runnable.sql)

    def _encode(self, statement: Statement, sql: str) -> bytes:
        return encode_sql(in_cursor(statement.cursor, sql), self._state.codec)

    async def describe_statement(self, prepared: Prepared) -> None:
        prepared.serial = next(_SERIALS)
        described = await self._answering.describe(prepared.statement)
        prepared.declared_types = with_inferred(prepared.declared_types, described.parameters)
        sql = self._encode(prepared.statement, described.sql)
        step = messages.parse(OURS, sql, prepared.types) + messages.describe(STATEMENT, OURS)
        await self._describe(prepared, step)

    async def describe_portal(self, portal: Portal) -> None:
        async def describe(checks: Sequence[Check]) -> None:
            binding = b"" if portal.server_name else portal.bind_as(OURS)
            step = binding + messages.describe(PORTAL, portal.server_name or OURS)
            await self._describe(portal.prepared, step, checks)

        await self._check_again(portal)
        await self._checked(portal, describe)

    async def execute(self, portal: Portal, max_rows: int = 0, *, simple: bool = False) -> bytes:
        """Sends the rows. Returns the message that ends them, for the caller to send."""
        await self._check_again(portal)
        try:
            with (
                portal.runnable.audited(),
                _column_lists_checked(portal.prepared),
                self._time_limit(self._read_only.seconds),
            ):
                describing, portal.describe_first = portal.describe_first, False
                run = partial(self._execute, portal, max_rows, simple, describing)
                return await self._checked(portal, run, is_new=simple)
        finally:
            self._show_sql(portal)

    async def _execute(
        self, portal: Portal, max_rows: int, simple: bool, describing: bool, checks: Sequence[Check]
    ) -> bytes:
        if portal.finished:
            return messages.command_complete(b"SELECT 0")
        if portal.prepared.statement.cursor:
            await self._declare(portal, checks)
            description = messages.NO_DATA if describing else b""
            return description + messages.command_complete(b"DECLARE CURSOR")
        if max_rows > 0 and portal.server_name is None:
            name = b"nl2sql_" + secrets.token_hex(8).encode()
            await self._read_only.open(portal.bind_as(name), checks)
            portal.server_name, checks = name, ()
        name = portal.server_name or OURS
        step = b"" if portal.server_name else portal.bind_as(OURS)
        step += messages.describe(PORTAL, name) + messages.execute(name, max_rows)
        completion = []

        def deliver(frame: Frame | bytes) -> None:
            if isinstance(frame, bytes):
                self._send(frame)
                return
            self._show_sql(portal)
            if frame.tag in (tags.COMMAND_COMPLETE, tags.PORTAL_SUSPENDED):
                completion.append(frame.encode())
                portal.runnable.tally.count(_rows_sent(frame, max_rows))
            elif frame.tag not in (tags.ROW_DESCRIPTION, tags.NO_DATA):
                self._send(frame.encode())
            elif describing or (simple and frame.tag == tags.ROW_DESCRIPTION):
                self._tell_shape(portal.prepared, frame)
            elif frame.tag == tags.ROW_DESCRIPTION:
                portal.prepared.require_shape(frame.body)

        is_by_itself = self._state.status == IDLE and not self._backend.promoted
        may_cache = is_by_itself and not portal.server_name
        codec = self._state.codec
        slot = portal.runnable.cache_slot(portal.arguments, codec) if may_cache else NOT_CACHED
        await slot.serve(
            lambda own: self._read_only.run([step], Stream(0, own), checks=checks),
            deliver,
            portal.notices.append,
        )
        portal.finished = portal.server_name is None
        return b"".join(completion)

    def _show_sql(self, portal: Portal) -> None:
        """Sends the waiting notices. They go with the first reply, to wake the client once."""
        while portal.notices:
            self._engine.notify(portal.notices.pop(0))

    async def close(self, portal: Portal) -> None:
        if portal.server_name:
            # Its extra CloseComplete shifts no replies, since nothing follows it.
            await self._backend.exchange([messages.close(PORTAL, portal.server_name)])

    async def _declare(self, portal: Portal, checks: Sequence[Check]) -> None:
        cursor = portal.prepared.statement.cursor
        assert cursor
        name = encode_sql(cursor.name, self._state.codec)
        await self._read_only.open(portal.bind_as(OURS) + messages.execute(OURS), checks)
        try:
            await self._read_only.run(
                [command(b"MOVE FORWARD ALL IN " + name), command(b"MOVE ABSOLUTE 0 IN " + name)]
            )
        except Nl2sqlError:
            with suppress(Nl2sqlError):
                await self._read_only.run([command(b"CLOSE " + name)])
            raise
        portal.finished = True
        if self._backend.promoted:
            self._backend.promoted.has_work |= cursor.hold  # It outlives only a commit.

    async def _describe(
        self, prepared: Prepared, step: bytes, checks: Sequence[Check] = ()
    ) -> None:
        with _column_lists_checked(prepared):
            (replies,) = await self._read_only.run([step], checks=checks)
        for frame in replies:
            self._tell_shape(prepared, frame)

    def _tell_shape(self, prepared: Prepared, frame: Frame) -> None:
        if frame.tag == tags.ROW_DESCRIPTION:
            prepared.description = frame.body
        self._send(frame.encode())


@contextmanager
def _column_lists_checked(prepared: Prepared) -> Iterator[None]:
    """Rewords the server's error for a short `AS t(a type)`, which blames our own UNION."""
    try:
        yield
    except ServerError as error:
        is_typed = any(
            placeholder.has_column_types for placeholder in prepared.statement.placeholders
        )
        if is_typed and error.fields.get(messages.Field.ROUTINE) == b"transformSetOperationTree":
            raise QueryError(
                "the list after AS does not match the columns of the answer",
                hint="List every column. SELECT nl2sql('...') shows them.",
            ) from error
        raise


def _rows_sent(ending: Frame, max_rows: int) -> int:
    if ending.tag == tags.PORTAL_SUSPENDED:
        return max_rows
    count = ending.body[:-1].rpartition(b" ")[2]
    return int(count) if count.isdigit() else 0
