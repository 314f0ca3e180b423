"""Passes a client's login through to the server, which alone judges it."""

from dataclasses import dataclass

from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.handshake import LoginRefused, passwordless_refusal
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.handshake import Handshake
from nl2sql_proxy.protocols.postgres.state import SessionState

_OK, _SASL = (0).to_bytes(4), (10).to_bytes(4)
_CHANNEL_BOUND = b"SCRAM-SHA-256-PLUS\0"
_READY = tags.READY_FOR_QUERY
# The client has chosen the search path and the encoding.
_WHO = b"""SELECT pg_catalog.encode(
    pg_catalog.convert_to(session_user::pg_catalog.text, 'UTF8'), 'hex')"""


@dataclass
class Login:
    """One client's login in progress, whose messages pass between it and the server."""

    client: Handshake
    server: Handshake
    allow_passwordless: bool
    certificate: bytes | None
    """Our own certificate, which a client with TLS has seen."""
    cancel_key: bytes = b""
    challenged: bool = False

    async def complete(self) -> SessionState | None:
        """Returns the new session's state, or None if the server has refused the client.

        The client still waits for its ReadyForQuery, so that we can yet refuse it.
        """
        state = SessionState()
        state.unanswered = 1
        while state.unanswered:
            frame = await self.server.wait_for(self._next_from_server)
            if frame.tag == tags.AUTHENTICATION:
                frame = self._authentication(frame)
            elif frame.tag == tags.BACKEND_KEY_DATA:
                self.cancel_key = frame.body
            state.server_sent(frame.tag, frame.body)
            if state.unanswered:
                self.client.send(frame.encode())
            if state.failed:
                return None
        return state

    async def session_user(self) -> str:
        """Asks the server who has logged in, since a pooler may have mapped the name."""
        self.server.send(messages.query(_WHO))
        found = None
        while (frame := await self.server.wait_for(self.server.framer.next_frame)).tag != _READY:
            if _whole(frame).tag == tags.DATA_ROW:
                (found,) = messages.Reader(frame.body).values()
            elif frame.tag == tags.PARAMETER_STATUS:
                self.client.send(frame.encode())
        if not found:
            raise LoginRefused(
                "the server did not say who you are, which a proxy with policies must know",
                hint="Connect again, to an ordinary database.",
            )
        return bytes.fromhex(found.decode()).decode()

    def _next_from_server(self) -> Frame | None:
        """Returns the server's next message, and meanwhile passes on the client's passwords."""
        if self.client.is_lost:
            raise ConnectionResetError("the client left")
        while (answer := self.client.framer.peek_frame()) and answer.tag == tags.PASSWORD:
            self.client.framer.next_frame()
            if answer.body.startswith(_CHANNEL_BOUND):
                self._check_channel_binding()
            self.server.send(_whole(answer).encode())
        frame = self.server.framer.next_frame()
        return frame and _whole(frame)

    def _authentication(self, frame: Frame) -> Frame:
        code = frame.body[:4]
        if code == _OK and not (self.challenged or self.allow_passwordless or self.client.is_local):
            raise passwordless_refusal("Require a password in pg_hba.conf")
        self.challenged = True
        if code == _SASL and not self.client.tls:
            # libpq refuses even the offer of channel binding on a connection without TLS.
            return Frame(frame.tag, frame.body.replace(_CHANNEL_BOUND, b""))
        return frame

    def _check_channel_binding(self) -> None:
        """Refuses channel binding unless our certificate, which it covers, is the server's."""
        if not self.server.tls or self.server.tls.getpeercert(binary_form=True) != self.certificate:
            raise LoginRefused(
                "channel binding cannot work: the proxy and the server have different certificates",
                hint="Connect with channel_binding=disable (JDBC: channelBinding=disable), or give "
                "the proxy the server's own certificate and key under [tls].",
            )


def _whole(frame: Frame) -> Frame:
    if frame.missing:
        raise ProtocolError("a login message is too large")
    return frame
