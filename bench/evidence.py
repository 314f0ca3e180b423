"""Whether a strong model's prompts hold every table, column, JSON key and code of the gold SQL.

python -m bench.evidence DATA_FOLDER SAAS_FOLDER [--sets saas defog bird] [--misses] [--small]
python -m bench.evidence DATA_FOLDER SAAS_FOLDER --sets conventions [--taught log files]

No model is used. A scripted one asks for the one look that the first missing thing calls for.
"""

import argparse
import asyncio
import re
import statistics
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import sqlglot
from sqlglot import exp

from bench.data import read_lines, saas_server, server_with, teach_saas
from bench.replies import by_database, repliers
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.words import has_name
from nl2sql_engine.databases.select_scope import QueryContext, scopes
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at

DATE = re.compile(r"\d{4}-\d\d")


@dataclass(frozen=True, order=True)
class Need:
    """A table, one of its columns, or a key or code within that column."""

    table: str
    column: str = ""
    text: str = ""
    is_key: bool = False

    @property
    def look(self):
        if not self.text:
            return f"table {self.table}"
        # A model cannot search for a code that it has yet to learn.
        return f"{'keys' if self.is_key else 'values'} {self.table}.{self.column}"


async def tables_at(url, name):
    async with database_at(str(url)).source(Settings()).open(name) as reader:
        return await reader.tables()


def needs_of(sql, dialect, tables):
    needs = set()
    for scope in scopes(sqlglot.parse_one(sql, dialect), QueryContext(dialect, tables, str)):
        needs |= {Need(source.table.name.name) for source in scope.sources if source.table}
        for node in scope.own(exp.Column):
            if place := scope.place(node):
                table, column = place[0].table.name.name, place[0].column(place[1]).name
                needs |= {Need(table, column)}
                needs |= {Need(table, column, *within) for within in keys_and_codes(node)}
    return sorted(needs)


def keys_and_codes(node):
    """Yields the JSON keys read from a column, and the literals that it must equal."""
    while isinstance(node.parent, exp.JSONExtract | exp.JSONExtractScalar | exp.Paren | exp.Any):
        node = node.parent
        for key in node.expression.find_all(exp.JSONPathKey) if node.expression else ():
            yield key.name, True
    if isinstance(node.parent, exp.EQ | exp.NEQ | exp.In):
        for literal in node.parent.iter_expressions():
            if isinstance(literal, exp.Literal) and literal.name and not DATE.match(literal.name):
                yield literal.name, False


def is_held(need, question, prompt):
    start = rf"CREATE [A-Z ]+ (?:\S+\.)?[\"`]?{re.escape(need.table)}[\"`]? \(\n"
    body = "\n".join(re.findall(rf"{start}(.*?)\n\);", prompt, re.DOTALL | re.IGNORECASE))
    column = rf"[\"`]?{re.escape(need.column)}[\"`]?"
    lines = re.findall(rf"(?m)^  {column} .*", body)
    if not need.text:
        return bool(lines if need.column else body)
    place = rf"{re.escape(need.table)}[\"`]?\.{column}"
    lines += re.findall(rf"-- Look: \w+ \S*{place}.*\n(.*)", prompt)
    lines += re.findall(rf"{place} = ('(?:[^']|'')*')", prompt)
    lines += re.findall(rf"('[^']*' at \S+) of \S*{place}", prompt)
    text = " ".join(lines)
    if need.is_key or need.text.isdigit():
        return has_name(text, need.text) or (not need.is_key and has_name(question, need.text))
    return "'{}'".format(need.text.replace("'", "''")) in text or need.text in question


def judge(replier, item, needs, shows_misses):
    """Returns whether the first prompt holds all, whether the last does, and the longest's size."""
    model, question = replier.model, item["question"]

    def missing():
        return [need for need in needs if not is_held(need, question, model.prompts[-1])]

    def reply(_):
        may_look = len(model.prompts) == 1 and "-- Look:" in model.prompts[0]
        lacks.append(missing())
        return f"-- Look: {lacks[0][0].look}" if may_look and lacks[0] else "SELECT 1"

    lacks = []
    outcome = replier.ask(question, reply)
    assert not outcome.error, outcome.error
    if shows_misses and lacks[0]:
        print(f"{question}\n  at first: {lacks[0]}\n  after a look: {lacks[-1]}")
    return not lacks[0], not lacks[-1], max(map(estimate_tokens, model.prompts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("saas", type=Path)
    parser.add_argument("--sets", nargs="+", default=["saas", "defog", "bird"])
    parser.add_argument("--misses", action="store_true")
    parser.add_argument("--small", action="store_true", help="use a small model's prompts")
    parser.add_argument("--taught", nargs="+", choices=["log", "files"], default=[])
    arguments = parser.parse_args()
    defog, bird = arguments.data / "defog", arguments.data / "bird"

    def run(label, items, url_of, dialect, **options):
        marks = []
        for name, own in by_database(items).items():
            tables = asyncio.run(tables_at(url_of(name), name))
            with open_replier(url_of(name), name, **options) as replier:
                for item in own:
                    needs = needs_of(item["sql"], dialect, tables)
                    marks.append(judge(replier, item, needs, arguments.misses))
        first, last, tokens = zip(*marks, strict=True)
        shares = (f"{sum(held)} ({statistics.mean(held):.1%})" for held in (first, last))
        sizes = f"{statistics.mean(tokens):,.0f} | {max(tokens):,}"
        print(f"| {label} | {len(marks)} | {' | '.join(shares)} | {sizes} |", flush=True)

    print("| Set | Questions | First prompt | With one look | Mean tokens | Most tokens |")
    settings = {"embedding_name": Settings().embedding.name, "model_small": arguments.small}
    with repliers(**settings) as open_replier:
        for label in (name for name in arguments.sets if name in ("saas", "conventions")):
            items = [
                question | {"db": "saas"}
                for question in read_lines(arguments.saas / "questions.jsonl")
                if {"schema", "data"}.isdisjoint(question["needs"]) == (label == "conventions")
                if question["sql"]
            ]
            with saas_server(arguments.saas) as server:
                url = server.url("saas")
                teach = partial(teach_saas, url, arguments.saas, sources=arguments.taught)
                run(label, items, server.url, "postgres", prepare=teach)
        if "defog" in arguments.sets:
            with server_with("postgresql", (defog / "postgres").glob("*.sql")) as server:
                run("defog", read_lines(defog / "questions_postgres.jsonl"), server.url, "postgres")
        if "bird" in arguments.sets:
            files = {file.stem: file for file in (bird / "databases").glob("*.sqlite")}
            items = [item for item in read_lines(bird / "dev.jsonl") if item["db"] in files]
            run("BIRD", items, files.get, "sqlite")


if __name__ == "__main__":
    main()
