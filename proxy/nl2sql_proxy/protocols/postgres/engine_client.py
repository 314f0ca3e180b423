"""The engine's client for a PostgreSQL connection."""

from collections.abc import Sequence
from typing import TypeVar

from nl2sql_catalog.errors import Nl2sqlError, NotSupported
from nl2sql_engine.caller import GuardedStatement, Origin, Rows
from nl2sql_proxy.link.client import ClientInfo, EngineClient
from nl2sql_proxy.link.requests import Request
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.encodings import encode_sql
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.backend import command
from nl2sql_proxy.protocols.postgres.read_only import ReadOnly, aborted_transaction
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.state import FAILED

T = TypeVar("T")


class PostgresEngineClient(EngineClient):
    """The engine's client for a PostgreSQL connection, whose session runs the engine's queries."""

    def __init__(
        self, relay: Relay, read_only: ReadOnly, supervisor: Supervisor, client: ClientInfo
    ) -> None:
        super().__init__(supervisor, client)
        self._relay = relay
        self._read_only = read_only

    @property
    def origin(self) -> Origin:
        """Some drivers set the application's name only after the login."""
        return Origin(self._origin.address, self._relay.state.application)

    async def submit_with_notices(self, request: Request[T]) -> T:
        if self._relay.state.status == FAILED:
            raise aborted_transaction()
        return await super().submit_with_notices(request)

    async def guard_statement(self, sql: str) -> GuardedStatement:
        if "\\" in sql and not self._relay.state.standard_strings:
            raise NotSupported(
                "a guarded connection cannot check SQL with backslashes under this setting",
                hint="SET standard_conforming_strings = on",
            )
        return await super().guard_statement(sql)

    async def run(self, *queries: str) -> Sequence[Rows]:
        codec = self._relay.state.codec
        steps = [command(encode_sql(query, codec)) for query in queries]
        try:
            replies = await self._read_only.run(steps, before_wait=True)
        except ProtocolError as error:
            raise ConnectionError(error.message) from error  # No trial can go on after this.
        except messages.ServerError as error:
            # Details and hints stay behind: they may name what the caller cannot read.
            raise Nl2sqlError(error.message, sqlstate=error.sqlstate) from None
        return [
            [_row(f.body, codec) for f in frames if f.tag == tags.DATA_ROW] for frames in replies
        ]

    def notify(self, text: str) -> None:
        self._relay.client.send_soon(
            messages.notice(text.encode(self._relay.state.codec, "replace"))
        )


def _row(body: bytes, codec: str) -> list[str | None]:
    values = messages.Reader(body).values()
    return [None if value is None else value.decode(codec, "replace") for value in values]
