"""Passes a client's login through to the server, which alone judges it."""

from dataclasses import dataclass

from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.framing import Frame
from nl2sql_proxy.postgres.handshake import Handshake
from nl2sql_proxy.postgres.state import SessionState
from nl2sql_proxy.wire.buffer import ProtocolError
from nl2sql_proxy.wire.handshake import LoginRefused, passwordless_refusal

_OK, _SASL = (0).to_bytes(4), (10).to_bytes(4)
_CHANNEL_BOUND = b"SCRAM-SHA-256-PLUS\0"


@dataclass
class Login:
    client: Handshake
    server: Handshake
    allow_passwordless: bool
    certificate: bytes | None
    """Ours, which a client with TLS has seen."""
    cancel_key: bytes = b""
    challenged: bool = False

    async def complete(self, startup: bytes) -> SessionState | None:
        """None if the server refused, which the client has then been told."""
        state = SessionState()
        state.unanswered = 1
        self.server.send(messages.startup(startup))
        while state.unanswered:
            frame = await self.server.wait_for(self._next_from_server)
            if frame.tag == b"R":
                frame = self._authentication(frame)
            elif frame.tag == b"K":
                self.cancel_key = frame.body
            state.server_sent(frame.tag, frame.body)
            self.client.send(frame.encode())
            if state.failed:
                return None
        return state

    def _next_from_server(self) -> Frame | None:
        """Meanwhile passes on the client's answers. Queries sent early wait for the relay."""
        if self.client.is_lost:
            raise ConnectionResetError("the client left")
        while (answer := self.client.framer.peek_frame()) and answer.tag == b"p":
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
        """The client's proof covers the certificate it sees, so we cannot mend a mismatch."""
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
