"""The session of one logged-in MySQL client."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from functools import partial

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import Origin
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.protocols.common.base_relay import Handling
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.backend import Backend
from nl2sql_proxy.protocols.mysql.conversation import Conversation
from nl2sql_proxy.protocols.mysql.login import Agreement, Peer, Route, read_credentials
from nl2sql_proxy.protocols.mysql.packets import IN_TRANSACTION, Command, Packet
from nl2sql_proxy.protocols.mysql.relay import Relay
from nl2sql_proxy.protocols.mysql.tap import MysqlTap

LogIn = Callable[
    [Peer, Peer, tuple[str, bytes], Agreement, Route], Awaitable[tuple[ClientInfo, int] | None]
]
"""Takes a client through a login. A session needs it again for COM_CHANGE_USER."""

_KILL_QUERY = re.compile(
    rb"\x03\s*kill\s+(?:(?:hard|soft)\s+)?(?:query|/\*!\d* query \*/)\s+(\d{1,10})\s*;?\s*", re.I
).fullmatch


class ClientSession:
    """One logged-in MySQL client. It costs little until it first seems to ask something."""

    def __init__(
        self,
        proxy: Proxy,
        relay: Relay,
        client: ClientInfo,
        agreed: Agreement,
        route: Route,
        log_in: LogIn,
        stop_query: Callable[[int, str], None],
    ) -> None:
        self.client = client
        self.agreed = agreed
        self.cancel_key = _cancel_key(agreed.connection_id)
        self._route = route
        self._log_in = log_in
        self._stop_query = stop_query
        self._proxy = proxy
        self._relay = relay
        self._conversation: Conversation | None = None

    @property
    def watching(self) -> bool:
        return self.client.is_guarded or bool(self._conversation and self._conversation.watching)

    @property
    def is_at_rest(self) -> bool:
        relay = self._relay
        is_busy = relay.task or relay.replies.stage or len(relay.client.framer)
        return not (is_busy or relay.replies.status & IN_TRANSACTION)

    @property
    def origin(self) -> Origin:
        return self.client.origin

    @property
    def is_asking(self) -> bool:
        return bool(self._conversation and self._conversation.engine.is_asking)

    def claim(self, packet: Packet) -> Handling | None:
        if packet.body[0] == Command.CHANGE_USER:
            return partial(self._change_user, packet)
        if packet.body[0] == Command.SET_OPTION:
            self.agreed.multi_statements = packet.body[1:] == b"\0\0"
        if not packet.missing and (kill := _KILL_QUERY(packet.body)):
            key = _cancel_key(int(kill[1]))
            target = self._proxy.by_cancel_key.get(key)
            if target.is_asking if target else self._proxy.engine.has_replicas:
                return partial(self._kill_query, packet.body, key)
        if self._conversation is None:
            self._conversation = Conversation(self._relay, self._proxy, self.client, self.agreed)
        return self._conversation.claim(packet)

    def cancel(self) -> None:
        if self._conversation:
            self._conversation.engine.cancel()

    def end(self, reason: Nl2sqlError) -> None:
        self._relay.close(reason)

    def closed(self) -> None:
        self._proxy.forget(self)
        if self._conversation and (label := self._conversation.running_label):
            self._stop_query(self.agreed.connection_id, label)
        self._end_conversation()

    def _end_conversation(self) -> None:
        conversation, self._conversation = self._conversation, None
        if conversation:
            conversation.engine.close()

    async def _kill_query(self, command: bytes, key: bytes) -> None:
        """Stops another session's question, if the server lets this login stop its work."""
        await self._relay.settle()
        proxy = self._proxy
        cancel = proxy.cancel_here if key in proxy.by_cancel_key else proxy.engine.cancel_elsewhere
        try:
            self._relay.reply(await Backend(self._relay).exchange(command))
            cancel(key)
        except Nl2sqlError as error:
            self._relay.reply(messages.error(error))

    async def _change_user(self, packet: Packet) -> None:
        relay, route = self._relay, self._route
        await relay.settle()
        if packet.missing:
            raise ProtocolError("a login packet is too large")
        client = Peer(
            partial(relay.read, relay.client), relay.client.send, route.client_is_secure, 1
        )
        server = Peer(partial(relay.read, relay.server), relay.server.send, route.server_is_secure)
        self._end_conversation()
        server.send(packet.body)
        try:
            credentials = read_credentials(packet.body, 1)
            if found := await self._log_in(client, server, credentials, self.agreed, route):
                self.client, relay.replies.status = found
                traffic = self._proxy.engine.traffic
                relay.tap = MysqlTap(traffic, self.client.database, self.client.login)
        except Nl2sqlError as error:
            relay.number = client.number
            relay.close(error)


def _cancel_key(connection_id: int) -> bytes:
    return connection_id.to_bytes(8)
