"""The two ends of a relay. Plain SQL takes these methods and no others, so they are made for speed.

Whatever is unusual (a possible question, a statement split across reads) is diverted to the relay.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from nl2sql_proxy.postgres import shortcuts
from nl2sql_proxy.postgres.framing import HEADER_BYTES, Framer, read_header
from nl2sql_proxy.postgres.shortcuts import has_plain_sql
from nl2sql_proxy.wire.junction import BUFFER_BYTES, Leg

if TYPE_CHECKING:
    from nl2sql_proxy.postgres.relay import Relay

_QUERY, _PARSE, _COPY_DATA = b"QPd"
_WATCHED = frozenset(b"ZCESG2")
_TAGS = [bytes([tag]) for tag in range(256)]


class PostgresLeg(Leg[Framer]):
    relay: Relay

    def __init__(self, relay: Relay, transport: asyncio.Transport, max_frame_bytes: int) -> None:
        super().__init__(relay, transport, Framer(max_frame_bytes=max_frame_bytes))
        self.state = relay.state
        self.layouts = shortcuts.NONE
        """None while the state is such that the shortcut would miss something."""


class ClientLeg(PostgresLeg):
    is_suspect: Callable[[bytes], bool]

    def data_received(self, data: bytes) -> None:
        layout = self.layouts.get(len(data))
        if layout and layout[0](data) == layout[1] and (not layout[2] or has_plain_sql(data)):
            self.state.unanswered += 1
            try:  # noqa: SIM105
                self.forward(data)
            except RuntimeError:
                pass  # The other leg has just closed, which is about to close this one.
        elif self.diverted:
            self.relay.divert(data)
        else:
            self._scan(data)

    def _scan(self, data: bytes) -> None:
        state, size, position = self.state, len(data), self.framer.remainder
        began_at_rest, last_header, tag = not position, size - HEADER_BYTES, _COPY_DATA
        while position <= last_header:
            tag, length = read_header(data, position)
            if length < 4:
                break
            if tag != _COPY_DATA:
                if tag in (_QUERY, _PARSE) and self._needs_a_look(data, position, length):
                    break
                state.client_sent(_TAGS[tag])
            position += length + 1
        self.framer.remainder = max(0, position - size)
        self.relay.server.send(data[:position])
        self._pace(size, streaming=tag == _COPY_DATA)
        if position < size:
            self.relay.divert(data[position:])
        elif position > size or state.batch:
            self.layouts = shortcuts.NONE
        else:
            self.layouts = shortcuts.REQUESTS
            if began_at_rest:
                shortcuts.learn_request(data)

    def _needs_a_look(self, data: bytes, position: int, length: int) -> bool:
        start, end = position + HEADER_BYTES, position + length + 1
        if data[position] == _PARSE:
            start = data.find(0, start, end) + 1
        return end > len(data) or self.is_suspect(data[start:end])


class ServerLeg(PostgresLeg):
    carried = b""
    """The start of a message that we must see more of."""

    def data_received(self, data: bytes) -> None:
        layout = self.layouts.get(len(data))
        if layout and layout[0](data) == layout[1]:
            self.state.unanswered -= 1
            try:  # noqa: SIM105
                self.forward(data)
            except RuntimeError:
                pass
        elif self.diverted:
            self.framer.feed(data)
            self.relay.wake_reader()
        else:
            self._scan(data)

    def _scan(self, data: bytes) -> None:
        if self.carried:
            data, self.carried = self.carried + data, b""
        state, size, position = self.state, len(data), self.framer.remainder
        began_at_rest, last_header, tag = not position, size - HEADER_BYTES, _COPY_DATA
        header, watched = read_header, _WATCHED
        while position <= last_header:
            tag, length = header(data, position)
            if length < 4:
                self.relay.close()
                return
            if tag in watched:
                if position + length >= size and length < BUFFER_BYTES:
                    break
                state.server_sent(_TAGS[tag], data[position + HEADER_BYTES : position + length + 1])
            position += length + 1
        self.framer.remainder, self.carried = max(0, position - size), data[position:]
        self.relay.client.send(data[:position])
        self._pace(size, streaming=tag in b"Dd")
        if state.count_in_doubt:
            self.relay.client.layouts = shortcuts.NONE
        unusual = state.failed or state.bound or state.count_in_doubt
        if position != size or unusual or self.relay.interceptor.watching:
            self.layouts = shortcuts.NONE
        else:
            self.layouts = shortcuts.REPLIES.get(state.status, shortcuts.NONE)
            if began_at_rest:
                shortcuts.learn_reply(data)
