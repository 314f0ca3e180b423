"""Each strategy beside a plain prompt and Vanna, and the default on other sets, in one table.

    python -m bench.strategies DATA_FOLDER [--rows auto plain ...]

Replies are recorded under --results, so a run that was cut off resumes. NL2SQL_MODEL_* variables
choose the model; without them, the embedded one.
"""

import argparse
import asyncio
import random
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mean, median

from bench import baselines
from bench.data import read_lines, server_with, write_lines
from bench.evaluating import HEADER, evaluate, table_row
from bench.large_schema import build
from nl2sql_engine.generation.abstention import LACKS
from nl2sql_proxy.config.settings import load_settings

LARGE_SAMPLE, SAMPLE = 200, 50
ROWS = (
    *("auto", "plain", "auto-50", "direct", "rewrite", "tree", "agent", "vanna"),
    *("syn", "large", "bird", "defog", "unanswerable"),
)


def sample(file, size):
    """The smaller sample is part of the larger. Each database's questions stand together."""
    items = read_lines(file)
    random.Random(0).shuffle(items)
    return sorted(items[:size], key=lambda item: (item["db"], item["id"]))


@dataclass
class Bench:
    data: Path
    results: Path
    size: int
    stack: ExitStack

    @cached_property
    def defog(self):
        dumps = sorted((self.data / "defog/postgres").glob("*.sql"))
        return self.stack.enter_context(server_with("postgresql", dumps)).url(dumps[0].stem)

    def run(self, row):
        spider = self.data / "spider"
        dev = sample(spider / "dev.jsonl", LARGE_SAMPLE if row in ("auto", "plain") else self.size)
        if row in ("plain", "vanna"):
            return self._baseline(row, dev, spider / "databases")
        if row not in ROWS[-5:]:
            strategy = row.partition("-")[0]
            return evaluate(self.results, row, dev, spider / "databases", answer_strategy=strategy)
        return evaluate(self.results, row, *self._other_set(row))

    def _other_set(self, row):
        data, size = self.data, self.size
        if row == "syn":
            return sample(data / "spider/syn.jsonl", size), data / "spider/databases"
        if row == "large":
            return sample(build(data / "spider", 202, self.results, keys=False), size), self.results
        if row == "bird":
            return sample(data / "bird/dev.jsonl", size), data / "bird/databases"
        if row == "defog":
            return sample(data / "defog/questions_postgres.jsonl", size), self.defog
        questions = sample(data / "defog/unanswerable.jsonl", size)
        return [item | {"answerable": False} for item in questions], self.defog

    def _baseline(self, row, questions, databases):
        way, replies = getattr(baselines, row), self.results / "home/replies"
        made = asyncio.run(
            baselines.predict(way, questions, databases, load_settings(None), replies)
        )
        file = write_lines(self.results / f"{row}.predictions.jsonl", made)
        run = evaluate(self.results, row, questions, databases, "--predictions", file)
        tokens = {
            key: mean(item[key] for item in made) for key in ("prompt_tokens", "reply_tokens")
        }
        return run | tokens | {"median_seconds": median(item["seconds"] for item in made)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--sample", type=int, default=SAMPLE, help="of all but auto and plain")
    parser.add_argument("--results", type=Path, default=Path("bench/results/strategies"))
    arguments = parser.parse_args()
    print(f"| Row |{HEADER} Called unanswerable |")
    with ExitStack() as stack:
        folders = arguments.data.absolute(), arguments.results.absolute()
        bench = Bench(*folders, arguments.sample, stack)
        for row in arguments.rows:
            run = bench.run(row)
            lacking = sum(LACKS in (item["error"] or "") for item in run["items"])
            print(table_row(row, run), lacking, "|", flush=True)


if __name__ == "__main__":
    main()
