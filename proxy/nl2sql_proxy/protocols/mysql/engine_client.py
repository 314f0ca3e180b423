"""The engine's client for a MySQL connection."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar

from nl2sql_engine.caller import GuardedStatement, Rows
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql.commands import is_command
from nl2sql_engine.databases.mysql.rules import MYSQL
from nl2sql_engine.databases.mysql.time_limit import with_short_timeout
from nl2sql_engine.databases.mysql_sqlite.scan import normalise
from nl2sql_proxy.link.client import ClientInfo, EngineClient
from nl2sql_proxy.link.requests import Request
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.protocols.common.encodings import encode_sql
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.backend import Backend, statement_id
from nl2sql_proxy.protocols.mysql.packets import Command, Reader
from nl2sql_proxy.protocols.mysql.read_only import ReadOnly

PING_SECONDS = 0.5  # The shortest idle timeout is a second.


T = TypeVar("T")


class MysqlEngineClient(EngineClient):
    """The engine's client for a MySQL connection, whose session runs the engine's queries."""

    def __init__(
        self, backend: Backend, read_only: ReadOnly, supervisor: Supervisor, client: ClientInfo
    ) -> None:
        super().__init__(supervisor, client)
        self._has_policy = bool(client.policy)
        self._backend = backend
        self._read_only = read_only
        self._turn = asyncio.Lock()

    @property
    def guard_only(self) -> bool:
        return self._read_only.variables.in_transaction

    def observe(self, sql: str) -> None:
        if self._backend.relay.tap.database == self.database:  # A USE may have changed it.
            super().observe(sql)

    def encode(self, sql: str) -> bytes:
        return encode_sql(sql, self._read_only.variables.codec)

    def normalise(self, sql: str) -> str:
        token_rules = self._read_only.variables.token_rules
        return normalise(sql, token_rules, MYSQL.literal, only_backticks=True)

    def is_command(self, normalised_sql: str) -> bool:
        """True for a statement that a guarded login may use to steer or describe its session."""
        tokens = list(Lexer(normalised_sql, MYSQL.token_rules).tokens())
        return is_command(tokens, has_policy=self._has_policy)

    async def guard_statement(self, sql: str) -> GuardedStatement:
        sql = self.normalise(sql)
        if self.is_command(sql):
            return GuardedStatement(sql, is_read=False)
        return await super().guard_statement(sql)

    async def run(self, *queries: str) -> Sequence[Rows]:
        async with self._turn, self._read_only.rolled_back():
            results = [await self._backend.query(self.encode(query)) for query in queries]
        return [[[self._text(value) for value in row] for row in rows] for rows in results]

    async def run_with_timeout(self, query: str) -> Rows:
        limited = with_short_timeout(query, is_mariadb=self._read_only.is_mariadb)
        return (await self.run(limited))[0]

    async def columns(self, sql: str) -> list[str]:
        async with self._turn, self._read_only.rolled_back():
            reply = await self._backend.prepare(self.encode(sql))
            self._backend.tell(Command.CLOSE.of(statement_id(reply)))
        definitions = reply[-1 - Reader(reply[0], 5).integer(2) : -1]
        return [self._text(messages.column_name(column)) or "" for column in definitions]

    def notify(self, text: str) -> None:
        """Does nothing, since the protocol has no way to speak before the result."""

    async def _submit(self, request: Request[T]) -> T:
        pings = asyncio.create_task(self._keep_awake())
        try:
            return await super()._submit(request)
        except asyncio.CancelledError:
            pings.cancel()
            raise
        finally:
            async with self._turn:
                pings.cancel()

    async def _keep_awake(self) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            async with self._turn:
                await self._backend.exchange(Command.PING.of())

    def _text(self, value: bytes | None) -> str | None:
        return None if value is None else value.decode(self._backend.codec, "replace")
