"""Handles the commands of one client that concern questions, in both query protocols."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, NotSupported, QueryError
from nl2sql_engine.databases.lexer import TokenRules
from nl2sql_engine.databases.mysql.tokens import mysql_token_rules
from nl2sql_engine.options import strategy_named
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.protocols.common.base_relay import Handling
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.backend import Backend, statement_id
from nl2sql_proxy.protocols.mysql.engine_client import MysqlEngineClient
from nl2sql_proxy.protocols.mysql.executor import Executor
from nl2sql_proxy.protocols.mysql.login import Agreement
from nl2sql_proxy.protocols.mysql.packets import (
    FULL,
    MORE_RESULTS,
    NO_BACKSLASH_ESCAPES,
    Command,
    Packet,
    Reader,
)
from nl2sql_proxy.protocols.mysql.prepared import Prepared
from nl2sql_proxy.protocols.mysql.read_only import ReadOnly
from nl2sql_proxy.protocols.mysql.relay import Relay
from nl2sql_proxy.statements.statement import Statement, too_long

_LAST_PREPARED = b"\xff" * 4  # MariaDB lets a client run a statement before it has its number.
_SHOW_WARNINGS = re.compile(rb"\x03\s*show\s+warnings\s*(limit\s+\d+\s*)?;?\s*", re.I).fullmatch
# The way out of a character set that we cannot read.
_SETS_UTF8 = re.compile(rb"\x03set names (utf8mb4|'utf8')", re.IGNORECASE).fullmatch
_SETS_STRATEGY = re.compile(
    rb"""[\x03\x16]\s*set\s+(?:session\s+)?nl2sql\.strategy\s*(?:=|\sto\b)\s*(['"]?)(\w*)\1\s*;?\s*""",
    re.IGNORECASE,
).fullmatch
_ENDS_BLOCK = re.compile(r"end\b", re.IGNORECASE).match
_BY_NUMBER = (Command.EXECUTE, Command.SEND_LONG_DATA, Command.CLOSE, Command.RESET, Command.FETCH)
_HARMLESS = (
    Command.QUIT,
    Command.INIT_DB,
    Command.PING,
    Command.SET_OPTION,
    Command.RESET_CONNECTION,
    Command.CLOSE,
    Command.RESET,
    Command.SEND_LONG_DATA,
)


class Conversation:
    """The handler of one MySQL client's commands that hold questions or must be guarded."""

    def __init__(self, relay: Relay, proxy: Proxy, client: ClientInfo, agreed: Agreement) -> None:
        self._relay = relay
        self._recogniser = proxy.recogniser
        self._client = client
        self._agreed = agreed
        self._backend = Backend(relay, withholds_values=client.withholds_values)
        self._read_only = ReadOnly(
            self._backend,
            proxy.settings.limits,
            is_mariadb=agreed.is_mariadb,
            has_policy=bool(client.policy),
        )
        self.engine = MysqlEngineClient(self._backend, self._read_only, proxy.engine, client)
        self._executor = Executor(
            relay, self._backend, self._read_only, self.engine, client, agreed.extended_types
        )
        self._prepared: dict[bytes, Prepared] = {}
        self._last_prepared = b""

    @property
    def watching(self) -> bool:
        return bool(self._prepared or self._executor.notices)

    @property
    def running_label(self) -> str:
        return self._executor.running_label

    def claim(self, packet: Packet) -> Handling | None:
        command, is_guarded = packet.body[0], self._client.is_guarded
        if _SHOW_WARNINGS(packet.body) and (self._executor.notices or is_guarded):
            return partial(self._answer, self._show_warnings, packet)
        if command not in (Command.CLOSE, Command.PING):
            self._executor.notices = []
        if command == Command.RESET_CONNECTION:
            self._prepared.clear()
        if command == Command.PREPARE:
            self._last_prepared = b""
        if setting := _SETS_STRATEGY(packet.body):
            return partial(self._answer, partial(self._set_strategy, setting[2]), packet)
        if command in (Command.QUERY, Command.PREPARE):
            is_ours = not _SETS_UTF8(packet.body) if is_guarded else self._may_ask(packet)
            return partial(self._answer, self._text, packet) if is_ours else None
        if command in (*_BY_NUMBER, Command.BULK_EXECUTE) and self._statement_of(packet):
            return self._handle_prepared(packet)
        describes = command == Command.FIELD_LIST and not self._client.policy
        if is_guarded and command not in _HARMLESS and not describes:
            return partial(self._answer, _refuse_command, packet)
        return None

    def _may_ask(self, packet: Packet) -> bool:
        """Looks for a question without querying the server, which ROW_COUNT() would show."""
        if not self._recogniser.is_suspect(packet.body[1:]):
            return False
        escapes = "NO_BACKSLASH_ESCAPES" if self._backend.status & NO_BACKSLASH_ESCAPES else ""
        text = packet.body[1:].decode(errors="surrogateescape")
        return self._recogniser.recognise(text, mysql_token_rules(escapes)) is not None

    def _statement_of(self, packet: Packet) -> bytes | None:
        id = self._last_prepared if packet.body[1:5] == _LAST_PREPARED else packet.body[1:5]
        return id if id in self._prepared else None

    def _handle_prepared(self, packet: Packet) -> Handling | None:
        id = self._statement_of(packet) or b""
        match packet.body[0]:
            case Command.CLOSE:
                del self._prepared[id]
                return partial(self._pass_on, Packet(0, Command.CLOSE.of(id)))
            case Command.RESET:
                self._prepared[id].long_data.clear()
                return partial(self._pass_on, Packet(0, Command.RESET.of(id)))
            case Command.SEND_LONG_DATA:
                return partial(self._keep_long_data, self._prepared[id], packet)
            case Command.EXECUTE:
                return partial(self._answer, partial(self._execute, self._prepared[id]), packet)
        return partial(self._answer, _refuse_command, packet)

    async def _pass_on(self, packet: Packet) -> None:
        self._relay.pass_on(packet)

    async def _set_strategy(self, value: bytes, packet: Packet) -> None:
        """Sets a user variable in the setting's place, since the server has no such setting."""
        name = strategy_named(value.decode().lower().replace("default", "")).encode()
        self._relay.pass_on(Packet(0, packet.body[:1] + b"SET @nl2sql.strategy = '%b'" % name))

    async def _keep_long_data(self, prepared: Prepared, packet: Packet) -> None:
        if packet.missing or packet.length == FULL:
            raise ProtocolError(too_long(self._relay.client.framer.max_frame_bytes).message)
        prepared.add_long_data(packet.body)

    async def _answer(self, handler: Callable[[Packet], Awaitable[None]], packet: Packet) -> None:
        await self._relay.settle()
        try:
            if packet.missing or packet.length == FULL:
                await self._relay.skip_rest()
                raise too_long(self._relay.client.framer.max_frame_bytes)
            await handler(packet)
        except ProtocolError:
            raise
        except Nl2sqlError as error:
            body = messages.error(error, self._backend.codec)
            self._executor.notices.append(messages.as_notice(body))
            self._relay.reply(body)

    async def _text(self, packet: Packet) -> None:
        variables = await self._read_only.look()
        text = packet.body[1:].decode(variables.codec, "surrogateescape")
        statements = self._statements(text, variables.token_rules)
        if statements is None:
            self._relay.pass_on(packet)
        elif len(statements) > 1 and not (
            self._agreed.multi_statements and packet.body[0] == Command.QUERY
        ):
            raise QueryError("the text has several statements", hint="Send them one at a time.")
        elif packet.body[0] == Command.PREPARE:
            await self._prepare(statements[0])
        else:
            for place, statement in enumerate(statements):
                if place:
                    await self._read_only.look()
                await self._executor.run(statement, None, more=place < len(statements) - 1)

    def _statements(self, text: str, token_rules: TokenRules) -> list[Statement] | None:
        """Splits the text into statements, or returns None if it is all plain SQL."""
        statements = self._recogniser.split(text, token_rules) or [Statement(("",))]
        for statement in statements:
            if statement.refusal:
                raise statement.refusal
        if not any(statement.placeholders for statement in statements):
            return statements if self._client.is_guarded else None
        if any(_ENDS_BLOCK(s.text) or s.text[:4].lower() == "load" for s in statements):
            raise NotSupported(
                "a question cannot stand in a compound statement, or beside LOAD DATA",
                hint="Send it by itself.",
            )
        return statements

    async def _prepare(self, statement: Statement) -> None:
        reply = await self._executor.prepare(statement)
        self._last_prepared = statement_id(reply)
        self._prepared[self._last_prepared] = Prepared(statement, Reader(reply[0], 7).integer(2))
        for body in reply:
            is_eof = len(body) == len(messages.eof(0))
            self._relay.reply(messages.eof(self._backend.status) if is_eof else body)

    async def _execute(self, prepared: Prepared, packet: Packet) -> None:
        binding = prepared.bind(packet.body)
        await self._read_only.look()
        await self._executor.run(prepared.statement, binding, more=False)

    async def _show_warnings(self, packet: Packet) -> None:
        status, extended = self._backend.status & ~MORE_RESULTS, self._agreed.extended_types
        for body in messages.warnings_result(self._executor.notices, status, extended=extended):
            self._relay.reply(body)


async def _refuse_command(packet: Packet) -> None:
    raise NotPermitted(
        f"command {packet.body[0]} of the protocol is not available for this statement or login",
        hint="Prepare the statement again, or send it as text.",
    )
