import json
import signal
import subprocess

import pytest

from tests.support.servers import NL2SQL, environment

CLIENT = {"name": "test", "version": "1"}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": CLIENT}
MCP_QUESTION = [
    {"id": 1, "method": "initialize", "params": HELLO},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/call", "params": {"name": "ask", "arguments": {"question": "who?"}}},
]


@pytest.mark.parametrize(
    ("command", "question", "number"),
    [("ask", ["how many books?"], signal.SIGHUP), ("mcp", [], signal.SIGTERM)],
)
def test_a_signal_leaves_no_store_running(
    postgres, database, model, tmp_path, command, question, number
):
    held = model.hold()
    with subprocess.Popen(
        [*NL2SQL, command, postgres.url(database), *question],
        env=environment(tmp_path, {"model_url": model.url, "model_name": "scripted"}),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # The tests may run under nohup.
    ) as process:
        for message in MCP_QUESTION * (command == "mcp"):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
        assert held.arrived.wait(60)
        [pid_file] = tmp_path.rglob("postmaster.pid")
        process.send_signal(number)
        assert process.wait(30) == 130
    assert not pid_file.exists()
