"""The same seeded questions of Spider's test set on each database, through `nl2sql eval`.

    python -m bench.accuracy SPIDER_FOLDER [--make sqlite mysql postgresql]

Replies are recorded under --results, so a run that was cut off resumes. NL2SQL_MODEL_* and
NL2SQL_ANSWER_* variables choose the model and strategy; without them, the defaults.
"""

import argparse
import json
import random
import subprocess
from pathlib import Path

from bench.data import SPIDER_GOLD, read_lines, spider_test, write_lines
from tests.support.servers import NL2SQL, environment, model_settings

HEADER = " Right | 95% interval | Errors | Right in the confident half | Tokens | Median seconds |"


def evaluate(results, name, questions, databases, *options, **settings):
    """The run's JSON, which is also kept under `results` with its HTML report."""
    file = write_lines(results / f"{name}.questions.jsonl", questions)
    command = [*NL2SQL, "eval", file, "--databases", databases, "--format=json", *options]
    command += ["--report", results / f"{name}.html"]
    output = subprocess.check_output(
        command, env=environment(results / "home", model_settings() | settings)
    )
    (results / f"{name}.json").write_bytes(output)
    return json.loads(output)


def table_row(name, run):
    low, high = run["interval"]
    tokens = f"{run['prompt_tokens']:.0f} + {run['reply_tokens']:.0f}"
    cells = [
        f"{run['correct']} of {run['total']}",
        f"{low:.0%} to {high:.0%}",
        run["errors"],
        "{correct} of {total}".format(**run["confident_half"]),
        tokens,
    ]
    return " | ".join(map(str, ["", name, *cells, f"{run['median_seconds']:.1f}", ""])).strip()


def spider_sample(spider, size, databases):
    questions = read_lines(spider / "test.jsonl")
    # Reading a schema costs a processor as much as four questions on it.
    names = random.Random(0).sample(sorted({item["db"] for item in questions}), databases)
    portable = [item for item in questions if item["postgres_agrees"] and item["mysql_agrees"]]
    sample = random.Random(0).sample([i for i in portable if i["db"] in names], size)
    return sorted(sample, key=lambda item: (item["db"], item["id"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument(
        "--make", nargs="+", choices=SPIDER_GOLD, default=["sqlite", "mysql", "postgresql"]
    )
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--databases", type=int, default=10)
    parser.add_argument("--results", type=Path, default=Path("bench/results/accuracy"))
    arguments = parser.parse_args()
    sample = spider_sample(arguments.spider, arguments.sample, arguments.databases)
    print(f"| Database |{HEADER}")
    for make in arguments.make:
        own = [item | {"sql": item[SPIDER_GOLD[make]]} for item in sample]
        with spider_test(make, arguments.spider, {item["db"] for item in sample}) as url_of:
            where = (
                arguments.spider / "test_databases" if make == "sqlite" else url_of(own[0]["db"])
            )
            print(
                table_row(make, evaluate(arguments.results.absolute(), make, own, where)),
                flush=True,
            )


if __name__ == "__main__":
    main()
