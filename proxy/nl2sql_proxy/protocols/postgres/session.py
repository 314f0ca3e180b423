"""The session of one logged-in PostgreSQL client."""

from __future__ import annotations

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import Origin
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.protocols.common.base_relay import Handling
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.postgres.conversation import Conversation
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.handshake import cancel_on_server
from nl2sql_proxy.protocols.postgres.relay import Relay


class ClientSession:
    """One logged-in PostgreSQL client. It costs little until it first seems to ask something."""

    def __init__(
        self, proxy: Proxy, url: PostgresUrl, relay: Relay, client: ClientInfo, cancel_key: bytes
    ) -> None:
        self.client = client
        self.cancel_key = cancel_key
        self._proxy = proxy
        self.url = url
        self._relay = relay
        self._conversation: Conversation | None = None

    @property
    def watching(self) -> bool:
        return self.client.is_guarded or bool(self._conversation and self._conversation.watching)

    @property
    def is_at_rest(self) -> bool:
        relay = self._relay
        return relay.state.at_rest and not (
            relay.task or relay.shortcut or len(relay.client.framer)
        )

    @property
    def origin(self) -> Origin:
        return Origin(self.client.origin.address, self._relay.state.application)

    @property
    def is_asking(self) -> bool:
        return bool(self._conversation and self._conversation.engine.is_asking)

    def claim(self, frame: Frame) -> Handling | None:
        proxy = self._proxy
        if self._conversation is None:
            self._conversation = Conversation(
                self._relay, proxy.recogniser, proxy.engine, self.client, proxy.settings.limits
            )
        return self._conversation.claim(frame)

    def cancel(self) -> bool:
        """Stops its question, and returns whether the server needs the request too.

        An idle server must not get it, since it might hit the next statement.
        """
        if self._conversation is None or self._relay.task is None:
            return True
        self._conversation.engine.cancel()
        return self._conversation.backend.is_working

    def end(self, reason: Nl2sqlError) -> None:
        self._relay.close(reason)

    def closed(self) -> None:
        self._proxy.forget(self)
        if self._conversation:
            self._conversation.engine.close()
            if self._conversation.backend.is_working:
                self._proxy.spawn(cancel_on_server(self.url, self.cancel_key))
