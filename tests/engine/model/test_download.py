"""Downloads, from a stand-in for the model hub that can misbehave."""

import hashlib
import os
import random
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.system import machine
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
    monkeypatch.setattr(weights, "usable_memory", lambda: 2**35)
    assert weights.default_models()[0] == best


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "1000000"}),
        (
            "0::/a/b",
            {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 1", "a/memory.max": "1000000"},
        ),
        (
            "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1000000",
            },
        ),
    ],
)
def test_a_containers_limits_are_respected(monkeypatch, tmp_path, own, files):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert (machine.usable_cores(), machine.usable_memory()) == (1, 1_000_000)


def test_a_split_model_is_fetched_whole_and_opened_by_its_first_part(monkeypatch, tmp_path):
    parts = [f"Q4_K_M/m-Q4_K_M-0000{n}-of-00002.gguf" for n in (1, 2)]

    def download(repository, names, purpose):
        (tmp_path / "Q4_K_M").mkdir()
        for name in names:
            (tmp_path / name).touch()
        return tmp_path

    monkeypatch.setattr(weights.hub, "list_files", lambda _: ["mmproj.gguf", "m-f16.gguf", *parts])
    monkeypatch.setattr(weights.hub, "download", download)
    first, second = (tmp_path / part for part in parts)
    assert weights.fetch_weights("maker/split") == first
    assert weights.find_weights(str(tmp_path)) == weights.find_weights(str(second)) == first
    second.unlink()
    with pytest.raises(BadInput, match="a part of the split model"):
        weights.fetch_weights(str(first))


def test_a_small_download_is_not_said_to_be_nothing():
    sizes = [2000, 42_000_000, 6_160_000_000]
    assert list(map(describe_size, sizes)) == ["under 1 MB", "42 MB", "6.2 GB"]
