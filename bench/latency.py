"""What questions cost other people's SQL, and what a pin costs its own.

    python -m bench.latency GITLAB_SCHEMA.sql

The model is scripted, so that the engine, not the model, is what keeps the machine busy.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

from bench.relay import DATABASE, pgbench, three_routes
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import NL2SQL, environment

ASKERS = 20
EMBEDDER = "Xenova/all-MiniLM-L6-v2"
TOPICS = ["open merge requests", "failed pipelines", "issues by label", "members of a group"]
numbers = itertools.count()


def p99(proxy, seconds):
    """Of one client's `pgbench -S` at 500 a second, in milliseconds."""
    with tempfile.TemporaryDirectory() as logs:
        pgbench(proxy, "-nS", "-T", seconds, "-R", 500, "-l", f"--log-prefix={logs}/log")
        lines = [line.split() for file in Path(logs).iterdir() for line in file.open()]
    # The last field is how late the client itself was.
    return statistics.quantiles([int(line[2]) - int(line[-1]) for line in lines], n=100)[98] / 1000


@contextmanager
def one_busy_process():
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True)
    try:
        yield
    finally:
        busy.kill()
        busy.wait()


@contextmanager
def questions_and_reindexing(postgres, proxy):
    stop = threading.Event()

    def ask():
        with proxy.connect("gitlab") as connection:
            while not stop.is_set():
                number = next(numbers)
                connection.execute(f"ASK 'count {TOPICS[number % len(TOPICS)]} {number}'")

    def reindex():
        while not stop.is_set():
            subprocess.run(
                [*NL2SQL, "index", postgres.url("gitlab")],
                env=environment(proxy.log_file.parent, {}),
                capture_output=True,
                check=True,
                start_new_session=True,
            )

    with ThreadPoolExecutor(ASKERS + 1) as pool:
        jobs = [pool.submit(job) for job in [reindex, *[ask] * ASKERS]]
        try:
            time.sleep(1)
            yield
        finally:
            stop.set()
    for job in jobs:
        job.result()


def isolation(postgres, proxy, rounds, seconds):
    loads = {
        "nothing else": nullcontext,
        "one busy process": one_busy_process,
        f"{ASKERS} questions and a re-index": lambda: questions_and_reindexing(postgres, proxy),
    }
    figures = {label: [] for label in loads}
    for _ in range(rounds):
        for label, load in loads.items():
            with load():
                figures[label].append(p99(proxy, seconds))
    for label, values in figures.items():
        print(f"| p99 beside {label} | {statistics.median(values):.2f} ms |")
    print(f"{next(numbers)} questions were answered meanwhile")


def pin_cost(proxy, model):
    sql = """SELECT b.bid, sum(t.tbalance) FROM pgbench_branches b
    JOIN pgbench_tellers t ON t.bid = b.bid WHERE b.bid = 1 GROUP BY 1"""
    model.script(sql)
    seconds = {sql: [], "ASK 'the balance of branch 1'": []}
    with proxy.connect(DATABASE, prepare_threshold=None) as connection:
        for _ in range(1000):
            for statement, taken in seconds.items():
                began = time.perf_counter()
                connection.execute(statement).fetchall()
                taken.append(time.perf_counter() - began)
    plain, pinned = (statistics.median(taken) * 1000 for taken in seconds.values())
    print(f"SQL {plain:.2f} ms, its pinned question {pinned:.2f} ms: {pinned - plain:.2f} ms more")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schema", type=Path, nargs="?", help="left out: only the pin is measured")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=6)
    arguments = parser.parse_args()
    settings = {"embedding_name": EMBEDDER, "limits_questions_per_minute": 1_000_000}
    with ScriptedModel() as model, three_routes(model_url=model.url, **settings) as routes:
        postgres, proxy = routes["direct"], routes["nl2sql"]
        pin_cost(proxy, model)
        if arguments.schema:
            postgres.create_database("gitlab")
            postgres.psql("gitlab", "-f", arguments.schema)
            model.script("SELECT count(*) FROM projects")
            with proxy.connect("gitlab") as connection:
                connection.execute("ASK 'count projects'")
            isolation(postgres, proxy, arguments.rounds, arguments.seconds)


if __name__ == "__main__":
    main()
