"""One logged-in client. It costs little until it first looks like asking something."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.postgres.conversation import Conversation
from nl2sql_proxy.postgres.framing import Frame
from nl2sql_proxy.postgres.relay import Relay
from nl2sql_proxy.wire.asker import Client
from nl2sql_proxy.wire.junction import Handling

if TYPE_CHECKING:
    from nl2sql_proxy.postgres.server import PostgresProxy


class Session:
    def __init__(
        self, proxy: PostgresProxy, relay: Relay, client: Client, cancel_key: bytes
    ) -> None:
        self.client = client
        self.cancel_key = cancel_key
        self._proxy = proxy
        self._relay = relay
        self._conversation: Conversation | None = None

    @property
    def watching(self) -> bool:
        return self.client.is_guarded or bool(self._conversation and self._conversation.watching)

    @property
    def is_at_rest(self) -> bool:
        return self._relay.state.at_rest and not (
            self._relay.task or len(self._relay.client.framer)
        )

    def claim(self, frame: Frame) -> Handling | None:
        proxy = self._proxy
        if self._conversation is None:
            self._conversation = Conversation(
                self._relay, proxy.recogniser, proxy.engine, self.client, proxy.settings.limits
            )
        return self._conversation.claim(frame)

    def cancel(self) -> bool:
        """Whether the server needs the request too. If idle, it might hit the next statement."""
        if self._conversation is None or self._relay.task is None:
            return True
        self._conversation.asker.cancel()
        return self._conversation.backend.is_working

    def end(self, reason: Nl2sqlError) -> None:
        self._relay.close(reason)

    def closed(self) -> None:
        self._proxy.forget(self)
        if self._conversation:
            self._conversation.asker.close()
            if self._conversation.backend.is_working:
                self._proxy.spawn(self._proxy.cancel_on_server(self.cancel_key))
