"""Templates made from Spider's questions: how many other values they answer, and at what cost.

    python -m bench.templates SPIDER_FOLDER [--many 10000]

A question becomes a template where its words hold a constant that its gold SQL compares a column
with. No model is used: whatever reaches the scripted one counts as not matched.
"""

import argparse
import itertools
import random
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg
import sqlglot
import tomlkit
from sqlglot import exp

from bench.data import read_lines
from bench.replies import by_database
from nl2sql_catalog.databases.postgres.quoting import literal
from tests.support.scripted_model import ScriptedModel
from tests.support.servers import NL2SQL, environment, run_postgres, run_proxy

NOT_MATCHED = "SELECT 'model'"
NEAR_MISSES = ["everyone but {0}", "{0} or {1}", "{0} and {1}", "not {0}", "{0}, last year only"]


def as_template(item, database):
    """Returns the question and SQL with a slot, and the column's other values, or None."""
    query = sqlglot.parse_one(item["sql"].replace('"', "'"), "sqlite")
    for test in query.find_all(exp.EQ, exp.GT, exp.LT):
        column, constant = test.this, test.expression
        if not (isinstance(column, exp.Column) and isinstance(constant, exp.Literal)):
            continue
        spoken = re.compile(rf"(?<![\w.]){re.escape(constant.name)}(?!\w|\.\d)", re.IGNORECASE)
        alike = [each for each in query.find_all(exp.Literal) if each.name == constant.name]
        if len(spoken.findall(item["question"])) != 1 or len(alike) > 1:
            continue
        for table in test.parent_select.find_all(exp.Table):
            if column.table.lower() in ("", table.alias_or_name.lower()):
                try:
                    stored = database.execute(f"SELECT DISTINCT {column.name} FROM {table.name}")
                except sqlite3.Error:
                    continue
                values = [v for (v,) in stored if str(v).strip() not in ("", "None", constant.name)]
                constant.replace(exp.Placeholder(this="value"))
                question = spoken.sub("{value}", item["question"])
                return (question, query.sql("sqlite"), values) if values[1:] else None
    return None


def measure_matching(spider, settings):
    counts, chance = Counter(), random.Random(0)
    for name, items in by_database(read_lines(spider / "dev.jsonl")).items():
        file = spider / "databases" / f"{name}.sqlite"
        with (
            tempfile.TemporaryDirectory() as home,
            closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as database,
            run_proxy(str(file), Path(home), **settings) as proxy,
            proxy.connect(name) as connection,
        ):
            templates = list(filter(None, (as_template(item, database) for item in items)))
            for question, sql, _ in templates:
                connection.execute("SELECT nl2sql_teach(%s, %s)", [question, sql])

            def sql_for(question, words, connection=connection):
                asked = question.replace("{value}", str(words).strip())
                try:
                    return connection.execute("SELECT nl2sql(%s)", [asked]).fetchone()[0]
                except psycopg.Error:
                    return NOT_MATCHED

            for question, sql, values in templates:
                value, other = chance.sample(values, 2)
                found = sql_for(question, chance.choice([str, str.lower])(str(value)))
                wanted = database.execute(sql, {"value": value}).fetchall()
                is_right = database.execute(found).fetchall() == wanted
                verdict = (
                    "to the model" if found == NOT_MATCHED else "right" if is_right else "wrong"
                )
                near = sql_for(question, chance.choice(NEAR_MISSES).format(value, other))
                counts.update(
                    [verdict, f"near misses {'refused' if near == NOT_MATCHED else 'matched'}"]
                )
                if verdict != "right" or near != NOT_MATCHED:
                    print(f"{verdict}: {question} with {value!r}; near miss: {near}")
    print(dict(counts))


def measure_cost(many, settings):
    shop = """CREATE TABLE sales (customer text, year int, amount int);
        INSERT INTO sales SELECT 'Firm ' || n % 300, 2000 + n % 30, n
        FROM generate_series(1, 900) n"""
    sql = "SELECT sum(amount) FROM sales WHERE customer = :customer AND year = :year"
    question = "revenue for {customer} in {year}"
    with tempfile.TemporaryDirectory() as scratch, run_postgres(Path(scratch, "pg")) as server:
        server.create_database("shop", f"{shop}; ANALYZE")
        url, home, file = server.url("shop"), Path(scratch, "home"), Path(scratch, "k.toml")
        print("| Templates | Pinned | With arguments | In plain words |")
        for count in (1, many):
            examples = [
                {"question": f"{question} on channel c{n}", "sql": sql} for n in range(1, count)
            ]
            examples.append({"question": question, "sql": sql})
            plain = sql.replace(":customer", "'Firm 1'").replace(":year", "2001")
            examples.append({"question": "our first revenue", "sql": plain})
            file.write_text(tomlkit.dumps({"version": 2, "example": examples}))
            command = [*NL2SQL, "knowledge", "import", url, file]
            subprocess.run(
                command, env=environment(home, settings), check=True, capture_output=True
            )
            with run_proxy(url, home, **settings) as proxy, proxy.connect("shop") as connection:
                times = [[], [], []]
                for firm, year in itertools.product(range(100), range(2000, 2005)):
                    values = f"'Firm {firm}', {year}"
                    statements = [
                        "ASK 'our first revenue'",
                        f"SELECT * FROM nl2sql_ask({literal(question)}, {values})",
                        f"ASK 'revenue for firm {firm} in {year}'",
                    ]
                    for own, statement in zip(times, statements, strict=True):
                        began = time.perf_counter()
                        connection.execute(statement, prepare=False).fetchall()
                        own.append(time.perf_counter() - began)
            pinned, *others = (1000 * statistics.median(own) for own in times)
            cells = (f"{each:.1f} ms ({each / pinned:.1f} times)" for each in others)
            print(f"| {count:,} | {pinned:.1f} ms | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("--many", type=int, default=10_000)
    parser.add_argument("--only", choices=["matching", "cost"])
    arguments = parser.parse_args()
    with ScriptedModel() as model:
        model.script(NOT_MATCHED)
        settings = {"model_url": model.url, "model_name": "scripted", "embedding_name": "none"}
        if arguments.only != "cost":
            measure_matching(arguments.spider, settings)
        if arguments.only != "matching":
            measure_cost(arguments.many, settings)


if __name__ == "__main__":
    main()
