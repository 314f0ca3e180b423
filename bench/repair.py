"""What repair by rule does to published predictions, or with --gold to Spider train's own SQL.

python -m bench.repair SPIDER_FOLDER [--gold]
"""

import argparse
import asyncio
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from bench.data import read_lines
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.index.joins import with_joins
from nl2sql_catalog.profiling.profile import MOST_VALUES
from nl2sql_engine.databases.mysql_sqlite.rules import spell_name
from nl2sql_engine.generation.trial import Trial
from nl2sql_engine.options import LimitOptions
from nl2sql_engine.repair.passes import repair
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_lab.query_shape import QueryShape
from nl2sql_lab.result_match import same_result
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at
from nl2sql_proxy.databases.values import text_rows

SETTINGS = Settings(limits=LimitOptions(statement_timeout=10))


async def outcome(caller, gold, sql):
    try:
        wanted = await caller.fetch(gold)
        rows = await caller.fetch(sql, len(wanted) + 1) if sql else None
    except Nl2sqlError:
        return "failing"
    is_ordered = QueryShape(gold, "sqlite").is_ordered
    return (
        "refused"
        if rows is None
        else "right"
        if same_result(wanted, rows, ordered=is_ordered)
        else "wrong"
    )


async def is_valid(caller, sql):
    try:
        return bool(await caller.columns(sql))
    except Nl2sqlError:
        return False


async def try_repairs(file, cases, changes):
    database = database_at(str(file))
    async with database.source(SETTINGS).open("") as reader, database.caller(SETTINGS) as caller:
        tables = {t.name: await reader.sample(t, MOST_VALUES) for t in await reader.tables()}
        known = QueryContext("sqlite", list(with_joins(tables).values()), spell_name)
        for system, item, sql in cases:
            gold, question = item["sql"], item["question"]
            known = replace(known, is_valid=await is_valid(caller, sql), question=question)
            try:
                repaired = repair(sql, known)
                mended, steps = repaired.sql, repaired.steps
            except Nl2sqlError as refusal:
                mended, steps = "", [refusal.message]
            if mended != sql:
                change = await outcome(caller, gold, sql), await outcome(caller, gold, mended)
                changes[system][change] += 1
                if (
                    change[0] == "right" != change[1]
                    and Trial(text_rows(await caller.fetch(gold))).is_blank
                ):
                    changes[system]["blank", "gold"] += 1
                elif change[0] == "right" != change[1]:
                    print(f"broke {system} on {file.stem}: {', '.join(steps)}\n  {sql}\n  {mended}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("--gold", action="store_true")
    arguments = parser.parse_args()
    spider, cases, right = arguments.spider, defaultdict(dict), Counter()
    if arguments.gold:
        for item in read_lines(spider / "train.jsonl"):
            cases[item["db"]][item["sql"]] = "gold", item, item["sql"]
        right["gold"] = sum(map(len, cases.values()))
    else:
        dev = {item["id"]: item for item in read_lines(spider / "dev.jsonl")}
        for file in sorted((spider / "predictions").glob("*.jsonl")):
            for given in read_lines(file):
                item = dev[given["id"]]
                cases[item["db"]][file, item["id"]] = file.stem, item, given["sql"]
                right[file.stem] += given["official_ex_keep_distinct"]
    changes = defaultdict(Counter)
    for name, own in cases.items():
        asyncio.run(try_repairs(spider / "databases" / f"{name}.sqlite", own.values(), changes))
    print(
        "| System | Right | After | Broken | Of them, where the gold finds nothing "
        "| Wrong to right | Failing to right | Failing to wrong |"
    )
    for system, count in right.items():
        own = changes[system]
        broken = sum(n for (before, after), n in own.items() if before == "right" != after)
        after = count - broken + own["wrong", "right"] + own["failing", "right"]
        gains = own["wrong", "right"], own["failing", "right"], own["failing", "wrong"]
        print(
            "|",
            " | ".join(map(str, [system, count, after, broken, own["blank", "gold"], *gains])),
            "|",
        )


if __name__ == "__main__":
    main()
