"""How long the console's pages wait for their data, on a large schema and a long audit log.

    python -m bench.console SCHEMA.sql [--records 100000] [--stay]

With --stay the console keeps running afterwards, so that it can be looked at.
"""

import argparse
import asyncio
import signal
import statistics
import tempfile
import time
from pathlib import Path

from nl2sql_catalog.options import StoreOptions
from nl2sql_catalog.store.store import Store
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import ADMIN, PASSWORD, run_postgres, run_proxy
from tests.support.web import HTTP, console_of, signed_in

# A tenth of the questions reach the model and are pinned, and one in twenty fails.
FILL = """
INSERT INTO nl2sql.pins (key, scope, question, sql, gist, origin, model, pinned_at)
SELECT md5(n::text),
    jsonb_build_object('source', 'default', 'database', 'big', 'login', 'user' || n % 200),
    'how many orders of kind ' || n, 'SELECT count(*) FROM orders WHERE kind = ' || n, md5(n::text),
    CASE WHEN n % 50 = 0 THEN 'taught' ELSE 'model' END, 'large', now() - n * interval '4 min'
FROM generate_series(1, {records} / 10) n;
INSERT INTO nl2sql.audit (id, asked_at, source, database, login, question, sql, outcome, sqlstate,
    message, prompt_tokens, reply_tokens, seconds, pin)
SELECT md5(n::text), now() - n * interval '29 days' / {records}, 'default', 'big',
    'user' || n % 200,
    'how many orders of kind ' || n % 9000, 'SELECT count(*) FROM orders WHERE kind = ' || n % 9000
        || repeat(' AND archived IS NULL', 10),
    CASE WHEN n % 20 = 7 THEN 'failed' ELSE 'ran' END, CASE WHEN n % 20 = 7 THEN '22012' END,
    CASE WHEN n % 20 = 7 THEN 'division by zero' END,
    CASE WHEN n % 10 = 3 THEN 5000 ELSE 0 END, CASE WHEN n % 10 = 3 THEN 200 ELSE 0 END,
    0.01, n % 9000
FROM generate_series(1, {records}) n;
INSERT INTO nl2sql.answers (id, source, database, login, question, arguments, sql)
SELECT md5(n::text), 'default', 'big', 'admin', 'question ' || n % 2000, '[]', 'SELECT 1'
FROM generate_series(1, {records} / 20) n;
ANALYZE"""
PAGES = {
    "Ask": ("examples", {}),
    "My questions": ("console/answers", {"limit": 31}),
    "Schema": ("console/tables", {}),
    "Schema, a search": ("console/tables", {"match": "merge request"}),
    "Schema, a table": ("console/table", {"name": "users"}),
    "Review": ("console/admin/queue", {"limit": 21}),
    "History": ("admin/history", {"limit": 51}),
    "History, page 1,000": ("admin/history", {"limit": 51, "offset": 50_000}),
    "History, a search that finds nothing": ("admin/history", {"match": "zebra"}),
    "Pins": ("admin/pins", {"limit": 26}),
    "Pins, a search": ("admin/pins", {"limit": 26, "match": "4711"}),
    "Knowledge": ("console/admin/knowledge", {"database": "big"}),
    "Usage": ("admin/usage", {}),
    "Drift": ("admin/drift", {}),
}


async def fill(home, records):
    store = Store(StoreOptions(), home)
    async with store.connection(is_bulk=True) as connection:
        await connection.execute(FILL.format(records=records))
    await store.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schema", type=Path, help="it needs a table named users")
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--stay", action="store_true")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_postgres(Path(scratch, "pg")) as server,
        ScriptedModel() as model,
    ):
        server.create_database("big")
        server.psql("big", "-f", arguments.schema)
        home = Path(scratch, "home")
        settings = {"model_url": model.url, "http_admins": ADMIN, "drift_enabled": True}
        with (
            run_proxy(server.url("big"), home, *HTTP, **settings) as proxy,
            signed_in(proxy, "big") as api,
        ):
            asyncio.run(fill(home, arguments.records))
            api.timeout = 600  # The first request waits for the index.
            print("| Page | Median of 5 |")
            for page, (route, query) in PAGES.items():
                seconds = []
                for _ in range(6):
                    began = time.perf_counter()
                    api.read(route, **query)
                    seconds.append(time.perf_counter() - began)
                print(f"| {page} | {1000 * statistics.median(seconds[1:]):.0f} ms |", flush=True)
            if arguments.stay:
                print(f"Sign in at {console_of(proxy)} as {ADMIN}, with {PASSWORD}.")
                print(f"The database is {server.url('big')}, and the home {home}.", flush=True)
                signal.pause()


if __name__ == "__main__":
    main()
