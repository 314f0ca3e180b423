"""Takes a client of the PostgreSQL protocol up to its startup packet."""

import asyncio
from abc import abstractmethod

from nl2sql_catalog.databases.postgres.channel_binding import SSL_REQUEST
from nl2sql_catalog.errors import Nl2sqlError, NotSupported
from nl2sql_proxy.protocols.common.handshake import LoginRefused
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.handshake import CANCEL_REQUEST, GSS_REQUEST, Handshake


class PostgresFront(Proxy):
    """The part of a listener that PostgreSQL and SQLite share: TLS and cancel requests."""

    @abstractmethod
    async def _cancel(self, key: bytes) -> None: ...

    @abstractmethod
    async def _log_in(self, client: Handshake, startup: bytes, limit: asyncio.Timeout) -> bool: ...

    def _arrival(self) -> Handshake:
        client = Handshake()
        client.may_open_with_tls = bool(self.tls)
        return client

    def _refuse(self, client: Handshake, error: Nl2sqlError) -> None:
        client.send(messages.fatal(error))

    async def _admit(
        self, client: Handshake, limit: asyncio.Timeout, refusal: Nl2sqlError | None
    ) -> bool:
        startup = await self._first_packet(client)
        if startup.startswith(CANCEL_REQUEST):
            await self._cancel(startup[4:])
            return False
        if refusal:
            raise refusal
        if self.settings.tls.require and not client.tls:
            raise LoginRefused("this proxy requires TLS", hint="Connect with sslmode=require.")
        if startup[:2] != b"\0\3":
            raise NotSupported("unsupported protocol version", hint="Use 3.x.")
        return await self._log_in(client, startup, limit)

    async def _first_packet(self, client: Handshake) -> bytes:
        requests = {SSL_REQUEST, GSS_REQUEST}
        if client.may_open_with_tls:
            await client.begin_reading(self.tls.context if self.tls else None)
        if client.tls:  # That is sslnegotiation=direct.
            if not client.tls.selected_alpn_protocol():
                raise LoginRefused("direct TLS needs the ALPN protocol postgresql")
            requests = set()
        while (packet := await client.wait_for(client.framer.next_startup)) in requests:
            requests.remove(packet)
            if packet == SSL_REQUEST and self.tls:
                client.send(b"S")
                await client.start_tls(self.tls.context)
            else:
                client.send(b"N")
        return packet
