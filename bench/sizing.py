"""What one replica carries, and what it takes, with a scripted model so that only we are measured.

python -m bench.sizing
"""

import argparse
import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.support.scripted_model import ScriptedModel
from tests.support.servers import run_postgres, run_proxy
from tests.support.web import HTTP, signed_in

CLIENTS = 8
SQL = "SELECT country, count(*) FROM authors JOIN books ON author_id = authors.id GROUP BY 1"
numbers = itertools.count()


def processor_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(label, processes, connect, work, seconds):
    def client(_):
        with connect() as connection:
            work(connection)
            deadline, count = time.monotonic() + seconds, 1
            while time.monotonic() < deadline:
                work(connection)
                count += 1
            return count

    began, before = time.monotonic(), processor_seconds(processes)
    with ThreadPoolExecutor(CLIENTS) as pool:
        count = sum(pool.map(client, range(CLIENTS)))
    each = (processor_seconds(processes) - before) / count
    print(f"| {label} | {count / (time.monotonic() - began):.0f} | {each * 1000:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=8)
    seconds = parser.parse_args().seconds
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_postgres(Path(scratch, "postgres")) as postgres,
        ScriptedModel() as model,
    ):
        postgres.add_library()
        postgres.create_database("store")
        model.script(SQL)
        settings = {
            "model_url": model.url,
            "store_url": postgres.url("store"),
            "limits_questions_per_minute": 1_000_000,
            "http_failed_sign_ins": 2 * CLIENTS,
        }
        with run_proxy(postgres.url("library"), Path(scratch, "home"), *HTTP, **settings) as proxy:
            with signed_in(proxy, "library") as api:
                api.ask("books by country")
            ours = [psutil.Process(proxy.process.pid), proxy.child("worker.main")]
            sql, http = (lambda: proxy.connect("library")), (lambda: signed_in(proxy, "library"))
            print(f"| {CLIENTS} clients | A second | Our processor time for each, in ms |")
            for label, connect, work in [
                ("Its SQL", sql, lambda c: c.execute(SQL)),
                ("A pinned question", sql, lambda c: c.execute("ASK 'books by country'")),
                ("The same over HTTP", http, lambda api: api.ask("books by country")),
                ("A new question", sql, lambda c: c.execute(f"ASK 'books {next(numbers)}'")),
            ]:
                measure(label, ours, connect, work, seconds)
            relay, engine = (process.memory_info().rss / 1e6 for process in ours)
            print(f"Resident: the relay {relay:.0f} MB, the engine {engine:.0f} MB")
        for table in ("audit", "pins"):
            size = f"SELECT pg_total_relation_size('nl2sql.{table}') / count(*) FROM nl2sql.{table}"
            print(f"A row of {table}: {postgres.run('store', size)[0][0]} bytes")


if __name__ == "__main__":
    main()
