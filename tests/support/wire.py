"""A client that sends exactly the messages a test gives it."""

import contextlib
import os
import socket

from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.framing import Framer


class Wire:
    def __init__(self, address, database, user="admin"):
        self._login = address.connect(database, user, sslmode="disable")  # libpq does the SCRAM.
        self.pid = self._login.info.backend_pid
        self.socket = socket.socket(fileno=os.dup(self._login.fileno()))
        self.socket.settimeout(30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._framer = Framer(max_frame_bytes=2**30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.socket.fileno() >= 0:
            self.cut()

    def cut(self):
        """Hang up without a Terminate message."""
        with self.socket, contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self._login.close()

    def send(self, *parts):
        self.socket.sendall(b"".join(parts))

    def receive(self):
        """None once the other side has hung up."""
        while not (frame := self._framer.next_frame()):
            try:
                chunk = self.socket.recv(65536)
            except ConnectionResetError:
                return None
            if not chunk:
                return None
            self._framer.feed(chunk)
        return frame

    def until(self, tag=b"Z", count=1):
        """A short form of each message up to the last with this tag, leaving out notices."""
        seen = []
        while count and (frame := self.receive()):
            count -= frame.tag == tag
            if frame.tag != b"N":
                seen.append(summary(frame))
        return seen

    def query(self, sql):
        self.send(messages.query(sql.encode()))
        return self.until()


def summary(frame):
    match frame.tag:
        case b"E":
            detail = messages.read_fields(frame.body)[b"C"].decode()
        case b"D":
            values = messages.Reader(frame.body).values()
            detail = "|".join((value or b"").decode("latin-1") for value in values)
        case b"T":
            detail = ",".join(f"{n.decode()}:{t}" for n, t in messages.read_shape(frame.body))
        case b"t":
            detail = frame.body.hex()
        case _:
            detail = frame.body.rstrip(b"\0").decode("latin-1")
    return f"{frame.tag.decode()} {detail}".strip()


def extended(sql, name=b"", portal=b"", rows=0):
    """Parse, Bind, Describe and Execute, as libpq sends them."""
    return (
        messages.parse(name, sql.encode())
        + messages.bind(portal, name)
        + messages.describe(b"P", portal)
        + messages.execute(portal, rows)
    )
