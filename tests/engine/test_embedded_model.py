"""A real model, the smallest that writes SQL."""

import psutil
import pytest

from nl2sql_engine.model.weights import fetch_weights
from tests.support.asking import fails_with, one
from tests.support.servers import SMALL_MODEL, eventually


@pytest.mark.timeout(900)
def test_it_answers_and_comes_back_after_a_crash(start_proxy, postgres, database):
    fetch_weights(SMALL_MODEL)
    postgres.run(database, "DROP TABLE notes, books")
    with (
        start_proxy(model_url="", model_name=SMALL_MODEL) as proxy,
        proxy.connect(database) as connection,
    ):
        assert one(connection, "how many authors are there?") == 4
        crashed = proxy.child("model.runtime")
        crashed.kill()
        eventually(lambda: not crashed.is_running())
        assert one(connection, "count all authors") == 4
        runtime = proxy.child("model.runtime")
        for process in (runtime, proxy.child("engine_process")):
            assert {c.laddr.ip for c in process.net_connections()} <= {"127.0.0.1"}
    assert not psutil.wait_procs([runtime], timeout=30)[1]


def test_a_file_that_is_no_model(start_proxy, database, tmp_path):
    (tmp_path / "broken.gguf").write_text("not a model")
    with (
        start_proxy(model_url="", model_name=tmp_path / "broken.gguf") as proxy,
        proxy.connect(database) as connection,
        fails_with("NL002", "cannot load the model"),
    ):
        connection.execute("ASK anything")
