"""Indexing and retrieval on GitLab's schema, on thousands of tables, and on ten million rows.

    python -m bench.scale GITLAB_SCHEMA.sql [--tables 2500 10000]

The large schemas are made of GitLab's words, so that no two tables have the same text.
"""

import argparse
import asyncio
import os
import random
import re
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bench.data import server_with
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at
from tests.support.servers import NL2SQL, environment

QUESTIONS = 100


def create_tables(server, name, count, words):
    """Each has 8 columns, a foreign key and 20 rows. Returns questions about some of them."""
    dice, tables, questions = random.Random(0), [], []
    server.create_database(name)
    with server.connect(name) as connection:
        for number in range(count):
            own = dice.sample(words, 15)
            table = f"{'_'.join(own[:3])}_{number}"
            columns = [f'"{one}_{two}"' for one, two in zip(own[3:9], own[9:], strict=True)]
            typed = [f"{c} {'text' if place < 3 else 'int'}" for place, c in enumerate(columns)]
            parent = f"parent int REFERENCES {dice.choice(tables or [table])}"
            texts = ", ".join(f"'{word} ' || chr(97 + n) || '{own[0]}'" for word in own[3:6])
            connection.execute(
                f"CREATE TABLE {table} (id int PRIMARY KEY, {parent}, {', '.join(typed)});"
                f"INSERT INTO {table} SELECT n, 1, {texts}, n, n, n FROM generate_series(1, 20) n"
            )
            tables.append(table)
            questions.append(f"what is the average {own[6]} {own[12]} for each {' '.join(own[:3])}")
        connection.execute("VACUUM ANALYZE pg_class, pg_attribute")
    return dice.sample(questions, QUESTIONS)


@contextmanager
def peak_memory(home, process):
    """Of the process and the store together, in MB, with shared pages counted once."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.5):
            with suppress(OSError, psutil.Error, IndexError):
                store = psutil.Process(
                    int((home / "store/data/postmaster.pid").read_text().split()[0])
                )
                parts = [psutil.Process(process), store, *store.children()]
                peak[0] = max(peak[0], sum(part.memory_full_info().pss for part in parts) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def index(url, home):
    began = time.perf_counter()
    with (
        subprocess.Popen(
            [*NL2SQL, "index", url], env=environment(home, {}), stdout=subprocess.DEVNULL
        ) as process,
        peak_memory(home, process.pid) as peak,
    ):
        assert process.wait() == 0
    return time.perf_counter() - began, peak[0]


async def retrieve(url, questions):
    database, seconds, tokens = database_at(url), [], []
    async with database.caller(Settings()) as caller, assemble(database, Settings()) as engine:
        await engine.search("warm up", caller)
        for question in questions:
            began = time.perf_counter()
            selection = await engine.search(question, caller)
            seconds.append(time.perf_counter() - began)
            tokens.append(estimate_tokens(selection.text))
        began = time.perf_counter()
        await engine.indexer_for(database.name).current()
        return statistics.median(seconds), max(tokens), time.perf_counter() - began


def rows_read_of_ten_million(server, home, *, analysed):
    name = f"tall_{analysed}".lower()
    server.create_database(
        name,
        """CREATE UNLOGGED TABLE tall WITH (autovacuum_enabled = off) AS
        SELECT n, (n % 100)::text AS kind FROM generate_series(1, 10000000) n"""
        + "; ANALYZE tall" * analysed,
    )
    index(server.url(name), home)
    time.sleep(1)  # Until the server has published its counts.
    return server.run(name, "SELECT seq_tup_read FROM pg_stat_user_tables")[0][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gitlab", type=Path)
    parser.add_argument("--tables", type=int, nargs="+", default=[2500, 10_000])
    arguments = parser.parse_args()
    words = sorted(set(re.findall(r"(?<=_)[a-z]{4,12}(?=[_ ])", arguments.gitlab.read_text())))
    with (
        tempfile.TemporaryDirectory() as scratch,
        server_with("postgresql", [arguments.gitlab]) as server,
    ):
        seconds, megabytes = index(server.url(arguments.gitlab.stem), Path(scratch, "gitlab"))
        print(f"GitLab: indexed in {seconds:.0f} s, {megabytes:.0f} MB", flush=True)
        for count in arguments.tables:
            name = f"tables_{count}"
            questions = create_tables(server, name, count, words)
            os.environ["NL2SQL_HOME"] = str(home := Path(scratch, name))
            seconds, megabytes = index(server.url(name), home)
            with peak_memory(home, os.getpid()) as peak:
                median, tokens, check = asyncio.run(retrieve(server.url(name), questions))
            print(
                f"{count} tables: indexed in {seconds:.0f} s, {megabytes:.0f} MB; retrieval "
                f"{1000 * median:.0f} ms, {peak[0]:.0f} MB, at most {tokens} tokens; "
                f"check for changes {1000 * check:.0f} ms",
                flush=True,
            )
        for analysed in (False, True):
            read = rows_read_of_ten_million(server, Path(scratch, "gitlab"), analysed=analysed)
            print(f"10 million rows, {'' if analysed else 'not '}analysed: {read} read")


if __name__ == "__main__":
    main()
