"""The question sets on which table retrieval is measured, each split into two halves."""

import random
import re
import sqlite3
import zlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import sqlglot
from sqlglot import exp

from bench.data import read_lines
from bench.large_schema import merged, scales

SAMPLE = 400


@dataclass(frozen=True)
class Case:
    file: Path
    question: str
    gold: frozenset[str]
    is_for_tuning: bool


def _case(file, item, gold):
    """Questions with the same SQL, as paraphrases have, fall into the same half."""
    is_for_tuning = zlib.crc32(" ".join(item["sql"].lower().split()).encode()) % 2 == 0
    return Case(file, item["question"], frozenset(map(str.lower, gold)), is_for_tuning)


def _spider_cases(file, items):
    with closing(sqlite3.connect(file)) as merged_file:
        known = {name.lower() for (name,) in merged_file.execute("SELECT name FROM sqlite_master")}
    for item in random.Random(0).sample(items, SAMPLE):
        tables = sqlglot.parse_one(item["sql"], "sqlite").find_all(exp.Table)
        case = _case(file, item, {f"{item['db']}_{table.name}" for table in tables})
        yield from [case] * (case.gold <= known)


def _beaver_file(script, schema, folder):
    """SQLite takes a foreign key only where its table is created."""
    file = folder / f"beaver_{schema}.sqlite"
    if not file.exists():
        with closing(sqlite3.connect(file)) as created:
            for name, body in re.findall(
                rf"CREATE TABLE {schema}\.(\S+) \((.*?)\n\);", script, re.S
            ):
                keys = re.findall(rf"ALTER TABLE {schema}\.{name} ADD (FOREIGN KEY .*);", script)
                parts = ", ".join([body, *keys]).replace(f"{schema}.", "")
                created.execute(f"CREATE TABLE {name} ({parts})")
    return file


def load_sets(spider, beaver, folder):
    train, dev, syn = (read_lines(spider / f"{name}.jsonl") for name in ("train", "dev", "syn"))
    names = scales(spider)[202]["databases"]
    train = [item for item in train if item["db"] in names]
    a = merged(spider, names, folder / "a.sqlite", keys=True)
    bare = merged(spider, names, folder / "a_without_keys.sqlite", keys=False)
    b = merged(spider, names + sorted({i["db"] for i in dev}), folder / "b.sqlite", keys=True)
    syn = [item | {"sql": original["sql"]} for item, original in zip(syn, dev, strict=True)]
    script = (beaver / "postgres.sql").read_text()
    return {
        "A": list(_spider_cases(a, train)),
        "A, no keys": list(_spider_cases(bare, train)),
        "B": list(_spider_cases(b, dev)),
        "B-Syn": list(_spider_cases(b, syn)),
        "BEAVER": [
            _case(_beaver_file(script, item["db"], folder), item, item["gold_tables"])
            for item in read_lines(beaver / "questions.jsonl")
        ],
    }
