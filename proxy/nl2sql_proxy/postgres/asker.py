"""Runs the engine's trials on the client's session."""

from collections.abc import Sequence
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError, NotSupported
from nl2sql_engine.caller import Rows, Screened
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.backend import command
from nl2sql_proxy.postgres.read_only import ReadOnly, aborted_transaction
from nl2sql_proxy.postgres.relay import Relay
from nl2sql_proxy.postgres.state import FAILED
from nl2sql_proxy.wire.asker import Asker, Client
from nl2sql_proxy.wire.buffer import ProtocolError
from nl2sql_proxy.wire.encodings import encode_sql


class PostgresAsker(Asker):
    def __init__(self, relay: Relay, read_only: ReadOnly, engine: Supervisor, who: Client) -> None:
        super().__init__(engine, who)
        self._relay = relay
        self._read_only = read_only

    async def inquire(self, job: str, *texts: str | None) -> dict[str, Any]:
        if self._relay.state.status == FAILED:
            raise aborted_transaction()
        return await super().inquire(job, *texts)

    async def screen(self, sql: str) -> Screened:
        if "\\" in sql and not self._relay.state.standard_strings:
            raise NotSupported(
                "a guarded connection cannot check SQL with backslashes under this setting",
                hint="SET standard_conforming_strings = on",
            )
        return await super().screen(sql)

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
        return [[_row(f.body, codec) for f in frames if f.tag == b"D"] for frames in replies]

    def notify(self, text: str) -> None:
        self._relay.client.send_soon(
            messages.notice(text.encode(self._relay.state.codec, "replace"))
        )


def _row(body: bytes, codec: str) -> list[str | None]:
    values = messages.Reader(body).values()
    return [None if value is None else value.decode(codec, "replace") for value in values]
