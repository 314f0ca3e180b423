"""What the guard costs: `pgbench -S` under --read-only and under a policy, beside the plain relay.

python -m bench.guarded
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from bench.relay import DATABASE, NO_MODEL, SERVER, compare, pgbench, select_rate
from tests.support.servers import ADMIN, run_postgres, run_proxy

PARTITIONS = 3000
POLICY = f"""[[policy]]
users = ["{ADMIN}"]
hide = ["pgbench_accounts.filler"]
rows.events = "day >= 0"
"""


def time_partitions(postgres, routes):
    with postgres.connect(DATABASE) as connection:
        connection.execute("CREATE TABLE partitioned (day int) PARTITION BY LIST (day)")
        for day in range(PARTITIONS):
            connection.execute(
                f"CREATE TABLE day_{day} PARTITION OF partitioned FOR VALUES IN ({day})"
            )
        connection.execute("DROP TABLE events; ALTER TABLE partitioned RENAME TO events")
    print(f"| One of {PARTITIONS:,} partitions | First | Repeated |")
    for name, route in routes.items():
        with route.connect(DATABASE) as connection:
            milliseconds = []
            for _ in range(21):
                began = time.perf_counter()
                connection.execute("SELECT count(*) FROM events WHERE day = 7")
                milliseconds.append(1000 * (time.perf_counter() - began))
        print(f"| {name} | {milliseconds[0]:.1f} ms | {statistics.median(milliseconds):.1f} ms |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_postgres(Path(scratch, "postgres"), **SERVER) as postgres,
    ):
        postgres.create_database(DATABASE)
        pgbench(postgres, "-iq")
        postgres.run(DATABASE, "CREATE TABLE events (day int)")
        url, home, file = postgres.url(DATABASE), Path(scratch, "home"), Path(scratch, "p.toml")
        file.write_text(POLICY)
        with (
            run_proxy(url, home, **NO_MODEL) as relayed,
            run_proxy(url, home, "--read-only", **NO_MODEL) as read_only,
            run_proxy(url, home, "--config", file, **NO_MODEL) as with_policy,
        ):
            select_rate(read_only, 2, "simple", 5)  # Warms the cache, and lets the engines start.
            print("| pgbench -S, per second | Relayed | Guarded | Guarded / relayed |")
            cases = [
                ("read-only", read_only, n, m) for n in (1, 16) for m in ("simple", "prepared")
            ]
            for name, guarded, clients, mode in [*cases, ("a policy", with_policy, 1, "prepared")]:
                compare(
                    f"{name}, {clients} client{'s' * (clients > 1)}, {mode}",
                    {"relayed": relayed, "guarded": guarded},
                    rounds,
                    lambda route, c=clients, m=mode: select_rate(route, c, m, 1),
                )
            time_partitions(postgres, {"Relayed": relayed, "A policy": with_policy})


if __name__ == "__main__":
    main()
