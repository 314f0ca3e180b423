"""Runs one statement that holds questions or is guarded, and sends the client its result."""

import re
from contextlib import AsyncExitStack

from nl2sql_catalog.databases.quoting import mysql_hex
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql.rules import MYSQL
from nl2sql_engine.databases.refusals import tells_of_withheld_rows
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.backend import Backend, Deliver, statement_id
from nl2sql_proxy.protocols.mysql.definitions import without_secrets
from nl2sql_proxy.protocols.mysql.engine_client import MysqlEngineClient
from nl2sql_proxy.protocols.mysql.messages import Notice
from nl2sql_proxy.protocols.mysql.packets import MORE_RESULTS, Command
from nl2sql_proxy.protocols.mysql.prepared import Binding
from nl2sql_proxy.protocols.mysql.read_only import ReadOnly
from nl2sql_proxy.protocols.mysql.relay import Relay
from nl2sql_proxy.protocols.mysql.replies import Stage
from nl2sql_proxy.statements.answering import Answering
from nl2sql_proxy.statements.mysql_sqlite_substitution import MysqlSqliteSubstitution
from nl2sql_proxy.statements.statement import Form, Statement

_SUBSTITUTE = MysqlSqliteSubstitution(MYSQL, mysql_hex, keeps_parameters=True)
_SESSION_STATE = 0x2203  # In a transaction, in a read-only one, autocommit, no backslash escapes.
_OF_ANY_SHAPE = (Form.ASK, Form.ROWS)
_GIVES_ROWS = re.compile(r"show|desc|explain|select", re.IGNORECASE).match
_SHOWS_DEFINITION = re.compile(r"show\s+create\b", re.IGNORECASE).match
_REWRITTEN_QUERY = b"1003"


class Executor:
    """The sender of answered statements to a MySQL server, and of their rows to the client."""

    def __init__(
        self,
        relay: Relay,
        backend: Backend,
        read_only: ReadOnly,
        engine: MysqlEngineClient,
        client: ClientInfo,
        extended_types: bool,
    ) -> None:
        self.notices: list[Notice] = []
        """The rows that SHOW WARNINGS would give, had we sent nothing of our own."""
        self.running_label = ""
        """The comment that opens the answer's SQL which the server is running now, if any."""
        self._relay = relay
        self._backend = backend
        self._read_only = read_only
        self._engine = engine
        self._answering = Answering(engine, _SUBSTITUTE, is_guarded=client.is_guarded)
        self._is_guarded = client.is_guarded
        self._policy = client.policy
        self._extended_types = extended_types

    async def run(self, statement: Statement, binding: Binding | None, *, more: bool) -> None:
        """Runs a statement. `ReadOnly.look` must have been called since the client's last one."""
        self.notices = []
        if (own := self._as_own(statement)) is not None:
            last = await self._send_result(self._engine.encode(own), binding, self._relay_packet)
            status = messages.status_in(last)
        else:
            await self._run_read_only(statement, binding)
            status = self._backend.status & _SESSION_STATE
            last = messages.eof(status, len(self.notices))
        self._relay.reply(messages.with_status(last, status | MORE_RESULTS if more else status))

    async def prepare(self, statement: Statement) -> list[bytes]:
        """Returns the server's reply to preparing SQL of the same shape, which is never run."""
        if (own := self._as_own(statement)) is not None:
            return [*await self._backend.prepare(self._engine.encode(own))]
        async with self._read_only.restricted():
            asking = (
                p for p in statement.placeholders if p.form in _OF_ANY_SHAPE and not p.command
            )
            if any(isinstance(placeholder.question, int) for placeholder in asking):
                # As for CALL, the client learns the columns when it runs the statement.
                tokens = Lexer(
                    statement.text or "?", self._read_only.variables.token_rules
                ).tokens()
                sql = b"DO " + b", ".join(b"?" for token in tokens if token.kind == "parameter")
            else:
                sql = self._engine.encode((await self._answering.describe(statement)).sql)
            async with self._read_only.rolled_back():
                reply = await self._backend.prepare(sql)
        return [*reply]

    def _as_own(self, statement: Statement) -> str | None:
        """Returns the SQL to send as the client's own, or None if it must run read-only."""
        if statement.placeholders:
            return None
        if not self._is_guarded:
            return statement.text
        sql = self._engine.normalise(statement.text)
        return sql if not sql or (self._engine.is_command(sql) and not _GIVES_ROWS(sql)) else None

    async def _run_read_only(self, statement: Statement, binding: Binding | None) -> None:
        codec = self._read_only.variables.codec
        state = self._backend.status & _SESSION_STATE
        policy = None
        if self._policy and _SHOWS_DEFINITION(self._engine.normalise(statement.text)):
            policy = self._policy
        if policy and binding:
            raise tells_of_withheld_rows("A prepared SHOW CREATE TABLE")

        def deliver(body: bytes, before: Stage | None, after: Stage | None) -> None:
            if before is Stage.COLUMNS and after is Stage.ROWS:
                body = messages.eof(state)
                runnable.tally.count(0)
            elif before is Stage.ROWS:
                runnable.tally.count(1)
                if policy:
                    body = without_secrets(body, policy, self._backend.codec)
            self._relay.reply(body)

        # The time limit also covers restoring the session, whose replies must be read too.
        async with AsyncExitStack() as limit, self._read_only.restricted():
            values = binding.values if binding else ()
            runnable = await self._answering.answer(statement, values, codec, self._note)

            async def run(own: Deliver) -> int:
                sql = self._engine.encode(runnable.label + runnable.sql)
                async with self._read_only.rolled_back():
                    self.running_label = runnable.label
                    try:
                        last = await self._send_result(sql, binding, own)
                    finally:
                        self.running_label = ""
                return messages.warnings_in(last)

            limit.enter_context(self._relay.time_limit(self._read_only.seconds))
            with runnable.audited():
                slot = runnable.cache_slot(binding, self._extended_types, codec)
                await slot.serve(run, deliver, self._note, is_flawed=bool)

    def _note(self, text: str) -> None:
        if self._read_only.variables.wants_notes:
            encoded = text.encode(self._backend.codec, "replace")
            self.notices.append(Notice(b"Note", _REWRITTEN_QUERY, encoded))

    async def _send_result(self, sql: bytes, binding: Binding | None, deliver: Deliver) -> bytes:
        """Returns the packet that ends it, for the caller to send."""
        if binding is None:
            last = await self._backend.exchange(Command.QUERY.of(sql), deliver)
        else:
            id = statement_id(await self._backend.prepare(sql))
            *sent_ahead, execute = binding.commands(id)
            try:
                for command in sent_ahead:
                    self._backend.tell(command)
                last = await self._backend.exchange(execute, deliver)
            finally:
                self._backend.tell(Command.CLOSE.of(id))
        if messages.warnings_in(last) and not self._policy:  # They can quote withheld rows.
            rows = await self._backend.query(b"SHOW WARNINGS")
            self.notices += [Notice(*(value or b"" for value in row)) for row in rows]
        return last

    def _relay_packet(self, body: bytes, *_: object) -> None:
        self._relay.reply(body)
