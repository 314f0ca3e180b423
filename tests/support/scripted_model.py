"""An OpenAI-compatible endpoint that follows a script. For control flow and faults only."""

import json
import re
import select
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.servers import eventually


@dataclass
class Http:
    """A reply given as raw HTTP."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Held:
    """A reply that waits until it is released, or until the caller hangs up."""

    reply: str = "SELECT 1 AS one"
    arrived: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)


def text_of(request):
    contents = (message["content"] for message in request.get("messages", ()))
    return "\n\n".join(each if isinstance(each, str) else each[0]["text"] for each in contents)


def completion(content, finish_reason="stop", prompt_tokens=11, **usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 7} | usage
    return Http(200, {"choices": [choice | {"finish_reason": finish_reason}], "usage": usage})


class ScriptedModel(ThreadingHTTPServer):
    """Gives the scripted replies in turn, then the last again.

    With no script, the question "echo X" gets the reply X.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reset(self):
        self.requests = []
        self._replies = []

    def script(self, *replies):
        self._replies = list(replies)

    def hold(self, reply="SELECT 1 AS one"):
        self.script(held := Held(reply))
        return held

    def wait_for_requests(self, count):
        eventually(lambda: len(self.requests) >= count)

    @property
    def prompts(self):
        """The text of each request, with all its messages."""
        return [text_of(request) for request in self.requests]

    def next_reply(self, request):
        self.requests.append(request)
        if not self._replies:
            return re.search("Question: echo (.*)", request["messages"][-1]["content"])[1]
        reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        return reply(request) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(Http(200, {"data": [{"id": "the-only-model"}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = self.server.next_reply(request | {"path": self.path, "headers": self.headers})
        if isinstance(reply, Held):
            reply.arrived.set()
            while not reply.release.is_set():
                if select.select([self.connection], [], [], 0.01)[0]:
                    reply.hung_up.set()
                    return
            reply = reply.reply
        self._send(reply if isinstance(reply, Http) else completion(reply))

    def _send(self, reply):
        is_text = isinstance(reply.body, str)
        body = (reply.body if is_text else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        kind = "text/html" if is_text else "application/json"
        for name, value in {
            "content-type": kind,
            "content-length": len(body),
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
