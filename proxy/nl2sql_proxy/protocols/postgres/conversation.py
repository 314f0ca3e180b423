"""Handles the messages of one client that concern questions, in both query protocols."""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, NotSupported, QueryError
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.postgres.tokens import postgres_token_rules
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.link.verdicts import trimmed
from nl2sql_proxy.protocols.common.base_relay import Handling
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.encodings import encode_sql
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.backend import Backend
from nl2sql_proxy.protocols.postgres.bind_values import read_bound
from nl2sql_proxy.protocols.postgres.engine_client import PostgresEngineClient
from nl2sql_proxy.protocols.postgres.executor import Executor, Portal, Prepared
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.messages import PORTAL, STATEMENT
from nl2sql_proxy.protocols.postgres.read_only import ReadOnly
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.repeat import Repeat
from nl2sql_proxy.protocols.postgres.repeats import FIRST_USER_TYPE, Repeats
from nl2sql_proxy.protocols.postgres.state import IDLE
from nl2sql_proxy.statements.recognise import Recogniser
from nl2sql_proxy.statements.statement import Statement, too_long

# The server holds this under a prepared question's name, so that DEALLOCATE and DISCARD work,
# while EXECUTE, which would run outside our savepoint, fails.
_STAND_IN_COLUMN = b"nl2sql_prepared_question"
_STAND_IN = b"SELECT 'a question cannot be run by EXECUTE'::text::int AS " + _STAND_IN_COLUMN

_DROPS_STATEMENTS = re.compile(r"\b(deallocate|discard)\b", re.I)
_SURELY_A_QUERY = re.compile(r"(?!.*set_config)(select|with|values|table|\()", re.I | re.S)


class Conversation:
    """The handler of one PostgreSQL client's messages that hold questions or must be guarded."""

    def __init__(
        self,
        relay: Relay,
        recogniser: Recogniser,
        supervisor: Supervisor,
        client: ClientInfo,
        limits: LimitOptions,
    ) -> None:
        self._relay = relay
        self._state = relay.state
        self._send = relay.client.send_soon
        self._recogniser = recogniser
        self._is_guarded = client.is_guarded
        # Notices can quote plans.
        self.backend = Backend(
            relay, shows_notices=not client.policy, withholds_values=client.withholds_values
        )
        read_only = ReadOnly(self.backend, limits)
        self.engine = PostgresEngineClient(relay, read_only, supervisor, client)
        self._executor = Executor(
            relay, self.backend, read_only, self.engine, is_guarded=client.is_guarded
        )
        self._read_only = read_only
        self._has_prepared_a_drop = False
        """True once the client has prepared a statement that drops prepared statements."""
        self._statements: dict[bytes, Prepared] = {}
        self._repeats = Repeats(relay, self.engine, self._statements)
        self._portals: dict[bytes, Portal] = {}
        self._portals_made_in = 0
        self._skipping = False
        """An error has occurred, so messages are dropped until the next Sync."""

    @property
    def watching(self) -> bool:
        holding = self._statements or self._portals or self._skipping or self.backend.promoted
        return bool(holding)

    def claim(self, frame: Frame) -> Handling | None:
        """Returns how to handle a client's message, or None to let it through to the server."""
        return (self._is_guarded and self._repeat(frame)) or self._handling(frame)

    def _repeat(self, frame: Frame) -> Repeat | None:
        self._forget_ended_portals()
        unnamed = self._portals.get(b"")
        if self._skipping or self.backend.promoted or (unnamed and unnamed.server_name):
            return None
        if (request := self._repeats.recognise(frame)) is None:
            return None
        self._portals.pop(b"", None)
        if request.prepared:
            self._statements[request.name] = request.prepared
        else:
            self._statements.pop(b"", None)

        async def take_long_way() -> None:
            handling = self._handling(frame)
            assert handling  # A guarded connection's query is always ours to handle.
            await handling()

        return Repeat(
            request, self._relay, self.backend, self._read_only, self.engine, take_long_way
        )

    def _may_drop_statements(self) -> None:
        self._read_only.kept.forget()
        for name, prepared in self._statements.items():
            prepared.is_confirmed = not name

    def _handling(self, frame: Frame) -> Handling | None:
        if frame.tag == tags.SYNC:
            self._skipping = False
            self._forget_ended_portals()
            return partial(self._end_batch, frame) if self.backend.promoted else None
        if self._skipping:
            return None if frame.tag == tags.TERMINATE else _drop
        if frame.tag == tags.QUERY:
            return self._query_handling(frame)
        if frame.tag == tags.FUNCTION_CALL and self._is_guarded:
            refusal = NotPermitted("function calls by number are not permitted", hint="Use SQL.")
            return partial(self._query, [Statement((), refusal=refusal)])
        handler = self._extended_handler(frame)
        if handler is None and frame.tag == tags.BIND:
            return self._after_dropping_portal(frame.body.partition(b"\0")[0], frame)
        return handler and partial(self._in_batch, handler, frame)

    def _query_handling(self, frame: Frame) -> Handling | None:
        self._statements.pop(b"", None)
        if statements := self._recognise(frame, frame.body):
            return partial(self._query, statements)
        if self.backend.promoted and not frame.missing:  # It shares the implicit transaction.
            text = frame.body[:-1].decode(self._state.codec, "surrogateescape")
            return partial(self._query, [Statement((text,), text=text)])
        if self.backend.promoted:
            return partial(self._end_batch, frame)
        return self._after_dropping_portal(b"", frame)

    def _after_dropping_portal(self, name: bytes, frame: Frame) -> Handling | None:
        """Closes our portal that a plain message replaces, since it would block later DDL."""
        portal = self._portals.pop(name, None)

        async def close_first(portal: Portal) -> None:
            if await self.backend.settle():
                await self._executor.close(portal)
            self._relay.pass_on(frame)

        return partial(close_first, portal) if portal and portal.server_name else None

    def _recognise(self, frame: Frame, text: bytes) -> list[Statement] | None:
        text = text.partition(b"\0")[0]
        if not (self._is_guarded or self._recogniser.is_suspect(text)):
            return None
        statements = (self._recogniser.split if self._is_guarded else self._recogniser.recognise)(
            text.decode(self._state.codec, "surrogateescape"),
            postgres_token_rules(standard_strings=self._state.standard_strings),
        )
        if self._is_guarded:  # Nothing passes unseen, not even what we take for empty.
            statements = statements or [Statement(("",))]
        if statements and frame.missing:
            return [Statement((), refusal=too_long(self._relay.client.framer.max_frame_bytes))]
        return statements

    def _extended_handler(self, frame: Frame) -> Callable[[Frame], Awaitable[None]] | None:
        first, _, rest = frame.body.partition(b"\0")
        if self._is_guarded and frame.tag in tags.EXTENDED_QUERY and _may_name_ours(frame):
            return _refuse_our_name  # It could run one of our statements outside its savepoint.
        match frame.tag:
            case tags.PARSE:
                if statements := self._recognise(frame, rest):
                    return partial(self._parse, statements)
                if not first:
                    self._statements.pop(first, None)
            case tags.BIND if rest.partition(b"\0")[0] in self._statements:
                return self._bind
            case tags.EXECUTE if self._has_prepared_a_drop and first not in self._portals:
                self._may_drop_statements()
            case tags.DESCRIBE if first[:1] == STATEMENT and first[1:] in self._statements:
                return self._describe_statement
            case tags.CLOSE if first[:1] == STATEMENT:
                self._statements.pop(first[1:], None)
            case tags.DESCRIBE | tags.CLOSE if first[:1] == PORTAL and first[1:] in self._portals:
                return partial(self._use_portal, first[1:])
            case tags.EXECUTE if first in self._portals:
                return partial(self._use_portal, first)
        return None

    async def _in_batch(self, handler: Callable[[Frame], Awaitable[None]], frame: Frame) -> None:
        try:
            if not await self.backend.settle():
                self._skipping = True
            elif frame.missing:
                raise too_long(self._relay.client.framer.max_frame_bytes)
            else:
                await handler(frame)
        except Nl2sqlError as error:
            self._fail(error)
            self._skipping = True

    async def _end_batch(self, frame: Frame) -> None:
        await self._end_promoted()
        self._relay.pass_on(frame)

    async def _end_promoted(self) -> None:
        try:
            await self.backend.end_promoted()
        except Nl2sqlError as error:  # A deferred constraint, for one.
            self._fail(error)

    def _fail(self, error: Nl2sqlError) -> None:
        if isinstance(error, ProtocolError):
            raise error
        self._send(messages.error(error, self._state.codec))
        if self.backend.promoted:
            self.backend.promoted.doomed = True

    async def _query(self, statements: Sequence[Statement]) -> None:
        try:
            if not await self.backend.settle():
                return  # The server too would ignore a Query that follows an error in a batch.
            self.backend.unnamed_is_stale = True
            if replaced := self._portals.pop(b"", None):
                await self._executor.close(replaced)
            _refuse_early(statements)
            completion: bytes | None = b""
            for statement in statements:
                if completion is not None:  # None after an error.
                    self._send(completion)
                    completion = await self._run(statement, alone=len(statements) == 1)
            await self.backend.end_promoted()  # As on the server, before the last completion.
            self._send(completion or b"")
        except Nl2sqlError as error:
            self._fail(error)
        await self._end_promoted()
        await self.backend.release()
        self._state.transactions_ended += self._state.status == IDLE
        self._send(messages.ready(self._state.status))

    async def _run(self, statement: Statement, *, alone: bool) -> bytes | None:
        command = await self._session_command(statement)
        if command is None:
            portal = await self._executor.bind(Prepared(statement))
            return await self._executor.execute(portal, simple=True)
        if _DROPS_STATEMENTS.search(statement.text):
            self._may_drop_statements()
        if self._state.status == IDLE and not alone:  # One string succeeds or fails as a whole.
            await self.backend.promote(has_work=True)
        return await self.backend.pass_query(command)

    async def _session_command(self, statement: Statement) -> bytes | None:
        """Returns the SQL to send as the client's own, or None if it must run read-only."""
        sql = statement.text
        if statement.placeholders:
            return None
        if self._is_guarded and sql:
            if statement.cursor or _SURELY_A_QUERY.match(sql):
                return None
            guarded = await self.engine.guard_statement(sql)
            if guarded.is_read:
                return None
            sql = guarded.sql
        return encode_sql(sql, self._state.codec)

    async def _parse(self, statements: Sequence[Statement], frame: Frame) -> None:
        name = frame.body.partition(b"\0")[0]
        if not name:
            self._statements.pop(name, None)
        if len(statements) > 1:
            raise QueryError("cannot insert multiple commands into a prepared statement")
        _refuse_early(statements)
        types = messages.read_parse_types(frame.body)
        if self._is_guarded and max(types, default=0) >= FIRST_USER_TYPE:  # A domain runs code.
            raise NotPermitted(
                "a guarded connection takes parameters only of built-in types",
                hint="Send it as text, and let the server infer its type.",
            )
        if (command := await self._session_command(statements[0])) is not None:
            self._has_prepared_a_drop |= bool(_DROPS_STATEMENTS.search(statements[0].text))
            self._relay.pass_on(
                Frame(tags.PARSE, b"\0".join([name, command, messages.type_list(types)]))
            )
            return
        prepared = Prepared(statements[0], types)
        if not (statements[0].placeholders or statements[0].cursor):
            prepared.plain_sql = trimmed(encode_sql(statements[0].text, self._state.codec))
        if name:
            await self.backend.exchange([messages.parse(name, _STAND_IN)])
        self._statements[name] = prepared
        self._send(messages.PARSE_COMPLETE)

    async def _still_prepared(self, name: bytes, frame: Frame) -> Prepared | None:
        """Returns our statement, or passes the message on if plain SQL has taken its name."""
        # Only of a guarded connection do we see every statement that could drop it.
        if name and not (self._is_guarded and self._statements[name].is_confirmed):
            try:
                replies = await self.backend.exchange([messages.describe(STATEMENT, name)])
            except Nl2sqlError as error:
                if error.sqlstate == "26000":
                    del self._statements[name]
                raise
            if not replies[0][-1].body[2:].startswith(_STAND_IN_COLUMN + b"\0"):
                del self._statements[name]
                self._relay.pass_on(frame)
                return None
            self._statements[name].is_confirmed = True
        return self._statements[name]

    async def _describe_statement(self, frame: Frame) -> None:
        if prepared := await self._still_prepared(frame.body[1:].partition(b"\0")[0], frame):
            await self._executor.describe_statement(prepared)

    async def _bind(self, frame: Frame) -> None:
        bind = messages.read_bind(frame.body)
        self._forget_ended_portals()
        if replaced := self._portals.pop(bind.portal, None):
            await self._executor.close(replaced)
        if prepared := await self._still_prepared(bind.statement, frame):
            ours = prepared.statement.parameters
            values = read_bound(bind, prepared.types, ours, self._state.codec)
            portal = await self._executor.bind(prepared, values, bind.arguments)
            self._portals[bind.portal] = portal
            self._send(messages.BIND_COMPLETE)

    def _forget_ended_portals(self) -> None:
        if self._portals_made_in != self._state.transactions_ended:
            self._portals_made_in = self._state.transactions_ended
            self._portals.clear()

    async def _use_portal(self, name: bytes, frame: Frame) -> None:
        self._forget_ended_portals()
        portal = self._portals.get(name)
        if portal is None:
            self._relay.pass_on(frame)
        elif frame.tag == tags.CLOSE:
            await self._executor.close(self._portals.pop(name))
            self._send(messages.CLOSE_COMPLETE)
        elif frame.tag == tags.EXECUTE:
            self._send(await self._executor.execute(portal, messages.read_execute(frame.body)[1]))
        elif self._execute_follows(name) and not portal.finished:
            portal.describe_first = True  # Saves planning the query twice.
        else:
            await self._executor.describe_portal(portal)

    def _execute_follows(self, name: bytes) -> bool:
        following = self._relay.client.framer.peek_frame()
        return bool(following and following.tag == tags.EXECUTE and following.body[:-5] == name)


async def _drop() -> None:
    """Does nothing, since claiming the message was all that was needed."""


def _may_name_ours(frame: Frame) -> bool:
    count = 2 if frame.tag == tags.BIND else 1  # A Bind names a portal and a statement.
    body = frame.body[1:] if frame.tag in (tags.DESCRIBE, tags.CLOSE) else frame.body
    *names, _ = body.split(b"\0", count)
    is_cut_off = bool(frame.missing) and len(names) < count
    return is_cut_off or any(name.startswith(b"nl2sql_") for name in names)


async def _refuse_our_name(frame: Frame) -> None:
    raise NotPermitted("names that begin with nl2sql_ are reserved", hint="Choose another name.")


def _refuse_early(statements: Sequence[Statement]) -> None:
    """Raises any statement's refusal before the first statement of the string has run."""
    for statement in statements:
        if statement.refusal:
            raise statement.refusal
        text = statement.text
        tokens = Lexer(text, postgres_token_rules()).tokens()
        if text[:4].lower() == "copy" and any(token.key == "stdin" for token in tokens):
            raise NotSupported(
                "COPY FROM STDIN cannot share a query string with a question",
                hint="Send them separately.",
            )
