"""Runs one statement that holds questions or is guarded, and sends the client its result."""

import re
from collections.abc import Mapping

from nl2sql_catalog.quoting import mysql_hex
from nl2sql_engine.caller import Answer
from nl2sql_engine.lexer import Lexer
from nl2sql_engine.mysql.commands import is_command
from nl2sql_engine.mysql.flavour import MYSQL
from nl2sql_engine.options import PolicyOptions
from nl2sql_engine.portable.scan import tidy
from nl2sql_engine.refusals import tells_of_withheld_rows
from nl2sql_proxy.mysql import messages
from nl2sql_proxy.mysql.asker import MysqlAsker
from nl2sql_proxy.mysql.backend import Backend, Deliver, statement_id
from nl2sql_proxy.mysql.definitions import without_secrets
from nl2sql_proxy.mysql.messages import Notice
from nl2sql_proxy.mysql.packets import MORE_RESULTS, Command
from nl2sql_proxy.mysql.prepared import Binding
from nl2sql_proxy.mysql.read_only import ReadOnly
from nl2sql_proxy.mysql.relay import Relay
from nl2sql_proxy.mysql.replies import Stage
from nl2sql_proxy.statements.portable_fill import Filler
from nl2sql_proxy.statements.statement import Form, Hole, Statement, notices_of
from nl2sql_proxy.wire.asker import label
from nl2sql_proxy.wire.result_cache import NO_SHELF

_FILL = Filler(MYSQL, mysql_hex, keeps_parameters=True)
_SESSION_STATE = 0x2203  # In a transaction, in a read-only one, autocommit, no backslash escapes.
_OF_ANY_SHAPE = (Form.ASK, Form.ROWS)
_DESCRIBES = re.compile(r"show|desc|explain", re.IGNORECASE).match
_SHOWS_DEFINITION = re.compile(r"show\s+create\b", re.IGNORECASE).match
_REWRITTEN_QUERY = b"1003"


class Executor:
    def __init__(
        self,
        relay: Relay,
        backend: Backend,
        read_only: ReadOnly,
        asker: MysqlAsker,
        policy: PolicyOptions | None,
        extended_types: bool,
    ) -> None:
        self.notices: list[Notice] = []
        """What SHOW WARNINGS would show, had we sent nothing of our own."""
        self._relay = relay
        self._backend = backend
        self._read_only = read_only
        self._asker = asker
        self._policy = policy
        self._extended_types = extended_types

    async def run(self, statement: Statement, binding: Binding | None, *, more: bool) -> None:
        """The session must have been looked at since the client's last statement."""
        self.notices = []
        if (own := self._as_own(statement)) is not None:
            last = await self._send_result(self._asker.encode(own), binding, self._relay_packet)
            status = messages.status_in(last)
        else:
            await self._run_read_only(statement, binding)
            status = self._backend.status & _SESSION_STATE
            last = messages.eof(status, len(self.notices))
        self._relay.reply(messages.with_status(last, status | MORE_RESULTS * more))

    async def prepare(self, statement: Statement) -> list[bytes]:
        """The server's reply for SQL of the same shape, which is never run."""
        if (own := self._as_own(statement)) is not None:
            return [*await self._backend.prepare(self._asker.encode(own))]
        async with self._read_only.restricted():
            if any(
                h.form in _OF_ANY_SHAPE and isinstance(h.question, int) for h in statement.holes
            ):
                # As for CALL, the client learns the columns when it runs the statement.
                tokens = Lexer(statement.text or "?", self._read_only.variables.grammar).tokens()
                sql = b"DO " + b", ".join(b"?" for token in tokens if token.kind == "parameter")
            else:
                sql = await self._runnable(statement, await self._asker.shapes(statement))
            async with self._read_only.rolled_back():
                reply = await self._backend.prepare(sql)
        return [*reply]

    def _as_own(self, statement: Statement) -> str | None:
        """The SQL to send as the client's own. None if it must run read-only instead."""
        if statement.holes:
            return None
        if not self._asker.is_guarded:
            return statement.text
        sql = self._tidy(statement.text)
        return sql if not sql or (self._is_command(sql) and not _DESCRIBES(sql)) else None

    def _is_command(self, sql: str) -> bool:
        return is_command(list(Lexer(sql, MYSQL.grammar).tokens()), has_policy=bool(self._policy))

    async def _run_read_only(self, statement: Statement, binding: Binding | None) -> None:
        asker, codec = self._asker, self._read_only.variables.codec
        state = self._backend.status & _SESSION_STATE

        policy = (
            self._policy
            if _SHOWS_DEFINITION(self._tidy(statement.text) if self._policy else "")
            else None
        )
        if policy and binding:
            raise tells_of_withheld_rows("A prepared SHOW CREATE TABLE")

        def deliver(body: bytes, before: Stage | None, after: Stage | None) -> None:
            if before is Stage.COLUMNS and after is Stage.ROWS:
                body = messages.eof(state)
            elif before is Stage.ROWS and policy:
                body = without_secrets(body, policy, self._backend.codec)
            self._relay.reply(body)

        async with self._read_only.restricted():
            answers = await asker.answers(statement, binding.values if binding else (), codec)
            for text in notices_of(answers):
                self._note(text)
            audit_ids = [answer.audit_id for answer in answers.values()]
            with asker.reporting_failure(audit_ids):
                sql = await self._runnable(statement, answers)
                shelf = asker.shelf(statement, answers, sql, binding, self._extended_types)
                shelf = NO_SHELF if asker.guard_only else shelf

                async def run(own: Deliver) -> int:
                    async with self._read_only.rolled_back():
                        last = await self._send_result(label(audit_ids) + sql, binding, own)
                    return messages.warnings_in(last)

                await shelf.serve(run, deliver, self._note, is_flawed=bool)
            asker.report_run(audit_ids, None)

    def _note(self, text: str) -> None:
        encoded = text.encode(self._backend.codec, "replace")
        self.notices.append(Notice(b"Note", _REWRITTEN_QUERY, encoded))

    async def _runnable(self, statement: Statement, answers: Mapping[Hole, Answer]) -> bytes:
        sql = statement.filled(answers, _FILL)
        is_all_ours = len(statement.parts) == len(statement.holes)
        if self._asker.is_guarded or (self._asker.guard_only and not is_all_ours):
            sql = self._tidy(sql)
            sql = sql if self._is_command(sql) else (await self._asker.screen(sql)).sql
        return self._asker.encode(sql)

    def _tidy(self, sql: str) -> str:
        return tidy(sql, self._read_only.variables.grammar, MYSQL.literal, only_backticks=True)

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
