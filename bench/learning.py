"""The cost of learning: from a large log, and from the traffic through the relay.

    python -m bench.learning log SAAS_FOLDER [--statements 100000 1000000]
    python -m bench.learning traffic [--rounds 15]

The log repeats the example company's workload with other numbers. Its statements have 12 logins,
and one in a hundred has a shape of its own.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.data import saas_server
from bench.relay import DATABASE, NO_MODEL, select_rate, three_routes
from nl2sql_engine.databases.token_rules import TOKEN_RULES
from nl2sql_proxy.query_logs.files import read_queries
from tests.support.servers import NL2SQL, environment, run_proxy
from tests.support.web import HTTP


def write_log(file, workload, count):
    chance = random.Random(0)
    statements = [
        each.sql.strip() for each in read_queries(workload, TOKEN_RULES["postgres"], bool)
    ]
    with file.open("w") as log:
        for number in range(count):
            sql = chance.choice(statements)
            sql = re.sub(r"(?<=id = )\d+", lambda _: str(chance.randrange(10**6)), sql)
            if number % 100 == 0:
                sql = re.sub(
                    r"(?i)\bselect\b(?! distinct)", f"SELECT 1 AS c{number},", sql, count=1
                )
            prefix = f"2031-01-31 10:00:00 UTC [{number}] user{chance.randrange(12)}@saas "
            log.write(f"{prefix}LOG:  statement: " + sql.replace("\n", "\n\t") + "\n")


def measure_log(saas, counts):
    print("| Statements | Size | Seconds | Memory |")
    with saas_server(saas) as server, tempfile.TemporaryDirectory() as scratch:
        for count in counts:
            write_log(file := Path(scratch, "postgresql.log"), saas / "workload.sql", count)
            settings = environment(Path(scratch, f"home{count}"), {"embedding_name": "none"})
            subprocess.run([*NL2SQL, "index", server.url("saas")], env=settings, check=True)
            began = time.monotonic()
            learning = subprocess.Popen([*NL2SQL, "learn", server.url("saas"), file], env=settings)
            _, status, usage = os.wait4(learning.pid, 0)
            assert status == 0
            figures = f"{time.monotonic() - began:.0f} | {usage.ru_maxrss / 1000:.0f} MB"
            print(f"| {count:,} | {file.stat().st_size / 1e6:.0f} MB | {figures} |", flush=True)


def measure_traffic(rounds):
    print("| pgbench -S, per second | off | on | on / off |")
    with three_routes() as routes, tempfile.TemporaryDirectory() as home:
        url, off = routes["direct"].url(DATABASE), routes["nl2sql"]
        with run_proxy(url, Path(home), *HTTP, learn_traffic=True, **NO_MODEL) as on:
            select_rate(on, 4, "simple", 15)  # Lets it index the database.
            for clients, mode in ((c, m) for c in (1, 16) for m in ("simple", "prepared")):
                rates = [], []
                for turn in range(rounds):
                    for side in (turn % 2, 1 - turn % 2):
                        rates[side].append(select_rate((off, on)[side], clients, mode, 1))
                ratios = [with_it / without for without, with_it in zip(*rates, strict=True)]
                medians = " | ".join(f"{statistics.median(own):,.0f}" for own in rates)
                spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
                print(f"| {clients}, {mode} | {medians} | {spread} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["log", "traffic"])
    parser.add_argument("saas", type=Path, nargs="?")
    parser.add_argument("--statements", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    if arguments.what == "log":
        measure_log(arguments.saas, arguments.statements)
    else:
        measure_traffic(arguments.rounds)


if __name__ == "__main__":
    main()
