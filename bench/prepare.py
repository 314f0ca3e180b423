"""Makes the benchmarks' DATA folder from the public releases, once they are unpacked or cloned.

    python -m bench.prepare DATA --spider spider_data --spider-syn Spider-Syn \
        --bird dev_20240627 --defog sql-eval defog-data

Any of the sets may be left out.
"""

import argparse
import csv
import json
import re
import shutil
from itertools import combinations
from pathlib import Path

from bench.data import write_lines

BIRD_DATABASE = "superhero"
DEFOG_SETS = ("questions_gen", "instruct_basic", "instruct_advanced")
# A list in braces, but not a regular expression's count or an array's text.
_CHOICE = re.compile(r"(?<!')\{([^\d{}][^{}]*)\}")


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def spider_questions(file, name, question_key="question"):
    return [
        {
            "id": f"{name}-{n:04}",
            "db": it["db_id"],
            "question": it[question_key],
            "sql": it["query"],
        }
        for n, it in enumerate(json.loads(file.read_text()))
    ]


def spider(release, out):
    write_lines(out / "dev.jsonl", spider_questions(release / "dev.json", "dev"))
    write_lines(out / "train.jsonl", spider_questions(release / "train_spider.json", "train"))
    for file in release.glob("database/*/*.sqlite"):
        copy(file, out / "databases" / file.name)


def bird(release, out):
    questions = [
        {
            "id": f"bird-{item['question_id']:04}",
            "db": BIRD_DATABASE,
            "question": item["question"],
            "sql": item["SQL"],
            "evidence": item["evidence"],
        }
        for item in json.loads((release / "dev.json").read_text())
        if item["db_id"] == BIRD_DATABASE
    ]
    write_lines(out / "dev.jsonl", questions)
    name = f"{BIRD_DATABASE}.sqlite"
    copy(release / "dev_databases" / BIRD_DATABASE / name, out / "databases" / name)


def alternatives(gold):
    """defog parts right queries by semicolons. In one, `{a, b}` is any of a and b, as is `{}`."""
    for query in filter(None, map(str.strip, gold.split(";"))):
        if not (choice := _CHOICE.search(query)):
            yield query
            continue
        columns = [column.strip() for column in choice[1].split(",")]
        for size in range(1, len(columns) + 1):
            for chosen in map(", ".join, combinations(columns, size)):
                yield query.replace(choice[0], chosen).replace("{}", chosen)


def defog_questions(file, name):
    with file.open(newline="") as text:
        for number, row in enumerate(csv.DictReader(text)):
            item = {"id": f"defog-{name}-{number:03}", "db": row["db_name"]}
            item["question"] = row["question"]
            if name != "idk":
                golds = list(alternatives(row["query"]))
                item |= {"sql": golds[0], "sql_alternatives": golds}
                item["instructions"] = row.get("instructions", "")
            yield item


def defog(questions, databases, out):
    answerable = [
        item
        for name in DEFOG_SETS
        for item in defog_questions(questions / f"data/{name}_postgres.csv", name)
    ]
    write_lines(out / "questions_postgres.jsonl", answerable)
    write_lines(out / "unanswerable.jsonl", defog_questions(questions / "data/idk.csv", "idk"))
    for name in {item["db"] for item in answerable}:
        folder = databases / "defog_data" / name
        copy(folder / f"{name}.sql", out / "postgres" / f"{name}.sql")
        copy(folder / f"{name}.json", out / "metadata" / f"{name}.json")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--spider", type=Path, help="with dev.json and database/")
    parser.add_argument("--spider-syn", type=Path, help="a clone of ygan/Spider-Syn")
    parser.add_argument("--bird", type=Path, help="with dev.json and dev_databases/")
    parser.add_argument("--defog", type=Path, nargs=2, help="clones of sql-eval and defog-data")
    given = parser.parse_args()
    if given.spider:
        spider(given.spider, given.data / "spider")
    if given.spider_syn:
        file = given.spider_syn / "Spider-Syn/dev.json"
        reworded = spider_questions(file, "syn", "SpiderSynQuestion")
        write_lines(given.data / "spider/syn.jsonl", reworded)
    if given.bird:
        bird(given.bird, given.data / "bird")
    if given.defog:
        defog(*given.defog, given.data / "defog")


if __name__ == "__main__":
    main()
