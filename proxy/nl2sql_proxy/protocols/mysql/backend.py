"""Our own exchanges with a client's server session, which the client never sees."""

from collections.abc import Callable, Sequence

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.messages import ServerError
from nl2sql_proxy.protocols.mysql.packets import ERROR, Command, in_packets
from nl2sql_proxy.protocols.mysql.relay import Relay
from nl2sql_proxy.protocols.mysql.replies import Stage

Row = list[bytes | None]
Deliver = Callable[[bytes, Stage | None, Stage | None], None]
"""Takes a packet, with the stages of the reply before and after it."""


class Backend:
    """A client's server session, as we use it for commands of our own."""

    def __init__(self, relay: Relay, *, withholds_values: bool = False) -> None:
        self.relay = relay
        self._withholds_values = withholds_values
        self.codec = "utf-8"
        """The codec of the texts that the server sends."""

    @property
    def status(self) -> int:
        return self.relay.replies.status

    def tell(self, command: bytes) -> None:
        """Sends a command that has no reply."""
        self.relay.server.send_soon(in_packets(command))

    async def exchange(self, command: bytes, deliver: Deliver = lambda *_: None) -> bytes:
        """Sends a command and delivers its reply, but returns its last packet or raises."""
        relay, replies = self.relay, self.relay.replies
        relay.server.send(in_packets(command))
        replies.expect(command[0])
        while True:
            body = (relay.server.framer.next_packet() or await relay.read(relay.server)).body
            before = replies.stage
            if replies.see(len(body), body):
                break
            if replies.uploading:
                raise ProtocolError("LOAD DATA LOCAL cannot share a string with a question")
            deliver(body, before, replies.stage)
        if body[0] == ERROR:
            shown = messages.without_values(body) if self._withholds_values else body
            raise ServerError(shown, self.codec)
        return body

    async def query(self, sql: bytes) -> list[Row]:
        rows = []

        def keep(body: bytes, before: Stage | None, after: Stage | None) -> None:
            if before is after is Stage.ROWS:
                rows.append(body)

        await self.exchange(Command.QUERY.of(sql), keep)
        return [messages.read_row(row) for row in rows]

    async def prepare(self, sql: bytes) -> Sequence[bytes]:
        """Prepares SQL, and returns the reply, whose first packet has the statement's number."""
        reply: list[bytes] = []
        last = await self.exchange(Command.PREPARE.of(sql), lambda body, *_: reply.append(body))
        return [*reply, last]

    async def insist(self, sql: bytes) -> None:
        """Runs SQL that restores the session, and tries again if a late KILL QUERY hits it."""
        for _ in range(3):
            try:
                await self.query(sql)
                return
            except Nl2sqlError:
                continue
        raise ConnectionError("cannot restore the session")


def statement_id(prepared: Sequence[bytes]) -> bytes:
    return prepared[0][1:5]
