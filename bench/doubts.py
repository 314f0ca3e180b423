"""How many gold queries draw a doubt once they are made to fan out, or to name a missing value.

    python -m bench.doubts DATA_FOLDER [--missed]

A mutation counts only if it changes the rows, and if the gold query draws no doubt itself.
"""

import argparse
import asyncio
import random
from collections import Counter, defaultdict
from pathlib import Path

import sqlglot
from sqlglot import exp

from bench.data import read_lines, server_with
from bench.replies import by_database, has_rows_of, repliers
from nl2sql_catalog.index.joins import with_joins
from nl2sql_catalog.profiling.sampling import MOST_VALUES
from nl2sql_engine.databases.select_scope import QueryContext, scopes
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at


async def tables_of(url):
    database = database_at(str(url))
    async with database.source(Settings()).open(database.name) as reader:
        tables = {t.name: await reader.sample(t, MOST_VALUES) for t in await reader.tables()}
    return list(with_joins(tables).values())


def with_child_joined(query, context, chance):
    """Joins a further table, which refers to one that a sum, average or count reads."""
    choices = []
    for scope in scopes(query, context):
        calls = [c for c in scope.own(exp.Sum, exp.Avg, exp.Count) if not c.find(exp.Distinct)]
        present = [source.table for source in scope.sources]
        choices += [
            (scope, calls, source, child, key)
            for source in scope.sources
            for child in context.tables
            for key in child.foreign_keys
            if calls and source.table and key.parent == source.table.name and child not in present
        ]
    if not choices:
        return None
    scope, calls, source, child, key = chance.choice(choices)
    for column in scope.columns():
        if place := scope.place(column):
            column.set("table", place[0].qualifier)
    pairs = zip(key.columns, key.parent_columns, strict=True)
    on = (exp.column(own, "extra").eq(exp.column(its, source.qualifier)) for own, its in pairs)
    scope.select.join(exp.table_(child.name.name, alias="extra"), on=exp.and_(*on), copy=False)
    return (
        "fan-out of count(*)" if all(call.this.is_star for call in calls) else "fan-out of values"
    )


def with_value_changed(query, context, chance):
    """Respells one text that a column is tested against, in letter case or by a slip."""
    values = [
        value
        for test in query.find_all(exp.EQ, exp.NEQ, exp.In)
        for value in test.expressions or [test.args.get("expression")]
        if value and value.name[:1].isalpha()
        if value.is_string or (isinstance(value, exp.Column) and value.this.quoted)
    ]
    if not values:
        return None
    text = (value := chance.choice(values)).name
    value.replace(exp.Literal.string(chance.choice([text.swapcase(), f"{text}s", text[:-1] + "x"])))
    return "missing value"


def try_mutations(replier, item, context, counts, shows_missed):
    wanted, chance = replier.direct(item["sql"]), random.Random(item["sql"])
    for mutate in (with_child_joined, with_value_changed):
        query = sqlglot.parse_one(item["sql"], context.dialect)
        if not (kind := mutate(query, context, chance)):
            continue
        got = replier.direct(sql := query.sql(context.dialect))
        if wanted.error or got.error or has_rows_of(wanted, got, item["sql"], context.dialect):
            continue
        if kind != "missing value" and not repeats_rows(replier, query, context.dialect):
            continue
        if not replier.ask(item["question"], item["sql"]).warning:
            is_doubted = bool(replier.ask(item["question"], sql).warning)
            counts[kind].update(["mutations", "doubted"] if is_doubted else ["mutations"])
            if shows_missed and not is_doubted:
                print(f"missed {kind}: {item['question']}\n  {sql}")


def repeats_rows(replier, query, dialect):
    """False where the further table only leaves rows out: a left join then changes nothing."""
    outer, without = query.copy(), query.copy()
    for join in outer.find_all(exp.Join):
        if join.this.alias == "extra":
            join.set("side", "LEFT")
    next(join for join in without.find_all(exp.Join) if join.this.alias == "extra").pop()
    one, other = (replier.direct(each.sql(dialect)) for each in (without, outer))
    return not (one.error or has_rows_of(one, other, without.sql(dialect), dialect))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--missed", action="store_true")
    arguments = parser.parse_args()
    spider, defog = arguments.data / "spider", arguments.data / "defog"
    counts = defaultdict(Counter)

    def run(items, url_of, dialect):
        for name, own in by_database(items).items():
            context = QueryContext(dialect, asyncio.run(tables_of(url_of(name))), str)
            with open_replier(url_of(name), name) as replier:
                for item in own:
                    try_mutations(replier, item, context, counts, arguments.missed)

    with repliers() as open_replier:
        run(read_lines(spider / "dev.jsonl"), lambda n: spider / f"databases/{n}.sqlite", "sqlite")
        with server_with("postgresql", (defog / "postgres").glob("*.sql")) as server:
            run(read_lines(defog / "questions_postgres.jsonl"), server.url, "postgres")
    counts["all"] = sum(counts.values(), Counter())
    print("| Mutation | Queries | Doubted |")
    for kind, own in counts.items():
        share = own["doubted"] / own["mutations"]
        print(f"| {kind} | {own['mutations']} | {own['doubted']} ({share:.0%}) |")


if __name__ == "__main__":
    main()
