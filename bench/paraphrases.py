"""Over all pairs of questions on one database: how often SQL is reused, and how often wrongly.

python -m bench.paraphrases SPIDER_FOLDER [--set dev]
"""

import argparse
import asyncio
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import groupby, permutations
from pathlib import Path

from bench.data import read_lines
from nl2sql_catalog.index.embedding import make_embedder
from nl2sql_catalog.index.semantic import unit_rows
from nl2sql_catalog.options import EmbeddingOptions
from nl2sql_engine.english.paraphrase import is_paraphrase
from nl2sql_engine.question import canonical

ARIASQL_COSINE = 0.92


def result_of(connection, sql):
    """Its columns may come in any order, and its rows too unless it sorts them."""
    rows = [sorted(map(repr, row)) for row in connection.execute(sql)]
    return rows if "order by" in sql.lower() else sorted(rows)


def pairs(items, file, embedder):
    """For each: whether the golds are the same SQL, whether the same rows, and the verdicts."""
    vectors = unit_rows(asyncio.run(embedder.embed([item["question"] for item in items])))
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        connection.text_factory = bytes
        results = [result_of(connection, item["sql"]) for item in items]
    for new, old in permutations(range(len(items)), 2):
        asked, stored = items[new], items[old]
        if canonical(asked["question"]) != canonical(stored["question"]):
            hits = {
                "nl2sql": is_paraphrase(asked["question"], stored["question"], stored["sql"]),
                f"Cosine of {ARIASQL_COSINE}": vectors[new] @ vectors[old] >= ARIASQL_COSINE,
            }
            is_true = asked["sql"].lower().split() == stored["sql"].lower().split()
            yield is_true, results[new] == results[old], hits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("--set", choices=["dev", "train"], default="dev")
    arguments = parser.parse_args()
    questions = sorted(
        read_lines(arguments.spider / f"{arguments.set}.jsonl"), key=lambda i: i["db"]
    )
    embedder, all_pairs = make_embedder(EmbeddingOptions()), Counter()
    hits, wrong, found = Counter(), Counter(), Counter()
    for name, items in groupby(questions, key=lambda item: item["db"]):
        file = arguments.spider / "databases" / f"{name}.sqlite"
        for is_true, same_rows, verdicts in pairs(list(items), file, embedder):
            all_pairs[is_true] += 1
            for way, is_hit in verdicts.items():
                hits[way] += bool(is_hit)
                wrong[way] += bool(is_hit) and not same_rows
                found[way] += bool(is_hit) and is_true
    print(f"{all_pairs.total()} ordered pairs, of which {all_pairs[True]} have the same gold SQL")
    print("| Rule | Hits | With another gold result | Hit rate on true paraphrases |")
    for way, count in hits.items():
        share = f"{wrong[way]} ({wrong[way] / (count or 1):.1%})"
        print(f"| {way} | {count} | {share} | {found[way] / all_pairs[True]:.1%} |")


if __name__ == "__main__":
    main()
