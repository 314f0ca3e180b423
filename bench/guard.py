"""How many gold queries the guard admits, and whether they still give the same rows.

python -m bench.guard SPIDER_FOLDER DEFOG_FOLDER
"""

import argparse
import asyncio
from collections import Counter, defaultdict
from pathlib import Path

from bench.data import SPIDER_GOLD, read_lines, server_with, spider_test
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at


async def judge(url, golds, counts):
    database = database_at(url)
    async with database.caller(Settings()) as caller:
        session = await database.dialect(Settings()).open(caller)
        visible = await session.access()
        for sql in golds:
            try:
                rows = await caller.fetch(sql)
            except Nl2sqlError:
                counts["rejected by the database itself"] += 1
                continue
            counts["that run"] += 1
            try:
                admitted = (await session.check(sql, visible)).sql
            except Nl2sqlError as error:
                print(f"refused on {database.name}: {error}\n  {sql}")
                continue
            counts["admitted"] += 1
            counts["with other rows after it"] += await caller.fetch(admitted) != rows


def count_admitted(label, url_of, queries):
    counts, by_database = Counter(), defaultdict(list)
    for name, sql in queries:
        by_database[name].append(sql)
    for name, golds in by_database.items():
        asyncio.run(judge(url_of(name), golds, counts))
    print(f"{label}: {', '.join(f'{count} {what}' for what, count in counts.items())}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("defog", type=Path)
    parser.add_argument("--make", nargs="+", choices=SPIDER_GOLD, default=list(SPIDER_GOLD))
    arguments = parser.parse_args()
    test = read_lines(arguments.spider / "test.jsonl")
    for make in arguments.make:
        with spider_test(make, arguments.spider, {item["db"] for item in test}) as url_of:
            golds = [(item["db"], item[SPIDER_GOLD[make]]) for item in test]
            count_admitted(f"Spider on {make}", url_of, golds)
    if "postgresql" in arguments.make:
        golds = [
            (item["db"], sql)
            for item in read_lines(arguments.defog / "questions_postgres.jsonl")
            for sql in dict.fromkeys([item["sql"], *item["sql_alternatives"]])
        ]
        with server_with("postgresql", (arguments.defog / "postgres").glob("*.sql")) as server:
            count_admitted("defog", server.url, golds)


if __name__ == "__main__":
    main()
