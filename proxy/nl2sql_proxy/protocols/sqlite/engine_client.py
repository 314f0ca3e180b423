"""The engine's client for a connection to an SQLite file."""

from collections.abc import Callable, Sequence

from nl2sql_engine.caller import Rows
from nl2sql_proxy.databases.sqlite import SqliteCaller
from nl2sql_proxy.link.client import ClientInfo, EngineClient
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.protocols.sqlite.variables import Variables


class SqliteEngineClient(EngineClient):
    """The engine's client for an SQLite session, whose open file runs the engine's queries."""

    def __init__(
        self,
        supervisor: Supervisor,
        client: ClientInfo,
        caller: SqliteCaller,
        variables: Variables,
        notify: Callable[[str], None],
    ) -> None:
        super().__init__(supervisor, client)
        self._notify = notify
        self._caller = caller
        self._variables = variables

    @property
    def strategy(self) -> str:
        return self._variables.strategy

    async def run(self, *queries: str) -> Sequence[Rows]:
        return await self._caller.run(*queries)

    async def run_with_timeout(self, query: str) -> Rows:
        return await self._caller.run_with_timeout(query)

    async def columns(self, sql: str) -> list[str]:
        return await self._caller.columns(sql)

    def notify(self, text: str) -> None:
        self._notify(text)
