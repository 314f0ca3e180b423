"""A relay that cuts a connection after a chosen number of messages."""

import socket
import threading
from contextlib import suppress

from nl2sql_proxy.protocols.postgres.framing import Framer


class Cutter:
    """Once armed, counts the messages that go one way: "up" to the server, or "down"."""

    def __init__(self, server_port, framer=Framer, method="next_frame"):
        self._framer, self._method = framer, method
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._newest = self._armed = None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()

    def arm(self, direction, messages):
        """For the newest connection, which must be between messages."""
        self._armed = {"on": self._newest[direction], "left": messages}

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._newest = {"up": client, "down": server}
                for pair in ((client, server), (server, client)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        framer = self._framer(max_frame_bytes=2**30)
        with source, suppress(OSError):
            while chunk := source.recv(65536):
                armed = self._armed
                if not (armed and armed["on"] is source):
                    sink.sendall(chunk)
                    continue
                framer.feed(chunk)
                frames = list(iter(getattr(framer, self._method), None))
                sink.sendall(b"".join(frame.encode() for frame in frames[: armed["left"]]))
                armed["left"] -= len(frames)
                if armed["left"] < 0:
                    break
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
