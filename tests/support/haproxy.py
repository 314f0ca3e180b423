"""Debian's HAProxy, with the configuration of deploy/, in front of some replicas."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import debian
from tests.support.pgbouncer import accepts
from tests.support.servers import Address, eventually, free_port
from tests.support.web import console_of

EXAMPLE = Path(__file__).parents[2] / "deploy/haproxy.cfg"


@contextmanager
def run_haproxy(replicas, folder):
    """Yields its SQL address, and the URL of its console."""
    sql, http = free_port(), free_port()
    text = EXAMPLE.read_text().replace("bind :6543", f"bind 127.0.0.1:{sql}")
    text = text.replace("bind :8080", f"bind 127.0.0.1:{http}")
    for number, replica in enumerate(replicas, 1):
        text = text.replace(f"10.0.0.{number}:6543", f"127.0.0.1:{replica.port}")
        text = text.replace(f"10.0.0.{number}:8080", console_of(replica).removeprefix("http://"))
    assert not re.search(r"10\.0\.0", text)
    (file := folder / "haproxy.cfg").write_text(text)
    program = debian.find("haproxy", "usr/sbin/haproxy")
    process = subprocess.Popen([program, "-db", "-f", file], env=debian.environment())
    try:
        eventually(lambda: accepts(http))
        yield Address(sql, replicas[0].programs), f"http://127.0.0.1:{http}"
    finally:
        process.kill()
        process.wait()
