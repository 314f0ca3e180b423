"""How often our verdicts equal those of Spider's official evaluator, for nine published systems.

python -m bench.agreement SPIDER_FOLDER
"""

import argparse
from pathlib import Path

from bench.data import read_lines
from bench.evaluating import evaluate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("--results", type=Path, default=Path("bench/results/agreement"))
    arguments = parser.parse_args()
    spider, agreed, total = arguments.spider, 0, 0
    questions = read_lines(spider / "dev.jsonl")
    for file in sorted((spider / "predictions").glob("*.jsonl")):
        official = {item["id"]: item["official_ex_keep_distinct"] for item in read_lines(file)}
        run = evaluate(
            arguments.results, file.stem, questions, spider / "databases", "--predictions", file
        )
        others = [item for item in run["items"] if item["correct"] != official[item["id"]]]
        print(f"{file.stem}: {run['total'] - len(others)} of {run['total']}", flush=True)
        for item in others:
            print(
                f"  {item['id']}: ours {item['correct']}", item["sql"], item["gold"], sep="\n    "
            )
        agreed, total = agreed + run["total"] - len(others), total + run["total"]
    print(f"all: {agreed} of {total}, {agreed / total:.2%}")


if __name__ == "__main__":
    main()
