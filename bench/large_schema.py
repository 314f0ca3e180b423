"""Builds LargeSchemaEval at 60, 105, 202 and 502 tables, with and without keys.

python -m bench.large_schema SPIDER_FOLDER OUT_FOLDER
nl2sql eval OUT_FOLDER/large_202_keys.jsonl --databases OUT_FOLDER
"""

import argparse
import json
import random
from pathlib import Path

from bench.data import read_lines, write_lines
from nl2sql_lab.large_schema import merge, remap


def scales(spider):
    described = json.loads((spider / "largeschemaeval.json").read_text())
    return {scale["tables"]: scale for scale in described["scales"]}


def merged(spider, databases, target, *, keys):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        merge([spider / "databases" / f"{name}.sqlite" for name in databases], target, keys=keys)
    return target


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    train = read_lines(arguments.spider / "train.jsonl")
    for size, scale in scales(arguments.spider).items():
        questions = []
        for database in scale["databases"]:
            own = [item for item in train if item["db"] == database]
            questions += random.Random(0).sample(own, min(len(own), scale["questions_per_db_cap"]))
        for name, keys in ((f"large_{size}_keys", True), (f"large_{size}", False)):
            merged(
                arguments.spider, scale["databases"], arguments.out / f"{name}.sqlite", keys=keys
            )
            items = [
                item | {"db": name, "sql": remap(item["sql"], item["db"])} for item in questions
            ]
            print(write_lines(arguments.out / f"{name}.jsonl", items), len(items), "questions")


if __name__ == "__main__":
    main()
