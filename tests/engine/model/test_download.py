"""Downloads, from a stand-in for the model hub that can misbehave."""

import hashlib
import os
import random
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nl2sql_catalog.system.hub import describe_size
from nl2sql_engine.model.embedded import weights

CONTENT = random.Random(0).randbytes(3_000_000)
FETCH = """
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.model.embedded import weights
from nl2sql_proxy.logs import start_logging
start_logging()
weights.default_models = lambda: ["maker/refused/model.gguf", "maker/served/model.gguf"]
try:
    print(weights.fetch_weights(""))
except Nl2sqlError as error:
    print(error.sqlstate, error.message)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(403 if "refused" in self.path else 200)
        self.send_header("etag", hashlib.sha256(CONTENT).hexdigest())
        self.send_header("x-repo-commit", "0" * 40)
        self.send_header("content-length", len(CONTENT))
        self.end_headers()

    def do_GET(self):
        start = int(self.headers.get("range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("content-length", len(CONTENT) - start)
        self.end_headers()
        self.wfile.write(self.server.content[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.starts, server.content = [], CONTENT
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(hub, tmp_path):
    places = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "XDG_CACHE_HOME": str(tmp_path)}
    return lambda: subprocess.run(
        [sys.executable, "-c", FETCH], env=os.environ | places, capture_output=True, text=True
    )


def test_an_interrupted_download_resumes_in_the_next_process(hub, fetch, tmp_path):
    hub.content = CONTENT[:2_000_000]
    first = fetch()
    assert first.stdout.startswith("NL002 cannot download maker/served")
    assert "does not serve maker/refused; taking the next best" in first.stderr
    assert "downloading the language model, maker/served (3 MB)" in first.stderr
    hub.content, hub.starts = CONTENT, []
    target = tmp_path / "nl2sql/models/maker--served/model.gguf"
    assert fetch().stdout == fetch().stdout == f"{target}\n"
    assert hub.starts == [2_000_000]
    assert target.read_bytes() == CONTENT


def test_a_damaged_download_is_discarded(hub, fetch):
    hub.content = CONTENT[::-1]
    assert "does not match its checksum" in fetch().stdout
    hub.content = CONTENT
    assert fetch().stdout.endswith("model.gguf\n")


@pytest.mark.parametrize(("cores", "best"), [(2, weights.SMALL), (16, weights.LARGE)])
def test_the_default_suits_the_machine(monkeypatch, cores, best):
    monkeypatch.setattr(weights, "usable_cores", lambda: cores)
    monkeypatch.setattr(weights.platform, "system", lambda: "Linux")
    monkeypatch.setattr(weights.psutil, "virtual_memory", lambda: type("", (), {"total": 2**35}))
    assert weights.default_models()[0] == best


def test_a_small_download_is_not_said_to_be_nothing():
    sizes = [2000, 42_000_000, 6_160_000_000]
    assert list(map(describe_size, sizes)) == ["under 1 MB", "42 MB", "6.2 GB"]
