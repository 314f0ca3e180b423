"""Execution accuracy through the proxy, on a seeded sample of Spider's PostgreSQL port.

    python -m bench.accuracy SPIDER_FOLDER

Each verdict is appended to --results at once, so a run that was cut off resumes. NL2SQL_MODEL_*
variables choose the model; without them it is the embedded one.
"""

import argparse
import json
import os
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import psycopg

from nl2sql_lab.scoring import confidence_interval, same_result
from tests.support.servers import run_postgres, run_proxy


def read_lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def judge(item, postgres, proxy):
    gold = postgres.run(item["db"], item["sql_postgres"])
    verdict = {"id": item["id"], "hardness": item["hardness"], "correct": False}
    with proxy.connect(item["db"]) as connection:
        cursor = psycopg.ClientCursor(connection)
        began = time.perf_counter()
        try:
            explained = dict(cursor.execute("EXPLAIN ASK %s", [item["question"]]).fetchall())
            rows = cursor.execute("ASK %s", [item["question"]]).fetchall()
            ordered = "order by" in item["sql_postgres"].lower()
            verdict["correct"] = same_result(gold, rows, ordered=ordered)
            verdict["sql"] = explained["sql"]
            verdict["tokens"] = [int(count) for count in re.findall(r"\d+", explained["tokens"])]
        except psycopg.Error as error:
            if error.sqlstate in (None, "NL002", "57P01"):
                raise  # A dead model or proxy is no verdict on the question.
            verdict["error"] = f"{error.sqlstate} {error.diag.message_primary}"
    return verdict | {"seconds": time.perf_counter() - began}


def answer(items, spider, results):
    prefix = "NL2SQL_MODEL_"
    model = {k[7:].lower(): v for k, v in os.environ.items() if k.startswith(prefix)}
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_postgres(Path(scratch, "postgres")) as postgres,
        run_proxy(postgres.url("postgres"), Path(scratch, "home"), **model) as proxy,
    ):
        for database in sorted({item["db"] for item in items}):
            dump = (spider / "test_postgres" / f"{database}.sql").read_text()
            postgres.create_database(database, dump + ";ANALYZE")
        for item in items:
            verdict = judge(item, postgres, proxy)
            print(item["id"], verdict["correct"], f"{verdict['seconds']:.0f} s", flush=True)
            with results.open("a") as out:
                out.write(json.dumps(verdict) + "\n")


def report(verdicts):
    correct, total = sum(verdict["correct"] for verdict in verdicts), len(verdicts)
    low, high = confidence_interval(correct, total)
    print(f"right: {correct} of {total} (95% interval {low:.0%} to {high:.0%})")
    print(f"an error instead of rows: {sum('error' in verdict for verdict in verdicts)}")
    for hardness, count in Counter(verdict["hardness"] for verdict in verdicts).items():
        right = sum(v["correct"] for v in verdicts if v["hardness"] == hardness)
        print(f"  {hardness}: {right} of {count}")
    seconds = [verdict["seconds"] for verdict in verdicts]
    print(f"seconds: median {statistics.median(seconds):.1f}, mean {statistics.mean(seconds):.1f}")
    prompt, reply = map(statistics.mean, zip(*(v["tokens"] for v in verdicts if "tokens" in v)))  # noqa: B905
    print(f"tokens, mean of the answered questions: {prompt:.0f} prompt, {reply:.0f} reply")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path("bench/results/accuracy.jsonl"))
    arguments = parser.parse_args()
    questions = read_lines(arguments.spider / "test.jsonl")
    portable = [item for item in questions if item["postgres_agrees"] and item["mysql_agrees"]]
    sample = random.Random(arguments.seed).sample(portable, arguments.sample)
    sample.sort(key=lambda item: (item["db"], item["id"]))
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    done = {verdict["id"] for verdict in read_lines(arguments.results)}
    if left := [item for item in sample if item["id"] not in done]:
        answer(left, arguments.spider, arguments.results)
    wanted = {item["id"] for item in sample}
    report([verdict for verdict in read_lines(arguments.results) if verdict["id"] in wanted])


if __name__ == "__main__":
    main()
