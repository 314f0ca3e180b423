"""How many gold queries the guard admits, of Spider's PostgreSQL port and of defog.

python -m bench.guard SPIDER_FOLDER DEFOG_FOLDER
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import psycopg

from bench.accuracy import read_lines
from tests.support.bare_guard import verdict
from tests.support.servers import run_postgres


def runs(connection, sql):
    try:
        connection.execute(f"EXPLAIN {sql}")
    except psycopg.Error:
        return False
    return True


def count_admitted(label, postgres, dumps, queries):
    admitted = total = broken = 0
    for database, golds in queries.items():
        name = f"{label}_{database}"
        postgres.create_database(name)
        postgres.psql(name, "-f", dumps / f"{database}.sql")
        with postgres.connect(name, prepare_threshold=None) as connection:
            for sql in golds:
                if not runs(connection, sql):
                    broken += 1
                    continue
                total += 1
                outcome = verdict(connection, sql)
                admitted += isinstance(outcome, str)
                if not isinstance(outcome, str):
                    print(f"refused on {database}: {outcome}\n  {sql}")
    print(f"{label}: {admitted} of {total} admitted; the server itself rejects {broken} more")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("defog", type=Path)
    arguments = parser.parse_args()
    spider, defog = defaultdict(list), defaultdict(list)
    for item in read_lines(arguments.spider / "test.jsonl"):
        spider[item["db"]].append(item["sql_postgres"])
    for item in read_lines(arguments.defog / "questions_postgres.jsonl"):
        defog[item["db"]] += dict.fromkeys([item["sql"], *item["sql_alternatives"]])
    with tempfile.TemporaryDirectory() as scratch, run_postgres(Path(scratch)) as postgres:
        count_admitted("spider", postgres, arguments.spider / "test_postgres", spider)
        count_admitted("defog", postgres, arguments.defog / "postgres", defog)


if __name__ == "__main__":
    main()
