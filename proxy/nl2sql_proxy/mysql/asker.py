"""Runs the engine's trials on the client's session."""

import asyncio
from collections.abc import Sequence
from typing import Any

from nl2sql_catalog.mysql.connect import briefly
from nl2sql_engine.caller import GLANCE_SECONDS, Rows
from nl2sql_proxy.link.child import Texts
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.mysql import messages
from nl2sql_proxy.mysql.backend import Backend, statement_id
from nl2sql_proxy.mysql.packets import Command, Reader
from nl2sql_proxy.mysql.read_only import ReadOnly
from nl2sql_proxy.wire.asker import Asker, Client
from nl2sql_proxy.wire.encodings import encode_sql

PING_SECONDS = 0.5  # The shortest idle timeout is a second.


class MysqlAsker(Asker):
    def __init__(
        self, backend: Backend, read_only: ReadOnly, engine: Supervisor, who: Client
    ) -> None:
        super().__init__(engine, who)
        self._backend = backend
        self._read_only = read_only
        self._turn = asyncio.Lock()

    @property
    def guard_only(self) -> bool:
        return self._read_only.variables.in_transaction

    def encode(self, sql: str) -> bytes:
        return encode_sql(sql, self._read_only.variables.codec)

    async def run(self, *queries: str) -> Sequence[Rows]:
        async with self._turn, self._read_only.rolled_back():
            results = [await self._backend.query(self.encode(query)) for query in queries]
        return [[[self._text(value) for value in row] for row in rows] for rows in results]

    async def glance(self, query: str) -> Rows:
        return (await self.run(briefly(query, self._read_only.is_mariadb, GLANCE_SECONDS)))[0]

    async def columns(self, sql: str) -> list[str]:
        async with self._turn, self._read_only.rolled_back():
            reply = await self._backend.prepare(self.encode(sql))
            self._backend.tell(Command.CLOSE.of(statement_id(reply)))
        definitions = reply[-1 - Reader(reply[0], 5).integer(2) : -1]
        return [self._text(messages.column_name(column)) or "" for column in definitions]

    def notify(self, text: str) -> None:
        """The protocol has no way to speak before the result."""

    async def _consult(self, job: str, texts: Texts) -> dict[str, Any]:
        pings = asyncio.create_task(self._keep_awake())
        try:
            return await super()._consult(job, texts)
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
