"""sysbench's point selects direct and through nl2sql, on each server, in one run.

    python -m bench.sysbench

All routes take turns in short rounds, so that a change in the machine's load hits them alike.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from bench.data import server_with
from bench.relay import NO_MODEL
from tests.support import debian
from tests.support.mysql import client_plugins
from tests.support.servers import ADMIN, PASSWORD, run_proxy

MAKES = ("postgresql", "mariadb", "mysql")


def sysbench(make, port, *options):
    program = debian.find("sysbench", "usr/bin/sysbench")
    scripts = program.parents[1] / "share/sysbench"
    driver = "pgsql" if make == "postgresql" else "mysql"
    login = {"host": "127.0.0.1", "port": port, "user": ADMIN, "password": PASSWORD, "db": "bench"}
    command = [program, scripts / "oltp_point_select.lua", f"--db-driver={driver}", *options]
    command += [f"--{driver}-{name}={value}" for name, value in login.items()]
    paths = {"LUA_PATH": f"{scripts}/?.lua", "MARIADB_PLUGIN_DIR": str(client_plugins())}
    return subprocess.check_output(command, env=debian.environment() | paths, text=True)


def rate(make, port, threads):
    """Without the first second, in which new server processes warm up."""
    report = sysbench(make, port, f"--threads={threads}", "--time=3", "--report-interval=1", "run")
    return statistics.mean(map(float, re.findall(r"tps: ([\d.]+)", report)[1:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with ExitStack() as stack:
        home, ports = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for make in MAKES:
            server = stack.enter_context(server_with(make, []))
            server.create_database("bench")
            sysbench(make, server.port, "prepare")
            proxy = stack.enter_context(run_proxy(server.url("bench"), home, **NO_MODEL))
            ports[make] = server.port, proxy.port
            rate(make, proxy.port, 1)  # Lets the engine start.
        print("| Server | Threads | Direct | nl2sql | Share kept |")
        for threads in (1, 16):
            rates = defaultdict(list)
            for _ in range(rounds):
                for make in MAKES:
                    rates[make].append([rate(make, port, threads) for port in ports[make]])
            for make, pairs in rates.items():
                direct, ours = map(statistics.median, zip(*pairs, strict=True))
                shares = [ours / direct for direct, ours in pairs]
                share = f"{statistics.median(shares):.2f} ({min(shares):.2f} to {max(shares):.2f})"
                print(f"| {make} | {threads} | {direct:,.0f} | {ours:,.0f} | {share} |", flush=True)


if __name__ == "__main__":
    main()
