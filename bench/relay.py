"""Plain SQL direct, through PgBouncer in session mode, and through nl2sql with HTTP on.

    python -m bench.relay

The routes take turns in short rounds, so that a change in the machine's load hits them alike.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.pgbouncer import run_pgbouncer
from tests.support.servers import run_postgres, run_proxy
from tests.support.web import HTTP

DATABASE = "bench"
SERVER = {"shared_buffers": "512MB", "max_connections": "1100"}
NO_MODEL = {"model_url": "http://127.0.0.1:9/v1", "model_name": "none", "embedding_name": "none"}


def pgbench(route, *options):
    command = [route.programs / "pgbench", *map(str, options), route.url(DATABASE)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def select_rate(route, clients, mode, seconds):
    """Without the first second, in which new server processes warm up. PgBouncer's are reused."""
    progress = pgbench(route, "-nS", "-c", clients, "-M", mode, "-T", seconds + 1, "-P", 1)
    return statistics.mean(map(float, re.findall(r"([\d.]+) tps", progress)[1:]))


@contextmanager
def three_routes(**settings):
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_postgres(Path(scratch, "postgres"), **SERVER) as postgres,
    ):
        postgres.create_database(DATABASE)
        pgbench(postgres, "-iq")
        with (
            run_pgbouncer(postgres) as pgbouncer,
            run_proxy(
                postgres.url(DATABASE), Path(scratch, "home"), *HTTP, **NO_MODEL | settings
            ) as proxy,
        ):
            select_rate(proxy, 4, "simple", 4)  # Warms the cache, and lets the engine start.
            yield {"direct": postgres, "PgBouncer": pgbouncer, "nl2sql": proxy}


def compare(label, routes, rounds, measure):
    """Prints each route's median, and the ratios of the last route to the one before it."""
    figures = {name: [] for name in routes}
    for turn in range(rounds):
        for name in list(routes)[:: 1 if turn % 2 else -1]:
            figures[name].append(measure(routes[name]))
    ratios = [ours / theirs for *_, theirs, ours in zip(*figures.values(), strict=True)]
    medians = " | ".join(f"{statistics.median(values):,.0f}" for values in figures.values())
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| {label} | {medians} | {statistics.median(ratios):.2f} ({spread}) |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=int, default=1)
    arguments = parser.parse_args()
    with three_routes() as routes:
        print(f"| pgbench -S, per second | {' | '.join(routes)} | nl2sql / PgBouncer |")
        for clients in (1, 16):
            for mode in ("simple", "prepared"):
                compare(
                    f"{clients} client{'s' * (clients > 1)}, {mode}",
                    routes,
                    arguments.rounds,
                    lambda route, c=clients, m=mode: select_rate(route, c, m, arguments.seconds),
                )


if __name__ == "__main__":
    main()
