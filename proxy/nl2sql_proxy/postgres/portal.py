"""A statement with questions in it, from prepared to run."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from nl2sql_catalog.errors import Nl2sqlError, QueryError
from nl2sql_engine.caller import Answer
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.asker import PostgresAsker
from nl2sql_proxy.postgres.backend import OURS, Backend, Stream, command
from nl2sql_proxy.postgres.fill import fill, in_cursor
from nl2sql_proxy.postgres.framing import Frame
from nl2sql_proxy.postgres.messages import NO_PARAMETERS, PORTAL, STATEMENT, ServerError
from nl2sql_proxy.postgres.read_only import ReadOnly
from nl2sql_proxy.postgres.relay import Relay
from nl2sql_proxy.postgres.state import IDLE
from nl2sql_proxy.statements.statement import Hole, Statement, notices_of
from nl2sql_proxy.wire.asker import label
from nl2sql_proxy.wire.encodings import encode_sql
from nl2sql_proxy.wire.result_cache import NO_SHELF, Shelf

_TEXT, _UNSPECIFIED = 25, (0, 705)


@dataclass
class Prepared:
    """Its questions are answered anew at each Bind, since the role or tenant may have changed."""

    statement: Statement
    declared_types: Sequence[int] = ()
    shape: list[tuple[bytes, int]] | None = None
    """The columns that the client was last told of."""

    @property
    def types(self) -> list[int]:
        """A question's parameter vanishes from the SQL, so the server cannot infer its type."""
        numbers = self.statement.parameters
        types = [*self.declared_types, *[0] * (max(numbers, default=0) - len(self.declared_types))]
        return [_TEXT if n in numbers and t in _UNSPECIFIED else t for n, t in enumerate(types, 1)]


@dataclass
class Portal:
    prepared: Prepared
    sql: bytes
    notices: list[str]
    audit_ids: list[str]
    values: Sequence[bytes | None]
    arguments: bytes
    checked_at: int
    """The session's count of requests when `sql` was guarded and encoded."""
    shelf: Shelf
    describe_first: bool = False
    server_name: bytes | None = None
    """Set once the server holds it, which it need only for fetching in batches."""
    finished: bool = False

    def bind_as(self, name: bytes) -> bytes:
        parse = messages.parse(OURS, self.sql, self.prepared.types)
        return parse + messages.bind(name, OURS, self.arguments)


class Executor:
    def __init__(
        self, relay: Relay, backend: Backend, read_only: ReadOnly, asker: PostgresAsker
    ) -> None:
        self._send = relay.client.send_soon
        self._state = relay.state
        self._backend = backend
        self._read_only = read_only
        self._asker = asker

    async def bind(
        self,
        prepared: Prepared,
        values: Sequence[bytes | None] = (),
        arguments: bytes = NO_PARAMETERS,
    ) -> Portal:
        answers = await self._asker.answers(prepared.statement, values, self._state.codec)
        notices = notices_of(answers)
        audit_ids = [answer.audit_id for answer in answers.values()]
        with self._asker.reporting_failure(audit_ids):
            sql = await self._runnable(prepared.statement, answers)
        return Portal(
            prepared,
            label(audit_ids) + sql,
            notices,
            audit_ids,
            values,
            arguments,
            self._state.requests,
            self._asker.shelf(prepared.statement, answers, sql, arguments),
        )

    async def _check_again(self, portal: Portal) -> None:
        """The server first sees the SQL now. A new search path or encoding changes its meaning."""
        if portal.checked_at != self._state.requests and not (
            portal.server_name or portal.finished
        ):
            fresh = await self.bind(portal.prepared, portal.values, portal.arguments)
            portal.sql, portal.notices, portal.audit_ids = fresh.sql, fresh.notices, fresh.audit_ids
            portal.checked_at, portal.shelf = fresh.checked_at, fresh.shelf

    async def _runnable(self, statement: Statement, answers: Mapping[Hole, Answer]) -> bytes:
        query = statement.filled(answers, fill)
        if self._asker.is_guarded:
            query = (await self._asker.screen(query)).sql
        return encode_sql(in_cursor(statement.cursor, query), self._state.codec)

    async def describe_statement(self, prepared: Prepared) -> None:
        answers = await self._asker.shapes(prepared.statement)
        sql = await self._runnable(prepared.statement, answers)
        step = messages.parse(OURS, sql, prepared.types) + messages.describe(STATEMENT, OURS)
        await self._describe(prepared, step)

    async def describe_portal(self, portal: Portal) -> None:
        await self._check_again(portal)
        binding = b"" if portal.server_name else portal.bind_as(OURS)
        step = binding + messages.describe(PORTAL, portal.server_name or OURS)
        await self._describe(portal.prepared, step)

    async def execute(self, portal: Portal, max_rows: int = 0, *, simple: bool = False) -> bytes:
        """Sends the rows. Returns the message that ends them, for the caller to send."""
        await self._check_again(portal)
        try:
            with (
                self._asker.reporting_failure(portal.audit_ids),
                _column_lists_checked(portal.prepared),
            ):
                completion = await self._execute(portal, max_rows, simple)
        finally:
            self._show_sql(portal)
        self._asker.report_run(portal.audit_ids, None)
        return completion

    async def _execute(self, portal: Portal, max_rows: int, simple: bool) -> bytes:
        describing, portal.describe_first = portal.describe_first, False
        if portal.finished:
            return messages.command_complete(b"SELECT 0")
        if portal.prepared.statement.cursor:
            await self._declare(portal)
            return messages.NO_DATA * describing + messages.command_complete(b"DECLARE CURSOR")
        if max_rows > 0 and portal.server_name is None:
            name = b"nl2sql_" + secrets.token_hex(8).encode()
            await self._read_only.open(portal.bind_as(name))
            portal.server_name = name
        name = portal.server_name or OURS
        step = b"" if portal.server_name else portal.bind_as(OURS)
        step += messages.describe(PORTAL, name) + messages.execute(name, max_rows)
        completion = []

        def deliver(frame: Frame | bytes) -> None:
            if isinstance(frame, bytes):
                self._send(frame)
                return
            self._show_sql(portal)
            if frame.tag in b"Cs":
                completion.append(frame.encode())
            elif frame.tag not in b"Tn":
                self._send(frame.encode())
            elif describing or (simple and frame.tag == b"T"):
                self._tell_shape(portal.prepared, frame)
            elif frame.tag == b"T" and portal.prepared.shape not in (None, _shape(frame)):
                raise messages.shape_changed(
                    "The question now has other columns. Prepare it again."
                )

        is_by_itself = self._state.status == IDLE and not self._backend.adoption
        shelf = portal.shelf if is_by_itself and not portal.server_name else NO_SHELF
        await shelf.serve(
            lambda own: self._read_only.run([step], Stream(0, own)), deliver, portal.notices.append
        )
        portal.finished = portal.server_name is None
        return b"".join(completion)

    def _show_sql(self, portal: Portal) -> None:
        """With the first reply, so that the client is woken once."""
        while portal.notices:
            self._asker.notify(portal.notices.pop(0))

    async def close(self, portal: Portal) -> None:
        if portal.server_name:
            # Its extra CloseComplete shifts no replies, since nothing follows it.
            await self._backend.exchange([messages.close(PORTAL, portal.server_name)])

    async def _declare(self, portal: Portal) -> None:
        cursor = portal.prepared.statement.cursor
        assert cursor
        name = encode_sql(cursor.name, self._state.codec)
        await self._read_only.open(portal.bind_as(OURS) + messages.execute(OURS))
        try:
            await self._read_only.run(
                [command(b"MOVE FORWARD ALL IN " + name), command(b"MOVE ABSOLUTE 0 IN " + name)]
            )
        except Nl2sqlError:
            with suppress(Nl2sqlError):
                await self._read_only.run([command(b"CLOSE " + name)])
            raise
        portal.finished = True
        if self._backend.adoption:
            self._backend.adoption.has_work |= cursor.hold  # It outlives only a commit.

    async def _describe(self, prepared: Prepared, step: bytes) -> None:
        with _column_lists_checked(prepared):
            (replies,) = await self._read_only.run([step])
        for frame in replies:
            self._tell_shape(prepared, frame)

    def _tell_shape(self, prepared: Prepared, frame: Frame) -> None:
        if frame.tag == b"T":
            prepared.shape = _shape(frame)
        self._send(frame.encode())


@contextmanager
def _column_lists_checked(prepared: Prepared) -> Iterator[None]:
    """The server reports a short `AS t(a type)` as a fault in the UNION that we wrote."""
    try:
        yield
    except ServerError as error:
        is_typed = any(kind for hole in prepared.statement.holes for _, kind in hole.columns)
        if is_typed and error.fields.get(b"R") == b"transformSetOperationTree":
            raise QueryError(
                "the list after AS does not match the columns of the answer",
                hint="List every column. SELECT nl2sql('...') shows them.",
            ) from error
        raise


def _shape(frame: Frame) -> list[tuple[bytes, int]]:
    return messages.read_shape(frame.body)
