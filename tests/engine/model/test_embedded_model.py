"""A real model, the smallest that writes SQL."""

import asyncio
import os
import select
import socket
import time

import psutil
import pytest

from nl2sql_catalog.index.embedding import make_embedder
from nl2sql_catalog.options import EmbeddingOptions
from nl2sql_engine.model.embedded.prefixes import drop_oldest
from nl2sql_engine.model.embedded.weights import fetch_weights
from tests.support.asking import fails_with, one
from tests.support.servers import SMALL_MODEL, eventually


@pytest.fixture
def closed_network(monkeypatch):
    """After the downloads, the way out is a web proxy at which nothing may knock."""
    fetch_weights(SMALL_MODEL)
    asyncio.run(make_embedder(EmbeddingOptions()).embed(["a text"]))
    with socket.create_server(("127.0.0.1", 0)) as gate:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{gate.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
        yield
        assert not select.select([gate], [], [], 0)[0], gate.accept()[0].recv(200)


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("closed_network")
def test_it_answers_offline_and_comes_back_after_a_crash(start_proxy, postgres, database):
    postgres.run(database, "DROP TABLE notes, books")
    with (
        start_proxy(model_url="", model_name=SMALL_MODEL) as proxy,
        proxy.connect(database) as connection,
    ):
        assert one(connection, "how many authors are there?") == 4
        saved = list((proxy.log_file.parent / "prefixes").iterdir())
        assert saved and {file.stat().st_mode & 0o777 for file in saved} == {0o600}
        written = {file: file.stat().st_ino for file in saved}
        crashed = proxy.child("embedded.runtime")
        crashed.kill()
        eventually(lambda: not crashed.is_running())
        assert one(connection, "count all authors") == 4
        # The new process has restored the schema's part of the prompt, and not saved it again.
        assert written == {file: file.stat().st_ino for file in saved[0].parent.iterdir()}
        assert "cannot reuse" not in proxy.log and "cannot keep" not in proxy.log
        runtime = proxy.child("embedded.runtime")
        for process in (runtime, proxy.child("worker.main")):
            assert {c.laddr.ip for c in process.net_connections()} <= {"127.0.0.1"}
    assert not psutil.wait_procs([runtime], timeout=30)[1]


def test_saved_prefixes_are_bounded_in_size_and_age(tmp_path):
    for name, days in {"new": 0, "older": 1, "oldest": 2, "idle": 8}.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, time.time() - days * 86_400))
    drop_oldest(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"new", "older", "oldest"}
    drop_oldest(tmp_path, 25)
    assert {file.name for file in tmp_path.iterdir()} == {"new", "older"}


def test_a_file_that_is_no_model(start_proxy, database, tmp_path):
    (tmp_path / "broken.gguf").write_text("not a model")
    with (
        start_proxy(model_url="", model_name=tmp_path / "broken.gguf") as proxy,
        proxy.connect(database) as connection,
        fails_with("NL002", "cannot load the model"),
    ):
        connection.execute("ASK anything")
