"""One logged-in client. It costs little until it first looks like asking something."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.mysql import messages
from nl2sql_proxy.mysql.backend import Backend
from nl2sql_proxy.mysql.conversation import Conversation
from nl2sql_proxy.mysql.login import Agreement, Peer, read_credentials
from nl2sql_proxy.mysql.packets import IN_TRANSACTION, Command, Packet
from nl2sql_proxy.mysql.relay import Relay
from nl2sql_proxy.wire.asker import Client
from nl2sql_proxy.wire.buffer import ProtocolError
from nl2sql_proxy.wire.junction import Handling

if TYPE_CHECKING:
    from nl2sql_proxy.mysql.server import MysqlProxy, Route

_KILL_QUERY = re.compile(
    rb"\x03\s*kill\s+(?:(?:hard|soft)\s+)?(?:query|/\*!\d* query \*/)\s+(\d{1,10})\s*;?\s*", re.I
).fullmatch


class Session:
    def __init__(
        self, proxy: MysqlProxy, relay: Relay, client: Client, agreed: Agreement, route: Route
    ) -> None:
        self.client = client
        self.agreed = agreed
        self._route = route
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
    def is_asking(self) -> bool:
        return bool(self._conversation and self._conversation.asker.is_asking)

    def claim(self, packet: Packet) -> Handling | None:
        if packet.body[0] == Command.CHANGE_USER:
            return partial(self._change_user, packet)
        if packet.body[0] == Command.SET_OPTION:
            self.agreed.multi_statements = packet.body[1:] == b"\0\0"
        if not packet.missing and (kill := _KILL_QUERY(packet.body)):
            target = self._proxy.by_id.get(id := int(kill[1]))
            if target.is_asking if target else self._proxy.engine.has_replicas:
                return partial(self._kill_query, packet.body, id)
        if self._conversation is None:
            self._conversation = Conversation(self._relay, self._proxy, self.client, self.agreed)
        return self._conversation.claim(packet)

    def cancel(self) -> None:
        if self._conversation:
            self._conversation.asker.cancel()

    def end(self, reason: Nl2sqlError) -> None:
        self._relay.close(reason)

    def closed(self) -> None:
        self._proxy.forget(self)
        self._end_conversation()

    def _end_conversation(self) -> None:
        conversation, self._conversation = self._conversation, None
        if conversation:
            conversation.asker.close()

    async def _kill_query(self, command: bytes, id: int) -> None:
        """The server says whether this login may stop that one's work."""
        await self._relay.settle()
        proxy = self._proxy
        cancel = proxy.cancel_here if id in proxy.by_id else proxy.engine.cancel_elsewhere
        try:
            self._relay.reply(await Backend(self._relay).exchange(command))
            cancel(id.to_bytes(8))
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
            if found := await self._proxy.log_in(client, server, credentials, self.agreed, route):
                self.client, relay.replies.status = found
        except Nl2sqlError as error:
            relay.number = client.number
            relay.close(error)
