"""The bytes that a framer has yet to hand out."""

from nl2sql_catalog.errors import Nl2sqlError


class ProtocolError(Nl2sqlError):
    """A peer has broken the wire protocol, so that its connection must end."""

    sqlstate = "08P01"


class Buffer:
    """The bytes that have arrived and are not yet cut into messages."""

    def __init__(self, *, max_frame_bytes: int) -> None:
        self.max_frame_bytes = max_frame_bytes
        self._buffer = bytearray()
        self.remainder = 0
        """The number of bytes still to come of a message whose start has been handed out."""

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, chunk: bytes) -> None:
        self._buffer += chunk

    def drain(self) -> bytes:
        return self._take(len(self._buffer))

    def _take(self, count: int) -> bytes:
        with memoryview(self._buffer) as view:
            taken = bytes(view[:count])
        del self._buffer[:count]
        return taken
