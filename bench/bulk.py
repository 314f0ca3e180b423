"""A gigabyte each way beside PgBouncer, and the relay's memory.

python -m bench.bulk
"""

import argparse
import resource
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from bench.relay import DATABASE, compare, three_routes
from nl2sql_proxy.protocols.postgres import messages
from tests.support.scripted_model import ScriptedModel
from tests.support.wire import Wire, extended

ROWS, ROW_BYTES = 10_000_000, 100
GIGABYTE = f"SELECT repeat('x', {ROW_BYTES - 1}) FROM (SELECT generate_series(1, {ROWS})) n"
BATCH_ROWS = 10_000
IDLE_CONNECTIONS = 1000


def rate(work):
    def megabytes_a_second(route):
        began = time.perf_counter()
        work(route)
        return ROWS * ROW_BYTES / 1e6 / (time.perf_counter() - began)

    return megabytes_a_second


def psql(route, command):
    subprocess.run([*route.psql_command(DATABASE), "-qc", command], check=True)


def read_reply(wire, after_each_megabyte=lambda: None):
    """Up to the next ReadyForQuery. Gives the bytes read."""
    tail, total = b"", 0
    while tail[-6:-1] != messages.ready(b"I")[:-1]:
        chunk = wire.socket.recv(2**16)
        assert chunk, "the connection ended"
        if (total + len(chunk)) >> 20 != total >> 20:
            after_each_megabyte()
        tail, total = tail[-6:] + chunk[-6:], total + len(chunk)
    return total


def fetch_and_discard(route):
    """A driver would spend most of the time on holding the rows."""
    with Wire(route, DATABASE) as wire:
        wire.send(messages.query(GIGABYTE.encode()))
        assert read_reply(wire) > ROWS * ROW_BYTES


def throughput(routes, scratch, rounds):
    psql(routes["direct"], "CREATE TABLE sink (line text)")
    psql(routes["direct"], f"\\copy ({GIGABYTE}) TO '{scratch}/rows'")
    print(f"| 1 GB, MB per second | {' | '.join(routes)} | nl2sql / PgBouncer |")
    jobs = {
        "COPY out": lambda route: psql(route, f"\\copy ({GIGABYTE}) TO '/dev/null'"),
        "COPY in": lambda route: psql(route, f"\\copy sink FROM '{scratch}/rows' WHERE false"),
        "result": fetch_and_discard,
    }
    for label, work in jobs.items():
        compare(label, routes, rounds, rate(work))


class Growth:
    """The peak of the relay's and the engine's resident memory, above where it began."""

    def __init__(self, proxy):
        self._processes = [psutil.Process(proxy.process.pid), proxy.child("worker.main")]
        self._start = self._peak = self._now()

    def _now(self):
        return sum(process.memory_info().rss for process in self._processes)

    def sample(self):
        self._peak = max(self._peak, self._now())

    def __str__(self):
        return f"{(self._peak - self._start) / 1e6:.1f} MB"


def read_slowly(wire, growth):
    return read_reply(wire, lambda: (time.sleep(0.01), growth.sample()))


def memory(proxy):
    question = f"ASK echo {GIGABYTE}"
    with Wire(proxy, DATABASE) as wire:
        wire.query(f"EXPLAIN {question}")
        for label, sql in [("plain SQL", GIGABYTE), ("a question", question)]:
            growth = Growth(proxy)
            wire.send(messages.query(sql.encode()))
            time.sleep(3)
            assert read_slowly(wire, growth) > ROWS * ROW_BYTES
            print(f"| 1 GB of {label} to a slow reader | {growth} |", flush=True)
        growth, total = Growth(proxy), 0
        wire.query("BEGIN")
        wire.send(extended(question, rows=BATCH_ROWS), messages.SYNC)
        while (size := read_slowly(wire, growth)) > BATCH_ROWS:
            total += size
            wire.send(messages.execute(b"", BATCH_ROWS), messages.SYNC)
        assert total > ROWS * ROW_BYTES
        print(f"| 1 GB of a question, {BATCH_ROWS:,} rows at a time | {growth} |", flush=True)
    growth = Growth(proxy)
    with ExitStack() as stack:
        for _ in range(IDLE_CONNECTIONS):
            stack.enter_context(proxy.connect(DATABASE)).execute("SELECT 1")
        growth.sample()
    print(f"| {IDLE_CONNECTIONS:,} idle connections | {growth} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["throughput", "memory"])
    arguments = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with (
        ScriptedModel() as model,
        tempfile.TemporaryDirectory() as scratch,
        three_routes(model_url=model.url, limits_statement_timeout=600) as routes,
    ):
        if arguments.only != "memory":
            throughput(routes, Path(scratch), arguments.rounds)
        if arguments.only != "throughput":
            memory(routes["nl2sql"])


if __name__ == "__main__":
    main()
