"""Joins one client to its server session, and hands claimed commands to an interceptor."""

from __future__ import annotations

import asyncio
import re
from typing import Protocol

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.common.base_relay import BaseRelay, Handling, Side
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.packets import (
    EOF,
    FULL,
    HEADER_BYTES,
    Command,
    Framer,
    Packet,
    read_header,
)
from nl2sql_proxy.protocols.mysql.replies import HEAD_BYTES, Replies
from nl2sql_proxy.protocols.mysql.tap import MysqlTap

# A bound statement, or SQL that begins as only SQL can, is one statement, and lacks the "2s" of
# "nl2sql".
_IS_PLAIN = re.compile(
    rb"%c|[%c%c](?i:select|insert|update|delete|begin|commit|rollback|with|set)\b"
    rb"[^;2]*+(?:2(?![sS])[^;2]*+)*+;?\s*+\Z" % (Command.EXECUTE, Command.QUERY, Command.PREPARE)
).match


class Interceptor(Protocol):
    """The session that decides which of a client's commands do not go straight to the server."""

    @property
    def watching(self) -> bool:
        """True if it must see every command, and not just those that may hold a question."""

    def claim(self, packet: Packet) -> Handling | None:
        """Returns how to handle the command, or None to let it through."""

    def closed(self) -> None: ...


class ClientSide(Side[Framer]):
    """The connection to the client, which forwards plain SQL at once."""

    relay: Relay

    def data_received(self, data: bytes) -> None:
        size, replies = len(data) - HEADER_BYTES, self.relay.replies
        is_command = size > 0 and read_header(data)[0] == size and not replies.uploading
        if is_command and not self.diverted and _IS_PLAIN(data, HEADER_BYTES):
            self.relay.server.send(data)
            replies.expect(data[HEADER_BYTES])
            if self.relay.tap.allowance:
                self.relay.tap.show(data[HEADER_BYTES:], replies)
        else:
            self.relay.divert(data)


class ServerSide(Side[Framer]):
    """The connection to the server, which forwards replies and notes where each ends."""

    relay: Relay
    carried = b""
    """The start of a packet that we must see more of. The client has it already."""

    def data_received(self, data: bytes) -> None:
        if self.diverted:
            self.framer.feed(data)
        else:
            self.relay.client.send(data)
            self._scan(self.carried + data)
        if self.relay.task:
            self.relay.wake_reader()

    def _scan(self, data: bytes) -> None:
        replies, size, position = self.relay.replies, len(data), self.framer.remainder
        while (body := position + HEADER_BYTES) <= size:
            length = read_header(data, position)[0] & FULL
            if body + length > size and body + HEAD_BYTES > size:
                break
            if not (replies.in_list and 0 < length < FULL and data[body] < EOF):
                replies.see(length, data[body : body + min(length, HEAD_BYTES)])
            position = body + length
        self.framer.remainder, self.carried = max(0, position - size), data[position:]
        if self.relay.tap.is_waiting and not replies.stage:
            self.relay.tap.ended(replies)


class Relay(BaseRelay):
    """One MySQL client joined to its own server session."""

    interceptor: Interceptor
    client: ClientSide
    server: ServerSide

    def __init__(
        self,
        client: asyncio.Transport,
        server: asyncio.Transport,
        max_statement_bytes: int,
        tap: MysqlTap,
    ) -> None:
        super().__init__()
        self.tap = tap
        self.replies = Replies()
        self.client = ClientSide(self, client, Framer(max_frame_bytes=max_statement_bytes))
        self.server = ServerSide(self, server, Framer(max_frame_bytes=FULL))
        self.number = 0
        """The sequence number of the next packet that we write to the client."""
        self._continues = False
        self._dropping = False

    def start(self, interceptor: Interceptor, from_client: bytes) -> None:
        self.interceptor = interceptor
        for side in (self.client, self.server):
            side.transport.set_protocol(side)
        self.divert(from_client)

    def divert(self, data: bytes) -> None:
        super().divert(data)
        if self.task:
            self.wake_reader()

    def pass_on(self, packet: Packet) -> None:
        """Sends the server a claimed command after all."""
        self._dropping = False
        self.replies.expect(packet.body[0])
        self.server.send(packet.encode())

    def reply(self, body: bytes) -> None:
        self.client.send_soon(Packet(self.number, body).encode())
        self.number += 1

    async def settle(self) -> None:
        """Waits for the replies to all that the client sent before. Later packets are ours."""
        server = self.server
        server.diverted = False
        server.data_received(server.framer.drain())
        while self.replies.stage or server.framer.remainder or server.carried:
            await self.wait_for_data()
        server.diverted = True

    async def read(self, side: Side[Framer]) -> Packet:
        while (packet := side.framer.next_packet()) is None:
            await self.wait_for_data()
        return packet

    async def skip_rest(self) -> None:
        """Skips the rest of a claimed command that is too long, to number its answer rightly."""
        framer = self.client.framer
        while framer.remainder or self._continues:
            if not framer.remainder:
                packet = await self.read(self.client)
                self._continues, self.number = packet.length == FULL, packet.number + 1
            elif not framer.next_remainder():
                await self.wait_for_data()

    def _take_over(self) -> None:
        """Does nothing: the server's packets go on to the client until `settle`."""

    def _closing(self, error: Nl2sqlError | None) -> None:
        if error and self.task:
            self.reply(messages.error(error))
        elif error and not (self.replies.stage or self.server.framer.remainder):
            self.client.send(Packet(0, messages.error(error)).encode())
        self.client.flush()
        self.interceptor.closed()

    def _pump(self) -> Handling | None:
        framer, replies, passing = self.client.framer, self.replies, []
        try:
            while True:
                remainder = framer.next_remainder()
                passing.append(b"" if self._dropping else remainder)
                if (packet := framer.next_packet()) is None:
                    break
                continued, self._continues = self._continues, packet.length == FULL
                if continued or replies.uploading:
                    replies.uploading &= continued or packet.length > 0
                    passing.append(b"" if self._dropping else packet.encode())
                    continue
                if packet.number or not packet.body:
                    raise ProtocolError("a packet is out of order")
                handling, self.number = self.interceptor.claim(packet), 1
                self._dropping = handling is not None
                if handling:
                    self.tap.claimed(packet.body)
                    return handling
                replies.expect(packet.body[0])
                if not packet.missing:
                    self.tap.show(packet.body, replies)
                passing.append(packet.encode())
        except ProtocolError as error:
            self.close(error)
        finally:
            self.server.send(b"".join(passing))
        unfinished = len(framer) or framer.remainder or self._continues
        self.client.diverted = bool(unfinished or self.interceptor.watching)
        return None
