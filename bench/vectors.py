"""The cost of searching embeddings: tables in pgvector or in memory, and verified answers.

python -m bench.vectors
"""

import asyncio
import random
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from nl2sql_catalog.options import StoreOptions
from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.store.index import Snapshot, StoredIndex
from nl2sql_catalog.store.store import Store
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import NL2SQL, environment, run_postgres, run_proxy

DIMENSIONS = 384
QUESTIONS = 40
SETTINGS = {"embedding_name": "Xenova/all-MiniLM-L6-v2", "limits_questions_per_minute": 100_000}
WORDS = """books authors loans members price year country title genre shelf late paid returned
average total oldest newest cheap popular weekly monthly branch fine stock""".split()  # noqa: SIM905


async def table_search(home, count):
    """Returns the median seconds for scoring every table in the store, and in memory."""
    vectors = np.random.default_rng(0).random((count, DIMENSIONS), np.float32)
    names = [TableName("public", f"table_{number}") for number in range(count)]
    store = Store(StoreOptions(), home)
    index = StoredIndex(store, "bench", f"tables_{count}")
    tables = {name: Table(name, ()) for name in names}
    await index.save(Snapshot(tables, "", datetime.now(UTC)), None, ())
    await index.save_embeddings("random", dict(zip(names, vectors, strict=True)))
    in_store, in_memory = [], []
    for question in vectors[:QUESTIONS]:
        began = time.perf_counter()
        await index.similarities("random", question)
        between = time.perf_counter()
        np.matmul(vectors, question)
        in_store.append(between - began)
        in_memory.append(time.perf_counter() - between)
    await store.close()
    return statistics.median(in_store), statistics.median(in_memory)


def question_seconds(postgres, home, count):
    """Returns the median time of a new question beside so many verified answers."""
    dice = random.Random(0)
    questions = [f"{' '.join(dice.sample(WORDS, 5))} {n}" for n in range(count + 2 * QUESTIONS)]
    home.mkdir()
    examples = (f'[[example]]\nquestion = "{q}"\nsql = "SELECT 1"\n' for q in questions[:count])
    (file := home / "knowledge.toml").write_text("\n".join(["version = 1", *examples]))
    url = postgres.url("library")
    command = [*NL2SQL, "knowledge", "import", url, file]
    subprocess.run(command, env=environment(home, SETTINGS), check=True, stdout=subprocess.DEVNULL)
    seconds = []
    with (
        ScriptedModel() as model,
        run_proxy(url, home, model_url=model.url, **SETTINGS) as proxy,
        proxy.connect("library") as connection,
    ):
        model.script("SELECT count(*) FROM books")
        connection.execute("ASK 'warm up'")
        time.sleep(count / 200)  # The examples are embedded in the background.
        for question in questions[count:]:
            began = time.perf_counter()
            connection.execute(f"ASK '{question}'")
            seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[QUESTIONS:])


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for count in (200, 1000, 2500, 10_000):
            in_store, in_memory = asyncio.run(table_search(Path(scratch), count))
            print(f"| {count:,} tables | {in_store * 1000:.1f} ms | {in_memory * 1000:.2f} ms |")
        with run_postgres(Path(scratch, "postgres")) as postgres:
            postgres.add_library()
            for count in (500, 5000):
                seconds = question_seconds(postgres, Path(scratch, f"examples_{count}"), count)
                print(f"| {count:,} verified answers | {seconds * 1000:.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
