"""Builds LargeSchemaEval at 60, 105, 202 and 502 tables, with and without keys.

python -m bench.large_schema SPIDER_FOLDER OUT_FOLDER
nl2sql eval OUT_FOLDER/large_202_keys.jsonl --databases OUT_FOLDER
"""

import argparse
import json
import random
from pathlib import Path

from bench.data import read_lines, write_lines
from nl2sql_lab.evaluation.large_schema import merge, remap


def scales(spider):
    described = json.loads((spider / "largeschemaeval.json").read_text())
    return {scale["tables"]: scale for scale in described["scales"]}


def merged(spider, databases, target, *, keys):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        merge([spider / "databases" / f"{name}.sqlite" for name in databases], target, keys=keys)
    return target


def build(spider, size, out, *, keys):
    """The file of questions, whose database then lies beside it."""
    train, scale, questions = read_lines(spider / "train.jsonl"), scales(spider)[size], []
    for database in scale["databases"]:
        own = [item for item in train if item["db"] == database]
        questions += random.Random(0).sample(own, min(len(own), scale["questions_per_db_cap"]))
    name = f"large_{size}{'_keys' * keys}"
    merged(spider, scale["databases"], out / f"{name}.sqlite", keys=keys)
    items = [item | {"db": name, "sql": remap(item["sql"], item["db"])} for item in questions]
    return write_lines(out / f"{name}.jsonl", items)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for size in scales(arguments.spider):
        for keys in (True, False):
            file = build(arguments.spider, size, arguments.out, keys=keys)
            print(file, len(read_lines(file)), "questions")


if __name__ == "__main__":
    main()
